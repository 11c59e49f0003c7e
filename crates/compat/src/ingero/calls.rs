//! The node's calls, under Ingero's names for them.

use std::collections::BTreeMap;
use std::time::Duration;

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Attributes, Buckets, Histogram, Now, Process, Report, Sample, Series, Source, Value, keys};

use super::recent::Recent;

/// Long enough for the last values of a process to be scraped.
const PROCESSES_STAY_FOR: Duration = Duration::from_secs(120);
const MOST_PROCESSES: usize = 1024;
const PERCENTILES: [(&str, f64); 3] = [("p50", 0.5), ("p95", 0.95), ("p99", 0.99)];

#[derive(Debug, Default)]
struct Totals(BTreeMap<(Metric, Attributes), Value>);

#[derive(Debug, Default)]
pub struct Calls {
    totals: Totals,
    recent: BTreeMap<Attributes, Recent>,
    anomalies: u64,
    /// By pid, with when each was last reported.
    processes: BTreeMap<u32, (Now, Totals)>,
}

impl Calls {
    pub fn observe(&mut self, now: Now, report: &Report, is_excluded: impl Fn(&Process) -> bool) {
        if report.source != Source::Cuda {
            return;
        }
        let mut round = BTreeMap::<Attributes, Histogram>::new();
        for own in report.processes.iter().filter(|own| !is_excluded(&own.process)) {
            self.processes.entry(own.process.pid).and_modify(|(seen, _)| *seen = now);
            for sample in &own.samples {
                self.add_to_node(sample, &mut round);
                self.add_to_process(now, own.process.pid, sample);
            }
        }
        for (operation, durations) in round {
            self.anomalies += self.recent.entry(operation).or_default().add(durations);
        }
        self.processes.retain(|_, (seen, _)| now.since(*seen) <= PROCESSES_STAY_FOR);
    }

    pub fn series(&self) -> Vec<Series> {
        let totals = self.processes.values().map(|(_, own)| own).chain([&self.totals]).flat_map(|totals| &totals.0);
        let totals = totals.map(|((metric, labels), value)| Series::new(*metric, labels.clone(), 0, value.clone()));
        let percentiles = self.recent.iter().flat_map(|(operation, recent)| {
            PERCENTILES.into_iter().filter_map(move |(name, share)| {
                let microseconds = (recent.seconds(share)? * 1e9).round() / 1e3;
                Some(Series::new(IngeroDuration, operation.clone().with(keys::PERCENTILE, name), 0, microseconds))
            })
        });
        totals.chain(percentiles).chain([Series::new(IngeroAnomalies, Attributes::new(), 0, self.anomalies)]).collect()
    }

    fn add_to_node(
        &mut self,
        Sample { metric, attributes, value }: &Sample,
        round: &mut BTreeMap<Attributes, Histogram>,
    ) {
        let function = attributes.text(keys::CUDA_FUNCTION).unwrap_or_default();
        let nccl =
            attributes.text(keys::NCCL_OPERATION).map(|name| if name == "ncclBroadcast" { "ncclBcast" } else { name });
        let collective = || Attributes::new().with_optional(keys::OP_TYPE, nccl);
        match (metric, value) {
            (Metric::Calls, _) => {
                [IngeroOperations, IngeroOperationsTotal]
                    .into_iter()
                    .for_each(|it| self.totals.add(it, operation(function), value));
            }
            (CallDuration, Value::Histogram(seconds)) => {
                round.entry(operation(function)).or_default().merge(seconds);
                if function.contains("Memcpy") {
                    self.totals.add(IngeroCopyDuration, direction(attributes), &in_milliseconds(seconds).into());
                }
            }
            (Copies, Value::Histogram(sizes)) => {
                self.totals.add(IngeroCopiedBytes, direction(attributes), &(sizes.sum() as u64).into());
            }
            (NcclCalls, _) => self.totals.add(IngeroCollectives, collective(), value),
            (NcclBytes, _) => self.totals.add(IngeroCollectiveBytes, collective(), value),
            (NcclWaits, _) => self.totals.add(IngeroBarriers, collective(), value),
            _ => {}
        }
    }

