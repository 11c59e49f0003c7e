//! Turns readings taken each second into one value for the time between two exports.
//!
//! The ledger keeps a running integral of each such series, and each reader remembers where it last stood.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Metric, Snapshot, Value, WorkloadKey};

const MILLION: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    /// Weighted by time.
    Mean,
    /// 1 if any reading was above zero.
    Ever,
}

/// In integers, so that the mean of equal readings is exactly that reading, however long the series has run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Integral {
    millionths_by_milliseconds: u64,
    milliseconds: u64,
}

impl Integral {
    #[must_use]
    pub(crate) fn extended(self, value: f64, time: Duration) -> Self {
        let milliseconds = (time.as_millis() as u64).max(1);
        let area = ((value * MILLION).round() as u64).saturating_mul(milliseconds);
        Self {
            millionths_by_milliseconds: self.millionths_by_milliseconds.wrapping_add(area),
            milliseconds: self.milliseconds + milliseconds,
        }
    }

    /// `None` if nothing was read after `earlier`.
    fn summarize(self, earlier: Self, summary: Summary) -> Option<Value> {
        let milliseconds = self.milliseconds.checked_sub(earlier.milliseconds).filter(|&time| time > 0)?;
        let area = self.millionths_by_milliseconds.wrapping_sub(earlier.millionths_by_milliseconds);
        Some(match summary {
            Summary::Mean => ((area as f64 / milliseconds as f64).round() / MILLION).into(),
            Summary::Ever => (area > 0).into(),
        })
    }
}

/// A series that starts anew has another start time, and so is another series here.
type SeriesId = (Option<WorkloadKey>, Metric, Attributes, u64);

/// One reader's place: the exporter's, or a scraper's.
#[derive(Debug, Default)]
pub struct Interval(Option<HashMap<SeriesId, Integral>>);

impl Interval {
    /// Replaces latest readings by their summary since the previous call. The first call leaves them as they are.
    pub fn close(&mut self, snapshot: &mut Snapshot) {
        let mut reached = HashMap::new();
        for resource in &mut snapshot.resources {
            for series in &mut resource.series {
                let Some(summary) = series.metric.summary() else { continue };
                let id = (resource.workload.clone(), series.metric, series.attributes.clone(), series.start_unix_nanos);
                let earlier = self.0.as_ref().map(|previous| previous.get(&id).copied().unwrap_or_default());
                if let Some(value) = earlier.and_then(|earlier| series.integral.summarize(earlier, summary)) {
                    series.value = value;
                }
                reached.insert(id, series.integral);
            }
        }
        self.0 = Some(reached);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Batch, Ledger, LedgerLimits, Now, Sample, Source};

    struct Node {
        ledger: Ledger,
        second: u64,
        metric: Metric,
    }

    impl Node {
        fn new(metric: Metric) -> Self {
            let ledger = Ledger::new(Now::default(), Attributes::new(), LedgerLimits::default());
            Self { ledger, second: 0, metric }
        }

        fn read(&mut self, after_seconds: u64, value: f64) {
            self.second += after_seconds;
            let node = vec![Sample::plain(self.metric, value)];
            self.ledger.apply(Now::at_seconds(self.second), Batch { source: Source::Nvml, node, workloads: vec![] });
        }

        fn export(&self, interval: &mut Interval) -> Option<f64> {
            let mut snapshot = self.ledger.snapshot(Now::at_seconds(self.second));
            interval.close(&mut snapshot);
            snapshot.resources[0].series.iter().find(|it| it.metric == self.metric).map(|it| it.value.magnitude())
        }
    }

    #[test]
    fn each_reader_gets_the_mean_since_its_own_last_look() {
        let (mut node, mut slow, mut fast) =
            (Node::new(Metric::GpuUtilization), Default::default(), Default::default());
        node.read(1, 0.2);
        node.read(1, 0.85);
        assert_eq!((node.export(&mut slow), node.export(&mut fast)), (Some(0.85), Some(0.85)));
        node.read(3, 1.0);
        assert_eq!(node.export(&mut fast), Some(1.0));
        node.read(1, 0.0);
        assert_eq!((node.export(&mut slow), node.export(&mut fast)), (Some(0.75), Some(0.0)));
        assert_eq!(node.export(&mut slow), Some(0.0), "with no new reading, the latest");
    }

    #[test]
    fn a_throttle_between_two_exports_shows_once() {
        let (mut node, mut interval) = (Node::new(Metric::Throttled), Interval::default());
        assert_eq!(node.export(&mut interval), None);
        [0.0, 1.0, 0.0].into_iter().for_each(|flag| node.read(1, flag));
        assert_eq!(node.export(&mut interval), Some(1.0));
        node.read(1, 0.0);
        assert_eq!(node.export(&mut interval), Some(0.0));
    }

    proptest! {
        #[test]
        fn the_mean_is_weighted_by_time(readings in prop::collection::vec((1..5u64, 0..=100u32), 1..90)) {
            let (mut node, mut interval) = (Node::new(Metric::SmActivity), Interval::default());
            node.read(1, 0.5);
            node.export(&mut interval);
            readings.iter().for_each(|&(seconds, percent)| node.read(seconds, f64::from(percent) / 100.0));
            let area: u64 = readings.iter().map(|&(seconds, percent)| seconds * u64::from(percent)).sum();
            let expected = area as f64 / (node.second - 1) as f64 / 100.0;
            prop_assert!((node.export(&mut interval).unwrap() - expected).abs() <= 1e-6);
        }
    }
}
