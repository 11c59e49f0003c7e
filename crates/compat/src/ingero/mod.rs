//! Ingero's metrics. Its counters are the whole node's and never fall, so they are kept here and not summed from
//! workloads, which come and go.

mod calls;
mod recent;
mod throttles;

use std::collections::BTreeSet;

use warpwatch_model::Metric::*;
use warpwatch_model::{Attributes, Now, Process, Report, Selection, Series, Snapshot, keys};

use self::calls::Calls;
use self::throttles::Throttles;

/// The kernel's limit on a thread's name, which is what Ingero calls a process.
const COMM_LENGTH: usize = 15;

#[derive(Debug, Default)]
pub struct Ingero {
    calls: Calls,
    throttles: Throttles,
}

impl Ingero {
    pub fn observe(&mut self, now: Now, report: &Report, is_excluded: impl Fn(&Process) -> bool) {
        self.calls.observe(now, report, is_excluded);
        self.throttles.observe(report);
    }

    pub fn series(&self, snapshot: &Snapshot) -> Vec<Series> {
        let (all, mut series) = (snapshot.select(), self.calls.series());
        for (uuid, device) in all.devices() {
            let (labels, total) = (Attributes::of(keys::GPU_UUID, uuid.as_str()), device.value(GpuMemoryLimit));
            let memory = [
                (IngeroMemoryUsed, device.value(GpuMemoryUsage)),
                (IngeroMemoryFree, device.free_memory()),
                (IngeroMemoryTotal, total),
                (IngeroFragmentation, total.map(|total| device.value(GpuMemoryReserved).unwrap_or(0.0) / total)),
            ];
            series.extend(
                memory.into_iter().filter_map(|(metric, value)| Some(Series::new(metric, labels.clone(), 0, value?))),
            );
            series.extend(self.throttles.series(&uuid, &device, &labels));
        }
        series.extend(processes(&all));
        series.extend(node(&all));
        series
    }
}

fn processes(all: &Selection) -> Vec<Series> {
    let rename = |series: &Series, names: &[(&'static str, &str)]| {
        let labels = names.iter().map(|&(label, key)| (label, series.attributes.get(key).cloned()));
        labels.fold(Attributes::new(), |all, (label, value)| all.with_optional(label, value))
    };
    let (memories, libraries) = (all.of(ProcessMemory), all.of(NcclLibrary));
    let memory = memories.iter().map(|series| {
        let labels = rename(series, &[(keys::GPU_UUID, keys::HW_ID), (keys::PID, keys::PROCESS_PID)]);
        Series::new(IngeroProcessMemory, labels, 0, series.value.clone())
    });
    let loaded = libraries.iter().map(|series| {
        let text = |key| series.attributes.text(key).unwrap_or("unknown");
        let labels = rename(series, &[(keys::PID, keys::PROCESS_PID), (keys::LIBNCCL_PATH, keys::NCCL_PATH)])
            .with(keys::COMM, text(keys::EXECUTABLE_NAME).chars().take(COMM_LENGTH).collect::<String>())
            .with(keys::LIBNCCL_VERSION, text(keys::NCCL_VERSION));
        Series::new(IngeroNcclLoaded, labels, 0, 1u64)
    });
    let count = Series::new(IngeroNcclProcesses, Attributes::new(), 0, libraries.by(keys::PROCESS_PID).len());
    // A process that is between two workloads must not appear twice, for which a scraper may refuse the page.
    let mut seen = BTreeSet::new();
    memory.chain(loaded).chain([count]).filter(|it| seen.insert((it.metric, it.attributes.clone()))).collect()
}

fn node(all: &Selection) -> Vec<Series> {
    let in_mode = |mode| all.of(CpuUtilization).having(keys::CPU_MODE, mode).sum();
    let used = |metric| all.of(metric).having(keys::MEMORY_STATE, "used").sum();
    let readings = [
        (IngeroCpuUtilization, in_mode("idle").zip(in_mode("iowait")).map(|(idle, io)| (1.0 - idle - io).max(0.0))),
        (IngeroMemoryUtilization, used(MemoryUtilization)),
        (IngeroMemoryAvailable, all.of(MemoryUsage).sum().zip(used(MemoryUsage)).map(|(total, used)| total - used)),
    ];
    readings.into_iter().filter_map(|(metric, value)| Some(Series::new(metric, Attributes::new(), 0, value?))).collect()
}