    fn add_to_process(&mut self, now: Now, pid: u32, sample: &Sample) {
        let metric = match sample.metric {
            KernelLaunches => IngeroLaunches,
            BlockSize => IngeroBlockSize,
            GridSize => IngeroGridSize,
            _ => return,
        };
        if self.processes.len() >= MOST_PROCESSES && !self.processes.contains_key(&pid) {
            // Only one that has ended makes room, so that no running total starts again.
            let oldest = self.processes.iter().min_by_key(|(_, (seen, _))| seen.monotonic);
            let ended = oldest.filter(|(_, (seen, _))| now.since(*seen) > warpwatch_model::Ledger::FRESH_FOR);
            let Some((&ended, _)) = ended else { return };
            self.processes.remove(&ended);
        }
        let (_, totals) = self.processes.entry(pid).or_insert_with(|| (now, Totals::default()));
        totals.add(metric, Attributes::of(keys::PID, pid), &sample.value);
    }
}

impl Totals {
    fn add(&mut self, metric: Metric, labels: Attributes, value: &Value) {
        self.0.entry((metric, labels)).and_modify(|total| total.add(value)).or_insert_with(|| value.clone());
    }
}

fn operation(function: &str) -> Attributes {
    let (source, operation) = match function {
        "cudaStreamSynchronize" => ("cuda", "cudaStreamSync"),
        "cudaDeviceSynchronize" => ("cuda", "cudaDeviceSync"),
        "cudaGraphLaunch" | "cuGraphLaunch" => ("cuda_graph", "graphLaunch"),
        "cudaStreamBeginCapture" | "cuStreamBeginCapture" => ("cuda_graph", "graphBeginCapture"),
        "cudaStreamEndCapture" | "cuStreamEndCapture" => ("cuda_graph", "graphEndCapture"),
        runtime if runtime.starts_with("cuda") => ("cuda", runtime),
        driver => ("driver", driver),
    };
    Attributes::of(keys::SOURCE, source).with(keys::OPERATION, operation)
}

fn direction(attributes: &Attributes) -> Attributes {
    let direction = match attributes.text(keys::MEMCPY_KIND) {
        Some("MemcpyHostToHost") => "h2h",
        Some("MemcpyHostToDevice") => "h2d",
        Some("MemcpyDeviceToHost") => "d2h",
        Some("MemcpyDeviceToDevice") => "d2d",
        Some("MemcpyDefault") => "default",
        _ => "unknown",
    };
    Attributes::of(keys::DIRECTION, direction)
}

/// A bucket that straddles one of Ingero's bounds goes by its middle.
fn in_milliseconds(seconds: &Histogram) -> Histogram {
    let mut all = Histogram::of(None, 0, seconds.sum() * 1e3);
    for (middle, count) in seconds.middles(Buckets::SECONDS) {
        let bucket = Buckets::INGERO_MILLISECONDS.bounds().take_while(|bound| *bound < middle * 1e3).count();
        all.merge(&Histogram::of(Some(bucket as i32), count, 0.0));
    }
    all
}

#[cfg(test)]
mod tests {
    use warpwatch_model::{ProcessSamples, Selection};

    use super::*;

    fn report(calls: &mut Calls, second: u64, pids: impl IntoIterator<Item = u32>) {
        let launches = [
            Sample::new(Metric::Calls, Attributes::of(keys::CUDA_FUNCTION, "cuLaunchKernel"), 2u64),
            Sample::plain(KernelLaunches, 2u64),
        ];
        let of =
            |pid| ProcessSamples { process: Process { pid, ..Process::default() }.into(), samples: launches.to_vec() };
        let report = Report { processes: pids.into_iter().map(of).collect(), ..Report::new(Source::Cuda) };
        calls.observe(Now::at_seconds(second), &report, |process| process.pid == 0);
    }

    #[test]
    fn the_nodes_totals_outlast_their_processes_whose_own_are_bounded() {
        let mut calls = Calls::default();
        let totals = |calls: &Calls| {
            [IngeroOperations, IngeroLaunches]
                .map(|it| Selection::from_iter(&calls.series()).of(it).sum().unwrap_or(0.0))
        };
        report(&mut calls, 1, 0..=2000);
        assert_eq!(totals(&calls), [4000.0, 2048.0]);
        report(&mut calls, 10, [1, 5000]);
        assert_eq!(totals(&calls), [4004.0, 2050.0]);
        report(&mut calls, 125, [1]);
        assert_eq!(totals(&calls), [4006.0, 8.0]);
    }
}
