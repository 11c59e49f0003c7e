//! The series of one owner.

use std::collections::BTreeMap;

use crate::{Attributes, Kind, Metric, Sample, Series, Value};

#[derive(Debug)]
struct Entry {
    start_unix_nanos: u64,
    value: Value,
}

#[derive(Debug, Default)]
pub struct Book(BTreeMap<Metric, BTreeMap<Attributes, Entry>>);

impl Book {
    /// Adds a sample to its series. Returns false if its metric would then have more series than `limit`.
    pub fn add(&mut self, sample: Sample, start_unix_nanos: u64, limit: usize) -> bool {
        let entries = self.0.entry(sample.metric).or_default();
        if let Some(entry) = entries.get_mut(&sample.attributes) {
            entry.value.add(&sample.value);
        } else if entries.len() < limit {
            entries.insert(sample.attributes, Entry { start_unix_nanos, value: sample.value });
        } else {
            return false;
        }
        true
    }

    /// Takes over the start times of the series that go on from `previous`. A meter that fell was reset.
    pub fn continue_from(&mut self, previous: &Self) {
        for (metric, entries) in &mut self.0 {
            for (attributes, entry) in entries {
                let Some(earlier) = previous.0.get(metric).and_then(|entries| entries.get(attributes)) else {
                    continue;
                };
                if metric.definition().kind != Kind::Meter || entry.value.magnitude() >= earlier.value.magnitude() {
                    entry.start_unix_nanos = earlier.start_unix_nanos;
                }
            }
        }
    }

    pub fn series(&self) -> impl Iterator<Item = Series> {
        self.0.iter().flat_map(|(&metric, entries)| {
            entries.iter().map(move |(attributes, entry)| Series {
                metric,
                attributes: attributes.clone(),
                start_unix_nanos: entry.start_unix_nanos,
                value: entry.value.clone(),
            })
        })
    }
}
