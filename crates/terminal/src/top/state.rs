//! What is shown, and how keys change it.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::history::History;
use super::tables::{Row, Subject, Tab};
use crate::view::View;

const PAGE: isize = 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Stay,
    Quit,
}

#[derive(Clone)]
pub struct Place {
    pub tab: Tab,
    /// The row that was opened, and its name.
    pub scope: Option<(Subject, String)>,
    /// `None` follows whichever row is first.
    selected: Option<Subject>,
}

pub struct State {
    pub view: View,
    pub history: History,
    /// Why the view is no longer new.
    pub trouble: Option<String>,
    pub place: Place,
    way_back: Vec<Place>,
    /// For each tab the column, and whether it is reversed.
    orders: [(usize, bool); Tab::ALL.len()],
}

impl State {
    pub fn new(view: View) -> Self {
        let mut history = History::default();
        history.record(&view);
        let place = Place { tab: Tab::Pods, scope: None, selected: None };
        Self {
            view,
            history,
            trouble: None,
            place,
            way_back: Vec::new(),
            orders: Tab::ALL.map(|tab| (tab.first_order(), false)),
        }
    }

    pub fn update(&mut self, view: Result<View, String>) {
        match view {
            Ok(view) => {
                self.history.record(&view);
                (self.view, self.trouble) = (view, None);
            }
            Err(trouble) => self.trouble = Some(trouble),
        }
    }

    pub fn order(&self, tab: Tab) -> (usize, bool) {
        self.orders[tab as usize]
    }

    pub fn rows(&self, tab: Tab) -> Vec<Row> {
        let mut rows = tab.rows(&self.view, self.place.scope.as_ref().map(|(subject, _)| subject));
        let (column, is_reversed) = self.order(tab);
        tab.sort(&mut rows, column, is_reversed);
        rows
    }

    pub fn position(&self, rows: &[Row]) -> usize {
        rows.iter().position(|row| Some(&row.subject) == self.place.selected.as_ref()).unwrap_or(0)
    }

    pub fn press(&mut self, key: KeyEvent) -> Outcome {
        match key.code {
            KeyCode::Char('q' | 'Q') => return Outcome::Quit,
            KeyCode::Char('c' | 'd') if key.modifiers.contains(KeyModifiers::CONTROL) => return Outcome::Quit,
            KeyCode::Char(digit @ '1'..='4') => self.show(digit as usize - '1' as usize),
            KeyCode::Tab => self.show(self.place.tab as usize + 1),
            KeyCode::BackTab => self.show(self.place.tab as usize + Tab::ALL.len() - 1),
            KeyCode::Up | KeyCode::Char('k') => self.move_by(-1),
            KeyCode::Down | KeyCode::Char('j') => self.move_by(1),
            KeyCode::PageUp => self.move_by(-PAGE),
            KeyCode::PageDown => self.move_by(PAGE),
            KeyCode::Home => self.move_by(isize::MIN),
            KeyCode::End => self.move_by(isize::MAX),
            KeyCode::Left | KeyCode::Char('<') => self.sort_by_next(self.place.tab.columns().len() - 1),
            KeyCode::Right | KeyCode::Char('>' | 's') => self.sort_by_next(1),
            KeyCode::Char('r') => self.orders[self.place.tab as usize].1 ^= true,
            KeyCode::Enter => self.open(),
            KeyCode::Esc | KeyCode::Backspace => self.place = self.way_back.pop().unwrap_or(self.place.clone()),
            _ => {}
        }
        Outcome::Stay
    }

    fn show(&mut self, tab: usize) {
        (self.place.tab, self.place.selected) = (Tab::ALL[tab % Tab::ALL.len()], None);
    }

    fn move_by(&mut self, steps: isize) {
        let rows = self.rows(self.place.tab);
        let position = self.position(&rows).saturating_add_signed(steps).min(rows.len().saturating_sub(1));
        self.place.selected = rows.get(position).map(|row| row.subject.clone());
    }

    fn sort_by_next(&mut self, steps: usize) {
        let tab = self.place.tab;
        self.orders[tab as usize] = ((self.order(tab).0 + steps) % tab.columns().len(), false);
    }

    /// A GPU opens its pods, a pod or a process the pod's calls, and a call the pod's processes.
    fn open(&mut self) {
        let rows = self.rows(self.place.tab);
        let Some(row) = rows.get(self.position(&rows)) else { return };
        let pod = |key| {
            let scope = Subject::Workload(Clone::clone(key));
            Tab::Pods.rows(&self.view, Some(&scope)).pop().map(|row| (scope, row.name))
        };
        let (tab, scope) = match &row.subject {
            Subject::Gpu(_) => (Tab::Pods, Some((row.subject.clone(), row.name.clone()))),
            Subject::Workload(key) | Subject::Process(key, _) => (Tab::Calls, pod(key)),
            Subject::Call(key, _) => (Tab::Processes, pod(key)),
        };
        // One Esc leaves a pod, however often its tables were gone round.
        if scope != self.place.scope {
            self.way_back.push(Place { selected: Some(row.subject.clone()), ..self.place.clone() });
        }
        self.place = Place { tab, scope, selected: None };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{pod, view};

    fn shown_after(state: &mut State, keys: &[KeyCode]) -> String {
        keys.iter().for_each(|&key| assert_eq!(state.press(key.into()), Outcome::Stay));
        let rows = state.rows(state.place.tab);
        let name =
            |(at, row): (usize, &Row)| format!("{}{}", if at == state.position(&rows) { "*" } else { "" }, row.name);
        Vec::from_iter(rows.iter().enumerate().map(name)).join(" ")
    }

    #[test]
    fn drilling_down_and_back_and_a_selection_that_outlasts_sorting() {
        use KeyCode::*;
        let calls = [("cudaLaunchKernel", 900.0, 0.1), ("cudaFree", 2.0, 0.3)];
        let state = &mut State::new(view(2, vec![pod("a", 0, &[]), pod("b", 1, &calls[1..]), pod("c", 1, &calls)]));
        assert_eq!(shown_after(state, &[Down]), "ml/a/main *ml/b/main ml/c/main");
        assert_eq!(shown_after(state, &[Right, Right]), "ml/c/main ml/a/main *ml/b/main");
        assert_eq!(shown_after(state, &[Char('1'), End, Down, Enter]), "*ml/c/main ml/b/main");
        assert_eq!(shown_after(state, &[Enter]), "*cudaFree cudaLaunchKernel");
        assert_eq!(shown_after(state, &[Char('r')]), "*cudaLaunchKernel cudaFree");
        assert_eq!(shown_after(state, &[Enter, Enter, Enter]), "*process 101");
        assert_eq!(shown_after(state, &[Esc]), "*ml/c/main ml/b/main");
        assert_eq!(shown_after(state, &[Esc, Esc]), "GPU 0 *GPU 1");
    }
}
