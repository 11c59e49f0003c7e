//! What the agent itself uses.

use std::time::Instant;

use procfs::process::Process;
use warpwatch_model::{Attributes, Metric, Sample, keys};

/// The two figures that are exported even without the host's metrics.
pub fn agents_cost() -> Vec<Sample> {
    let Ok(stat) = Process::myself().and_then(|process| process.stat()) else { return Vec::new() };
    let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    vec![
        Sample::plain(Metric::AgentCpuTime, seconds),
        Sample::plain(Metric::AgentMemory, stat.rss * procfs::page_size()),
    ]
}

#[derive(Default)]
pub struct Agent {
    /// Seconds in user and in system mode.
    earlier: Option<(Instant, [f64; 2])>,
}

impl Agent {
    pub fn read(&mut self, cpus: usize) -> Option<Vec<Sample>> {
        let process = Process::myself().ok()?;
        let stat = process.stat().ok()?;
        let mut samples = vec![
            Sample::plain(Metric::OwnMemory, stat.rss * procfs::page_size()),
            Sample::plain(Metric::OwnVirtualMemory, stat.vsize),
            Sample::plain(Metric::OwnThreads, stat.num_threads as u64),
        ];
        samples.extend(process.fd_count().ok().map(|count| Sample::plain(Metric::OwnDescriptors, count)));
        let seconds = [stat.utime, stat.stime].map(|ticks| ticks as f64 / procfs::ticks_per_second() as f64);
        let earlier = self.earlier.replace((Instant::now(), seconds)).filter(|_| cpus > 0);
        for (at, mode) in ["user", "system"].into_iter().enumerate() {
            let mode = Attributes::of(keys::CPU_MODE, mode);
            samples.push(Sample::new(Metric::OwnCpuTime, mode.clone(), seconds[at]));
            samples.extend(earlier.map(|(then, before)| {
                let share = (seconds[at] - before[at]) / then.elapsed().as_secs_f64() / cpus as f64;
                Sample::new(Metric::OwnCpuUtilization, mode, share)
            }));
        }
        Some(samples)
    }
}
