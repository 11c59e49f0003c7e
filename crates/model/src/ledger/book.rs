//! The series of one owner.

use std::collections::BTreeMap;

use crate::{Attributes, Kind, Metric, Sample, Series, Value};

#[derive(Debug)]
struct Entry {
    start_unix_nanos: u64,
    value: Value,
}

#[derive(Debug, Default)]
pub struct Book(BTreeMap<(Metric, Attributes), Entry>);

impl Book {
    /// Adds a sample to its series. Returns false if that would be one series more than `limit`.
    pub fn add(&mut self, sample: Sample, start_unix_nanos: u64, limit: usize) -> bool {
        let key = (sample.metric, sample.attributes);
        if let Some(entry) = self.0.get_mut(&key) {
            entry.value.add(&sample.value);
        } else if self.0.len() < limit {
            self.0.insert(key, Entry { start_unix_nanos, value: sample.value });
        } else {
            return false;
        }
        true
    }

    /// Takes over the start times of the series that go on from `previous`. A meter that fell was reset.
    pub fn continue_from(&mut self, previous: &Self) {
        for (key, entry) in &mut self.0 {
            let Some(earlier) = previous.0.get(key) else { continue };
            let reset = key.0.definition().kind == Kind::Meter && entry.value.magnitude() < earlier.value.magnitude();
            if !reset {
                entry.start_unix_nanos = earlier.start_unix_nanos;
            }
        }
    }

    pub fn series(&self) -> impl Iterator<Item = Series> {
        self.0.iter().map(|((metric, attributes), entry)| Series {
            metric: *metric,
            attributes: attributes.clone(),
            start_unix_nanos: entry.start_unix_nanos,
            value: entry.value.clone(),
        })
    }
}
