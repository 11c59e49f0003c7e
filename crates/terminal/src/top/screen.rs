//! Draws the state. Everything fits 80 columns and 24 lines, with eight GPUs.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Alignment, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Block, Paragraph, RenderDirection, Sparkline, TableState, Wrap};

use super::state::State;
use super::tables::{Column, Row, Tab};
use crate::text::without_control_characters;

const KEYS: [(&str, &str); 7] = [
    ("Tab", "table"),
    ("↑↓", "select"),
    ("Enter", "open"),
    ("Esc", "back"),
    ("←→", "sort"),
    ("r", "reverse"),
    ("q", "quit"),
];
/// Without the full one, which would run into the line above.
const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
/// The lines that the table, the graphs and the bars around them need.
const LINES_BESIDE_GPUS: u16 = 15;

pub fn draw(frame: &mut Frame, state: &State) {
    let (area, tab) = (frame.area(), state.place.tab);
    let gpus = if tab == Tab::Gpus { Vec::new() } else { state.rows(Tab::Gpus) };
    let gpu_lines =
        if gpus.is_empty() { 0 } else { (gpus.len() as u16 + 1).min(area.height.saturating_sub(LINES_BESIDE_GPUS)) };
    let graph_lines = if area.height < 16 { 0 } else { (area.height / 5).clamp(5, 9) };
    let [title, overview, tabs, list, graphs, keys] =
        Layout::vertical([Length(1), Length(gpu_lines), Length(1), Fill(1), Length(graph_lines), Length(1)])
            .areas(area);

    frame.render_widget(title_line(state), title);
    draw_table(frame, overview, state, Tab::Gpus, &gpus);
    frame.render_widget(tabs_line(state), tabs);
    let rows = state.rows(tab);
    draw_table(frame, list, state, tab, &rows);
    match rows.get(state.position(&rows)) {
        Some(row) => draw_graphs(frame, graphs, state, row),
        None => draw_absence(
            frame,
            Rect { y: list.y + 1, height: list.height.saturating_sub(1) + graphs.height, ..list },
            state,
        ),
    }
    frame.render_widget(
        Line::from_iter(KEYS.iter().flat_map(|(key, does)| [key.bold(), format!(" {does}  ").dim()])),
        keys,
    );
}

fn title_line(state: &State) -> Line<'_> {
    let down = Vec::from_iter(state.view.down.iter().map(|(source, _)| source.name()));
    let alarm = match &state.trouble {
        Some(trouble) => format!("STALE: {trouble}"),
        None if down.is_empty() => String::new(),
        None => format!("down: {} (see warpwatch doctor)", down.join(", ")),
    };
    let node = format!("  {}  ", without_control_characters(&state.view.node));
    Line::from(vec!["warpwatch".bold().cyan(), node.into(), without_control_characters(&alarm).red()])
}

fn tabs_line(state: &State) -> Line<'_> {
    let tabs = (1..).zip(Tab::ALL).map(|(number, tab)| {
        let title = Span::from(format!(" {number} {} ", tab.title()));
        if tab == state.place.tab { title.black().on_cyan() } else { title }
    });
    Line::from_iter(tabs.chain(state.place.scope.iter().map(|(_, name)| format!(" of {name}").yellow())))
}

fn draw_table(frame: &mut Frame, area: Rect, state: &State, tab: Tab, rows: &[Row]) {
    let (is_active, (sorted_by, is_reversed)) = (tab == state.place.tab, state.order(tab));
    let mut columns = Vec::from_iter(tab.columns());
    let trend = Column { title: "BUSY, LATELY", width: Some((area.width / 7).min(40) + 1), is_number: false };
    columns.extend((tab == Tab::Gpus).then_some(&trend));
    let widths = Vec::from_iter(columns.iter().map(|column| column.width.map_or(Fill(1), Length)));
    let room = Layout::horizontal(&widths).spacing(1).split(area);
    let aligned = |at: usize, span: Span<'static>| {
        Line::from(span).alignment(if columns[at].is_number { Alignment::Right } else { Alignment::Left })
    };
    let header = columns.iter().enumerate().map(|(at, column)| {
        let arrow = if column.is_number != is_reversed { "▼" } else { "▲" };
        let title = Span::from(column.title);
        aligned(at, if is_active && at == sorted_by { format!("{}{arrow}", column.title).cyan() } else { title })
    });
    // The last line says that there are more, where they cannot be scrolled to.
    let shown =
        if is_active || rows.len() < area.height.into() { rows.len() } else { area.height.saturating_sub(2).into() };
    let lines = rows[..shown].iter().map(|row| {
        let cells = row.cells.iter().enumerate().map(|(at, cell)| {
            let text = Span::from(shortened(&cell.text, room[at].width.into()));
            aligned(at, if cell.is_alarming { text.red() } else { text })
        });
        let trend = (tab == Tab::Gpus).then(|| trend_line(state, row, room[row.cells.len()].width.into()));
        widgets::Row::new(cells.chain(trend))
    });
    let more = (shown < rows.len())
        .then(|| widgets::Row::new([String::new(), format!("{} more: key 1", rows.len() - shown)]).dim());
    let table = widgets::Table::new(lines.chain(more), &widths).header(widgets::Row::new(header).bold());
    let mut selection = TableState::new().with_selected(is_active.then(|| state.position(rows)));
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut selection);
    if let Some(trends) = room.get(tab.columns().len()) {
        frame.buffer_mut().set_style(*trends, Style::new().not_reversed());
    }
}

