//! What a workload's cgroup says about why it is slow.

use super::Finding;
use crate::units::percent;
use crate::view::Pressure;

const THROTTLED_PERIODS: f64 = 0.2;
const CPU_STALL: f64 = 0.25;
const MEMORY_STALL: f64 = 0.1;
const IO_STALL: f64 = 0.2;

pub fn findings(pressure: &Pressure) -> Vec<Finding> {
    let throttled = pressure.quota.filter(|&(_, share)| share >= THROTTLED_PERIODS).map(|(cpus, share)| Finding {
        kind: "cpu_throttled",
        title: "Throttled on the CPU",
        evidence: format!(
            "It ran into its limit of {} CPUs in {} of the scheduler's periods, and stood still for the rest of each.",
            (cpus * 1e3).round() / 1e3,
            percent(share)
        ),
        advice: "Raise or remove the CPU limit, or run fewer threads: set OMP_NUM_THREADS and the loader's workers to \
                 fit the limit.",
        numbers: [("throttled_share", share), ("cpu_limit", cpus)].into(),
    });
    let stall = |kind, title, share: Option<f64>, least, what, advice| {
        share.filter(|&share| share >= least).map(|share| Finding {
            kind,
            title,
            evidence: format!("For {} of the time at least one of its threads {what}.", percent(share)),
            advice,
            numbers: [("stalled_share", share)].into(),
        })
    };
    // A throttled thread waits for a CPU too.
    let starved = stall(
        "cpu_starved",
        "Starved of CPU",
        pressure.cpu.filter(|_| throttled.is_none()),
        CPU_STALL,
        "was ready to run and had no CPU",
        "Raise its CPU request, run fewer threads or loader workers, or move CPU-heavy pods off this node.",
    );
    let memory = stall(
        "memory_stall",
        "Stalled on memory",
        pressure.memory,
        MEMORY_STALL,
        "waited for memory to be reclaimed, or for pages that had been evicted",
        "Raise its memory limit and request, or have the loader hold fewer batches. The page cache and /dev/shm count \
         against the limit.",
    );
    let io = stall(
        "io_stall",
        "Stalled on I/O",
        pressure.io,
        IO_STALL,
        "waited for a disk",
        "Read ahead with more loader workers, pack small files into shards, or keep data and checkpoints on a faster \
         local disk.",
    );
    [throttled, starved, memory, io].into_iter().flatten().collect()
}
