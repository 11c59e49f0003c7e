//! A process's CPU limits and stall times, from its cgroups.
//!
//! A path that `/proc` or the probes give can be relative to another root than the mount's, as in a cgroup namespace
//! or under kind. So a cgroup is found by its own name, and known by the process that it lists.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warpwatch_model::{CgroupStatistics, CpuQuota, Process};

/// A container may make any number below its own. The search goes level by level, so those come last.
const MOST_DIRECTORIES: usize = 50_000;

/// `mounts` is the node's `/sys/fs/cgroup`. The results are in the order of the processes.
pub fn cgroup_statistics(mounts: &Path, processes: &[&Process]) -> Vec<CgroupStatistics> {
    let is_hybrid = !mounts.join("cgroup.procs").exists();
    let unified_root = if is_hybrid { mounts.join("unified") } else { mounts.into() };
    let (unified, cpu_root) = (find(&unified_root, processes), mounts.join("cpu"));
    let cpu = if is_hybrid { find(&cpu_root, processes) } else { HashMap::new() };
    let read = |process: &&Process| {
        let stall = |name| stall(&unified.get(&process.pid)?.join(name));
        let levels = [(&unified, &unified_root), (&cpu, &cpu_root)].into_iter().flat_map(|(found, root)| {
            found
                .get(&process.pid)
                .into_iter()
                .flat_map(|own| own.ancestors())
                .take_while(move |it| it.starts_with(root))
        });
        CgroupStatistics {
            quotas: levels.filter_map(quota).collect(),
            cpu_stall: stall("cpu.pressure"),
            memory_stall: stall("memory.pressure"),
            io_stall: stall("io.pressure"),
        }
    };
    processes.iter().map(read).collect()
}

/// By pid. A process in the root has none, since the root's figures are the whole node's.
fn find(root: &Path, processes: &[&Process]) -> HashMap<u32, PathBuf> {
    let mut wanted = HashMap::<&OsStr, Vec<u32>>::new();
    for process in processes {
        let names = process.cgroups.iter().filter_map(|path| Path::new(path).file_name());
        names.for_each(|name| wanted.entry(name).or_default().push(process.pid));
    }
    let (mut found, mut waiting, mut seen) = (HashMap::new(), VecDeque::from([root.to_owned()]), 0);
    while let Some(directory) = waiting.pop_front().filter(|_| found.len() < processes.len()) {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        for child in
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).take(MOST_DIRECTORIES - seen)
        {
            if let Some(pids) = wanted.get(child.file_name().as_os_str()) {
                found.extend(members(&child.path()).filter(|pid| pids.contains(pid)).map(|pid| (pid, child.path())));
            }
            waiting.push_back(child.path());
            seen += 1;
        }
    }
    found
}

fn members(cgroup: &Path) -> impl Iterator<Item = u32> + use<> {
    let lines = File::open(cgroup.join("cgroup.procs")).into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| line.parse().ok())
}

/// For how long at least one of its threads was held up.
fn stall(file: &Path) -> Option<Duration> {
    let text = fs::read_to_string(file).ok()?;
    let (_, microseconds) = text.lines().find(|line| line.starts_with("some "))?.rsplit_once("total=")?;
    microseconds.trim().parse().ok().map(Duration::from_micros)
}

fn quota(cgroup: &Path) -> Option<CpuQuota> {
    let text = |name| fs::read_to_string(cgroup.join(name)).ok();
    let limit = text("cpu.max").or_else(|| Some(text("cpu.cfs_quota_us")? + " " + &text("cpu.cfs_period_us")?))?;
    // No limit is `max`, or in version 1 `-1`.
    let mut numbers = limit.split_whitespace().map(|word| word.parse::<u64>().ok().filter(|&it| it > 0));
    let (allowed, period, statistics) = (numbers.next()??, numbers.next()??, text("cpu.stat")?);
    let count = |name| statistics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    Some(CpuQuota {
        cpus: allowed as f64 / period as f64,
        periods: count("nr_periods ")?,
        throttled_periods: count("nr_throttled ")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)], cgroup: &str) -> CgroupStatistics {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        let process = Process { pid: 7, executable: None, cgroups: vec![cgroup.into()] };
        cgroup_statistics(root.path(), &[&process]).remove(0)
    }

    const PRESSURE: &str = "some avg10=0.00 avg60=0.00 avg300=0.00 total=1500000\nfull avg10=0.00 total=9\n";
    const THROTTLED: &str = "usage_usec 1\nnr_periods 10\nnr_throttled 4\n";

    #[test]
    fn the_cgroup_that_lists_the_process_counts_with_the_limits_above_it() {
        let files = [
            ("cgroup.procs", "1\n"),
            ("cpu.pressure", PRESSURE),
            ("other/main/cgroup.procs", "77\n"),
            ("other/main/io.pressure", PRESSURE),
            ("pod/cpu.max", "150000 100000\n"),
            ("pod/cpu.stat", THROTTLED),
            ("pod/main/cgroup.procs", "6\n7\n"),
            ("pod/main/cpu.max", "max 100000\n"),
            ("pod/main/cpu.stat", THROTTLED),
            ("pod/main/memory.pressure", PRESSURE),
        ];
        let expected = CgroupStatistics {
            quotas: vec![CpuQuota { cpus: 1.5, periods: 10, throttled_periods: 4 }],
            memory_stall: Some(Duration::from_millis(1500)),
            ..Default::default()
        };
        for path in ["/pod/main", "/../main", "/docker/kind/pod/main"] {
            assert_eq!(read(&files, path), expected, "{path}");
        }
        assert_eq!(read(&files, "/"), CgroupStatistics::default());
    }

    #[test]
    fn a_hybrid_node_has_its_limits_in_one_tree_and_its_stalls_in_another() {
        let files = [
            ("cpu/main/cgroup.procs", "7\n"),
            ("cpu/main/cpu.cfs_quota_us", "50000\n"),
            ("cpu/main/cpu.cfs_period_us", "100000\n"),
            ("cpu/main/cpu.stat", THROTTLED),
            ("cpu/cpu.cfs_quota_us", "-1\n"),
            ("unified/main/cgroup.procs", "7\n"),
            ("unified/main/io.pressure", PRESSURE),
        ];
        let found = read(&files, "/main");
        assert_eq!(found.quotas, [CpuQuota { cpus: 0.5, periods: 10, throttled_periods: 4 }]);
        assert_eq!(found.io_stall, Some(Duration::from_millis(1500)));
    }
}
