//! All four tables as plain text, with nothing cut short.

use super::tables::Tab;
use crate::text::paragraph;
use crate::view::View;

pub fn render(view: &View) -> String {
    let down = view.down.iter().map(|(source, reason)| paragraph("", &format!("{} is down: {reason}", source.name())));
    let head = [paragraph("", &format!("Node {}", view.node))].into_iter().chain(down).collect();
    Vec::from_iter([head].into_iter().chain(Tab::ALL.map(|tab| table(view, tab)))).join("\n")
}

fn table(view: &View, tab: Tab) -> String {
    let (columns, mut rows) = (tab.columns(), tab.rows(view, None));
    if rows.is_empty() {
        return format!("{}: none\n", tab.title());
    }
    tab.sort(&mut rows, tab.first_order(), false);
    let header = Vec::from_iter(columns.iter().map(|column| column.title));
    let cells = rows.iter().map(|row| Vec::from_iter(row.cells.iter().map(|cell| cell.text.as_str())));
    let lines = Vec::from_iter([header].into_iter().chain(cells));
    let widest = |at: usize| lines.iter().map(|line| line[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns.len()).map(widest));
    let pad = |(at, text): (usize, &&str)| match columns[at].is_number {
        true => format!("{text:>0$}", widths[at]),
        false => format!("{text:<0$}", widths[at]),
    };
    lines
        .iter()
        .map(|line| Vec::from_iter(line.iter().enumerate().map(pad)).join("  ").trim_end().to_owned() + "\n")
        .collect()
}
