//! The recent values of each row's two graphs.

use std::collections::{HashMap, VecDeque};

use super::tables::{Subject, Tab};
use crate::view::View;

/// One for each second, and enough for half of a wide screen.
const LONGEST: usize = 150;

#[derive(Default)]
pub struct History(HashMap<Subject, VecDeque<[f32; 2]>>);

impl History {
    /// Forgets the rows that have gone.
    pub fn record(&mut self, view: &View) {
        let mut earlier = std::mem::take(&mut self.0);
        for tab in Tab::ALL {
            for row in tab.rows(view, None) {
                let mut values = earlier.remove(&row.subject).unwrap_or_default();
                values.truncate(LONGEST - 1);
                values.push_front(
                    tab.graphs().map(|(column, ..)| row.cells[column].number.map_or(f32::NAN, |it| it as f32)),
                );
                self.0.insert(row.subject, values);
            }
        }
    }

    /// From the newest.
    pub fn of(&self, subject: &Subject, graph: usize) -> impl Iterator<Item = Option<f64>> {
        let values = self.0.get(subject).into_iter().flatten().map(move |values| values[graph]);
        values.map(|value| (!value.is_nan()).then_some(value.into()))
    }
}
