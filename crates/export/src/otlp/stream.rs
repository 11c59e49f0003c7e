//! Remembers what the receiver has, and from that makes each export's points: deltas, and the ends of series.
//!
//! Nothing is queued. What was not delivered is simply part of the next export, so an outage costs no memory.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use opentelemetry_sdk::metrics::Temporality;
use warpwatch_model::{Attributes, Kind, Metric, Series, Snapshot, Value, WorkloadKey};

#[derive(Debug, PartialEq, Eq)]
pub struct Owner {
    workload: Option<WorkloadKey>,
    pub resource: Attributes,
    pub labels: Attributes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Continues,
    /// It goes on under other labels.
    Moves,
    Ends,
}

#[derive(Clone, Debug)]
pub struct Point {
    pub owner: Arc<Owner>,
    /// As the ledger has it.
    pub series: Series,
    pub start_unix_nanos: u64,
    pub unix_nanos: u64,
    pub is_delta: bool,
    /// What is sent.
    pub value: Value,
    fate: Fate,
}

impl Point {
    /// It carries no value, and tells the receiver not to keep showing the last one.
    pub fn is_last(&self) -> bool {
        self.fate != Fate::Continues
    }

    fn last(&self, unix_nanos: u64, fate: Fate) -> Self {
        let start_unix_nanos = if self.is_delta { self.unix_nanos } else { self.start_unix_nanos };
        Self { start_unix_nanos, unix_nanos, value: self.value.since(&self.value), fate, ..self.clone() }
    }
}

type Delivered = BTreeMap<(Metric, Attributes), Point>;

#[derive(Debug)]
pub struct Stream {
    temporality: Temporality,
    delivered: BTreeMap<Option<WorkloadKey>, Delivered>,
}

impl Stream {
    pub fn new(temporality: Temporality) -> Self {
        Self { temporality, delivered: BTreeMap::new() }
    }

    /// Grouped by owner and then by metric.
    pub fn points(&self, snapshot: &Snapshot) -> Vec<Point> {
        let now = snapshot.taken.unix_nanos;
        let (mut points, nothing) = (Vec::new(), Delivered::new());
        for resource in &snapshot.resources {
            let (workload, labels) = (resource.workload.clone(), resource.labels.clone());
            let owner = Arc::new(Owner { workload, resource: resource.attributes.clone(), labels });
            let delivered = self.delivered.get(&owner.workload).unwrap_or(&nothing);
            let present: HashSet<_> = resource.series.iter().map(key).collect();
            let first = points.len();
            points.extend(delivered.iter().filter_map(|(key, point)| match present.contains(key) {
                false => Some(point.last(now, Fate::Ends)),
                true => (point.owner.labels != owner.labels).then(|| point.last(now, Fate::Moves)),
            }));
            points.extend(
                resource.series.iter().map(|series| self.next(&owner, series, delivered.get(&key(series)), now)),
            );
            points[first..].sort_by_key(|point| (point.owner.resource == owner.resource, point.series.metric));
        }
        let present: HashSet<_> = snapshot.resources.iter().map(|resource| &resource.workload).collect();
        let gone = self.delivered.iter().filter(|(workload, _)| !present.contains(workload));
        points.extend(gone.flat_map(|(_, delivered)| delivered.values().map(|point| point.last(now, Fate::Ends))));
        points
    }

    /// The receiver has answered for these, so they are never sent again.
    pub fn confirm(&mut self, points: &[Point]) {
        for point in points {
            let delivered = self.delivered.entry(point.owner.workload.clone()).or_default();
            match point.fate {
                Fate::Continues => drop(delivered.insert(key(&point.series), point.clone())),
                Fate::Ends => drop(delivered.remove(&key(&point.series))),
                Fate::Moves => {}
            }
        }
        self.delivered.retain(|_, delivered| !delivered.is_empty());
    }

    fn next(&self, owner: &Arc<Owner>, series: &Series, previous: Option<&Point>, now: u64) -> Point {
        let kind = series.metric.definition().kind;
        let is_delta = match self.temporality {
            Temporality::Delta => kind.accumulates() || kind == Kind::Meter,
            Temporality::LowMemory => kind.accumulates(),
            _ => false,
        };
        let total = &series.value;
        let goes_on = |previous: &&Point| match kind {
            // A reading that was missed between two exports does not reset the meter.
            Kind::Meter => total.magnitude() >= previous.series.value.magnitude(),
            _ => previous.series.start_unix_nanos == series.start_unix_nanos,
        };
        let (start_unix_nanos, value) = match previous.filter(goes_on) {
            Some(previous) if is_delta => (previous.unix_nanos, total.since(&previous.series.value)),
            Some(previous) => (previous.start_unix_nanos, total.clone()),
            // A meter ran before it was first read. A range of no length keeps that from showing as a spike.
            None if kind == Kind::Meter => (now, if is_delta { total.since(total) } else { total.clone() }),
            None => (series.start_unix_nanos, total.clone()),
        };
        let (owner, series) = (owner.clone(), series.clone());
        Point { owner, series, start_unix_nanos, unix_nanos: now, is_delta, value, fate: Fate::Continues }
    }
}

