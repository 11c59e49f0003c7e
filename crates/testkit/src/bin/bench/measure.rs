//! What a running agent uses.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use warpwatch_testkit::Agent;

pub const OBSERVATION: Duration = Duration::from_secs(20);

/// In percent of one core, while `wait` runs.
pub fn cpu_share(agent: &Agent, wait: impl FnOnce()) -> f64 {
    let (began, before) = (Instant::now(), cpu_seconds(agent));
    wait();
    (cpu_seconds(agent) - before) / began.elapsed().as_secs_f64() * 100.0
}

pub fn resident_mebibytes(agent: &Agent) -> f64 {
    field(Path::new(&format!("/proc/{}/status", agent.pid())), "VmRSS:") / 1024.0
}

pub fn median(values: &[f64]) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median, and the greatest in brackets.
pub fn summary(values: Vec<f64>) -> String {
    format!("{:.0} ({:.0})", median(&values), values.iter().copied().fold(0.0, f64::max))
}

/// The first number after `name` in a file, or zero.
fn field(file: &Path, name: &str) -> f64 {
    let text = fs::read_to_string(file).unwrap_or_default();
    text.split_once(name).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()).unwrap_or_default()
}

fn fdinfo_files(agent: &Agent) -> impl Iterator<Item = std::path::PathBuf> {
    fs::read_dir(format!("/proc/{}/fdinfo", agent.pid())).expect("the agent runs").flatten().map(|entry| entry.path())
}

/// The process's own clock, which also has the time of threads that have ended.
#[expect(unsafe_code, reason = "rustix has no clock of another process")]
fn cpu_seconds(agent: &Agent) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: each call writes only to the variable that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(agent.pid() as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    assert!(read, "the agent has ended");
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

pub fn map_mebibytes(agent: &Agent) -> f64 {
    let maps = fdinfo_files(agent).map(|file| (field(&file, "map_id:") as u64, field(&file, "memlock:")));
    let by_id: std::collections::BTreeMap<_, _> = maps.filter(|&(id, _)| id != 0).collect();
    by_id.values().sum::<f64>() / 1024.0 / 1024.0
}

/// Zero unless the kernel has been asked to count them.
pub fn program_runs(agent: &Agent) -> f64 {
    fdinfo_files(agent).map(|file| field(&file, "run_cnt:")).sum()
}

pub fn number(reply: String) -> f64 {
    reply.parse().expect("a number")
}
