//! What happened between two observations.

use std::collections::{BTreeMap, HashMap};

use warpwatch_model::{Interval, Kind, Metric, Observation, Snapshot, Source};

pub struct Window {
    /// Totals are replaced by their growth, and readings that have a mean by that.
    pub snapshot: Snapshot,
    /// For each source that has reported in the meantime.
    seconds: BTreeMap<Source, f64>,
}

impl Window {
    pub fn between(earlier: &Observation, later: &Observation) -> Self {
        let (mut before, mut snapshot, mut interval) =
            (earlier.snapshot.clone(), later.snapshot.clone(), Interval::default());
        interval.close(&mut before);
        interval.close(&mut snapshot);
        let totals = HashMap::<_, _>::from_iter(before.resources.iter().flat_map(|resource| {
            resource
                .series
                .iter()
                .map(|it| ((&resource.workload, it.metric, &it.attributes, it.start_unix_nanos), &it.value))
        }));
        for resource in &mut snapshot.resources {
            for series in &mut resource.series {
                let id = (&resource.workload, series.metric, &series.attributes, series.start_unix_nanos);
                series.value = match (series.metric.definition().kind, totals.get(&id)) {
                    (Kind::Counter | Kind::Histogram(_) | Kind::Meter, Some(total)) => series.value.since(total),
                    // A meter that is new here has a past of its own.
                    (Kind::Meter, None) => 0u64.into(),
                    _ => continue,
                };
            }
        }
        let passed = later.read_at.iter().filter_map(|(source, now)| {
            let time = now.checked_sub(*earlier.read_at.get(source)?).filter(|time| !time.is_zero())?;
            Some((*source, time.as_secs_f64()))
        });
        Self { snapshot, seconds: passed.collect() }
    }

    pub fn seconds(&self, source: Source) -> Option<f64> {
        self.seconds.get(&source).copied()
    }
}

/// Whether both come from one run of the agent.
pub fn follows(earlier: &Observation, later: &Observation) -> bool {
    let start =
        |it: &Observation| it.snapshot.select().of(Metric::Dropped).first().map(|series| series.start_unix_nanos);
    start(earlier) == start(later)
}