fn key(series: &Series) -> (Metric, Attributes) {
    (series.metric, series.attributes.clone())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use warpwatch_model::{Resource, keys};

    use super::*;
    use crate::testing::{SECOND, pod, series, snapshot};

    /// Each point's range in seconds and its value, which a last point lacks.
    fn deliver(stream: &mut Stream, seconds: u64, resources: Vec<Resource>) -> Vec<(u64, u64, Option<f64>)> {
        let points = stream.points(&snapshot(seconds, resources));
        stream.confirm(&points);
        let value = |point: &Point| (!point.is_last()).then(|| point.value.magnitude());
        points.iter().map(|point| (point.start_unix_nanos / SECOND, point.unix_nanos / SECOND, value(point))).collect()
    }

    fn only(metric: Metric, total: u64) -> Vec<Resource> {
        vec![pod("a", vec![series(metric, total)])]
    }

    #[test]
    fn e5_deltas_come_in_adjoining_ranges() {
        let mut stream = Stream::new(Temporality::Delta);
        assert_eq!(deliver(&mut stream, 10, only(Metric::Calls, 10)), [(1, 10, Some(10.0))]);
        assert_eq!(deliver(&mut stream, 20, only(Metric::Calls, 15)), [(10, 20, Some(5.0))]);
        assert_eq!(deliver(&mut stream, 30, only(Metric::Calls, 15)), [(20, 30, Some(0.0))]);
    }

    #[test]
    fn amounts_stay_cumulative_and_a_meters_past_is_no_spike() {
        let twice = |temporality, metric| {
            let mut stream = Stream::new(temporality);
            [deliver(&mut stream, 10, only(metric, 500))[0], deliver(&mut stream, 20, only(metric, 600))[0]]
        };
        assert_eq!(twice(Temporality::Delta, Metric::LiveBytes), [(1, 10, Some(500.0)), (1, 20, Some(600.0))]);
        assert_eq!(twice(Temporality::Delta, Metric::Energy), [(10, 10, Some(0.0)), (10, 20, Some(100.0))]);
        assert_eq!(twice(Temporality::LowMemory, Metric::Energy), [(10, 10, Some(500.0)), (10, 20, Some(600.0))]);
    }

    #[test]
    fn a_meter_goes_on_after_a_missed_reading_and_starts_anew_when_it_falls() {
        let mut stream = Stream::new(Temporality::Delta);
        deliver(&mut stream, 10, only(Metric::Energy, 500));
        let mut after_a_gap = only(Metric::Energy, 600);
        after_a_gap[0].series[0].start_unix_nanos = 15 * SECOND;
        assert_eq!(deliver(&mut stream, 20, after_a_gap), [(10, 20, Some(100.0))]);
        assert_eq!(deliver(&mut stream, 30, only(Metric::Energy, 4)), [(30, 30, Some(0.0))]);
    }

    #[test]
    fn a_series_that_ends_gets_one_last_point_and_is_forgotten() {
        let mut stream = Stream::new(Temporality::Cumulative);
        deliver(&mut stream, 10, vec![pod("a", vec![series(Metric::Calls, 1u64), series(Metric::Power, 2.0)])]);
        assert_eq!(deliver(&mut stream, 20, only(Metric::Calls, 1)), [(1, 20, Some(1.0)), (1, 20, None)]);
        assert_eq!(deliver(&mut stream, 30, vec![]), [(1, 30, None)]);
        assert!(stream.delivered.is_empty());
    }

    #[test]
    fn new_labels_end_the_old_series_without_repeating_its_total() {
        let mut stream = Stream::new(Temporality::Delta);
        deliver(&mut stream, 10, only(Metric::Calls, 10));
        let mut relabelled = only(Metric::Calls, 12);
        relabelled[0].labels = Attributes::of(keys::SERVICE_NAME, "new");
        assert_eq!(deliver(&mut stream, 20, relabelled.clone()), [(10, 20, None), (10, 20, Some(2.0))]);
        assert_eq!(deliver(&mut stream, 30, relabelled), [(20, 30, Some(0.0))]);
    }

    proptest! {
        #[test]
        fn e6_delivered_deltas_add_up_whatever_failed_in_between(rounds in prop::collection::vec((0..100u64, any::<bool>()), 0..60)) {
            let mut stream = Stream::new(Temporality::Delta);
            let (mut total, mut received, mut covered) = (0, 0.0, 1);
            for (second, (growth, delivered)) in (2..).zip(rounds.into_iter().chain([(0, true)])) {
                total += growth;
                if delivered {
                    let (start, end, value) = deliver(&mut stream, second, only(Metric::Calls, total))[0];
                    prop_assert_eq!(start, std::mem::replace(&mut covered, end));
                    received += value.unwrap();
                } else {
                    prop_assert_eq!(stream.points(&snapshot(second, only(Metric::Calls, total))).len(), 1);
                }
            }
            prop_assert_eq!(received, total as f64);
        }
    }
}