fn trend_line(state: &State, row: &Row, width: usize) -> Line<'static> {
    let bar = |busy: Option<f64>| busy.map_or(' ', |busy| BARS[((busy * 6.0).round() as usize).min(6)]);
    let bars = Vec::from_iter(state.history.of(&row.subject, 0).take(width).map(bar));
    Line::from(String::from_iter(bars.iter().rev()).green()).right_aligned()
}

fn draw_graphs(frame: &mut Frame, area: Rect, state: &State, row: &Row) {
    const STEPS: f64 = 1000.0;
    let halves: [Rect; 2] = Layout::horizontal([Fill(1); 2]).areas(area);
    for (at, ((column, name, unit), area)) in state.place.tab.graphs().into_iter().zip(halves).enumerate() {
        let width = usize::from(area.width.saturating_sub(2));
        let values = Vec::from_iter(state.history.of(&row.subject, at).take(width));
        let peak = values.iter().flatten().copied().reduce(f64::max);
        let top = if name == "busy" { 1.0 } else { peak.unwrap_or(0.0).max(f64::MIN_POSITIVE) };
        let bars = values.iter().map(|value| value.map(|value| (value / top * STEPS).ceil() as u64));
        let owner = if at == 0 {
            format!("{}: ", shortened(&row.name, width.saturating_sub(name.len() + 10)))
        } else {
            String::new()
        };
        let peak = peak.map(|peak| format!(" peak {} in {} s ", unit(peak), values.len())).unwrap_or_default();
        let block = Block::bordered().border_style(Style::new().dark_gray());
        let block = block
            .title(format!(" {owner}{name} {} ", row.cells[column].text).reset())
            .title_bottom(Line::from(peak).right_aligned());
        let graph = Sparkline::default().data(bars).max(STEPS as u64).direction(RenderDirection::RightToLeft);
        frame.render_widget(
            graph.block(block).style(if at == 0 { Style::new().green() } else { Style::new().blue() }),
            area,
        );
    }
}

fn draw_absence(frame: &mut Frame, area: Rect, state: &State) {
    let reasons = state.view.down.iter().map(|(source, reason)| format!("{} is down: {reason}", source.name()));
    let lines = ["None.".into()].into_iter().chain(reasons).map(|line| Line::from(without_control_characters(&line)));
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)).wrap(Wrap { trim: true }).dim(), area);
}

/// Cuts out the middle, since pods of one job differ at the end.
fn shortened(text: &str, width: usize) -> String {
    let letters = Vec::from_iter(text.chars());
    if letters.len() <= width {
        return text.into();
    }
    let (start, end) = (width.saturating_sub(1) / 3, width.saturating_sub(1) - width.saturating_sub(1) / 3);
    letters[..start].iter().chain(&['…']).chain(&letters[letters.len() - end..]).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;
    use ratatui::crossterm::event::KeyCode;

    use super::*;
    use crate::testing::{pod, view};

    fn screen(state: &State, width: u16, height: u16) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| draw(frame, state)).unwrap();
        let lines = terminal.backend().buffer().content.chunks(width.max(1).into());
        lines.map(|line| String::from_iter(line.iter().map(|cell| cell.symbol())) + "\n").collect()
    }

    #[test]
    fn eight_gpus_and_six_pods_fit_the_smallest_screen() {
        let pods = || (0..6).map(|number| pod(&format!("train-{number}"), number, &[])).collect();
        let shown = screen(&State::new(view(8, pods())), 80, 24);
        assert_eq!((shown.matches("H100 80GB HBM3").count(), shown.matches("ml/train-").count()), (8, 7), "{shown}");
        let shown = screen(&State::new(view(16, pods())), 80, 24);
        assert!(shown.contains("9 more: key 1"), "{shown}");
    }

    proptest! {
        #[test]
        fn any_name_fits_any_screen(name in "[a界\x1b\n\u{301}]{0,60}", width in 0..100u16, height in 0..30u16, tab in "[1-4]") {
            let mut state = State::new(view(2, vec![pod(&name, 0, &[(&name, 1.0, 0.5)])]));
            state.press(KeyCode::Char(tab.parse().unwrap()).into());
            let shown = screen(&state, width, height);
            prop_assert!(!shown.contains('\x1b'));
        }
    }
}
