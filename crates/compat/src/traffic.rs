//! Rates of PCIe and NVLink traffic, which the agent itself keeps only as totals.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use warpwatch_model::{Ledger, Metric, Now, Report, Source, keys};

/// dcgm-exporter's own interval, so that a scraper that comes as often misses no burst.
const WINDOW: Duration = Duration::from_secs(30);

/// The metric, the device and the direction.
type Flow = (Metric, String, String);

#[derive(Debug, Default)]
pub struct Traffic(BTreeMap<Flow, VecDeque<Reading>>);

#[derive(Debug)]
struct Reading {
    taken: Now,
    links: usize,
    bytes: f64,
}

impl Traffic {
    pub fn observe(&mut self, now: Now, report: &Report) {
        if !matches!(report.source, Source::Nvml | Source::Drm) {
            return;
        }
        let mut totals = BTreeMap::<_, Reading>::new();
        for sample in report.node.iter().filter(|it| matches!(it.metric, Metric::GpuIo | Metric::NvlinkIo)) {
            let text = |key| sample.attributes.text(key).unwrap_or_default();
            let flow = (sample.metric, text(keys::HW_ID), text(keys::NETWORK_DIRECTION));
            let total = totals.entry(flow).or_insert(Reading { taken: now, links: 0, bytes: 0.0 });
            (total.links, total.bytes) = (total.links + 1, total.bytes + sample.value.magnitude());
        }
        for ((metric, device, direction), total) in totals {
            let readings = self.0.entry((metric, device.into(), direction.into())).or_default();
            // A link that comes brings its whole past, and a meter that was reset has none.
            if readings.back().is_some_and(|last| last.links != total.links || last.bytes > total.bytes) {
                readings.clear();
            }
            readings.retain(|reading| now.since(reading.taken) <= WINDOW);
            readings.push_back(total);
        }
        self.0.retain(|_, readings| readings.back().is_some_and(|last| now.since(last.taken) <= Ledger::FRESH_FOR));
    }

    /// Of all links together. `None` before the second reading, and after the last.
    pub fn bytes_per_second(&self, now: Now, metric: Metric, device: &str, direction: &str) -> Option<f64> {
        let readings = self.0.get(&(metric, device.into(), direction.into()))?;
        let (first, last) = (readings.front()?, readings.back()?);
        let seconds = last.taken.since(first.taken).as_secs_f64();
        (seconds > 0.0 && now.since(last.taken) <= Ledger::FRESH_FOR).then(|| (last.bytes - first.bytes) / seconds)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use warpwatch_model::{Attributes, Sample};

    use super::*;

    fn read(traffic: &mut Traffic, second: u64, links: &[u64]) -> Option<f64> {
        let flow = Attributes::of(keys::HW_ID, "G0").with(keys::NETWORK_DIRECTION, "receive");
        let node = links.iter().map(|&bytes| Sample::new(Metric::NvlinkIo, flow.clone(), bytes)).collect();
        traffic.observe(Now::at_seconds(second), &Report { node, ..Report::new(Source::Nvml) });
        traffic.bytes_per_second(Now::at_seconds(second), Metric::NvlinkIo, "G0", "receive")
    }

    #[test]
    fn a_new_link_a_reset_and_a_silence_show_no_spike() {
        let mut traffic = Traffic::default();
        assert_eq!(read(&mut traffic, 1, &[1000]), None);
        assert_eq!(read(&mut traffic, 3, &[1100]), Some(50.0));
        assert_eq!(read(&mut traffic, 4, &[1100, 9000]), None);
        assert_eq!(read(&mut traffic, 5, &[1110, 9010]), Some(20.0));
        assert_eq!(read(&mut traffic, 6, &[0, 5]), None);
        assert_eq!(read(&mut traffic, 7, &[1, 5]), Some(1.0));
        assert_eq!(read(&mut traffic, 20, &[]), None);
    }

    proptest! {
        #[test]
        fn the_rate_is_the_mean_of_the_last_thirty_seconds(growths in prop::collection::vec(0..1000u64, 1..80)) {
            let (mut traffic, mut total, mut rate) = (Traffic::default(), 0, None);
            for (second, growth) in (0..).zip([0].iter().chain(&growths)) {
                total += growth;
                rate = read(&mut traffic, second, &[total]);
            }
            let recent = &growths[growths.len().saturating_sub(30)..];
            prop_assert_eq!(rate, Some(recent.iter().sum::<u64>() as f64 / recent.len() as f64));
        }
    }
}
