//! Where the CPUs' time goes, from `/proc/stat` and `/proc/loadavg`.

use warpwatch_model::{Attributes, Metric, Sample, keys};

/// Each with its columns. The guest times that follow are already part of the first two.
const MODES: [(&str, &[usize]); 7] = [
    ("user", &[0]),
    ("nice", &[1]),
    ("system", &[2]),
    ("idle", &[3]),
    ("iowait", &[4]),
    ("interrupt", &[5, 6]),
    ("steal", &[7]),
];

#[derive(Default)]
pub struct Cpus {
    ticks: Option<[u64; MODES.len()]>,
    count: usize,
}

impl Cpus {
    pub fn count(&self) -> usize {
        self.count
    }

    /// Parses only the first line: on a GPU node the others hold hundreds of CPUs and thousands of interrupts.
    pub fn read(&mut self, stat: &str) -> Option<Vec<Sample>> {
        let columns = stat.lines().next()?.strip_prefix("cpu ")?.split_whitespace();
        let columns: Vec<u64> = columns.map(|column| column.parse().ok()).collect::<Option<_>>()?;
        let ticks = MODES
            .map(|(_, own)| own.iter().filter_map(|&at| columns.get(at)).fold(0, |a: u64, b| a.saturating_add(*b)));
        self.count = stat.lines().skip(1).take_while(|line| line.starts_with("cpu")).count();
        let mut samples = vec![Sample::plain(Metric::CpuCount, self.count)];
        if let Some(earlier) = self.ticks.replace(ticks) {
            // The kernel's iowait can fall.
            let spent = Vec::from_iter(ticks.iter().zip(earlier).map(|(now, then)| now.saturating_sub(then) as f64));
            let total: f64 = spent.iter().sum();
            samples.extend(MODES.iter().zip(spent).filter(|_| total > 0.0).map(|((mode, _), spent)| {
                Sample::new(Metric::CpuUtilization, Attributes::of(keys::CPU_MODE, *mode), spent / total)
            }));
        }
        Some(samples)
    }
}

pub fn load(loadavg: &str) -> Option<Vec<Sample>> {
    let threads = loadavg.split_whitespace().next()?.parse().ok().filter(|threads: &f64| threads.is_finite())?;
    Some(vec![Sample::plain(Metric::LoadAverage, threads)])
}
