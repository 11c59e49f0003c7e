//! Reads what `/proc` says about a process. Everything in it is chosen by workloads, so nothing is assumed to be text.
#![forbid(unsafe_code)]

mod cgroup;
mod details;
mod maps;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use cgroup::cgroup_statistics;
pub use details::{Accounts, Vitals};
pub use maps::Mapping;
use warpwatch_model::Process;

/// The inode number that the kernel always gives the host's PID namespace.
pub const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// A mounted proc file system.
#[derive(Clone, Debug)]
pub struct ProcRoot(PathBuf);

impl Default for ProcRoot {
    fn default() -> Self {
        Self::new("/proc")
    }
}

impl ProcRoot {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn entry(&self, pid: u32, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(pid.to_string()).join(name)
    }

    pub fn pids(&self) -> io::Result<Vec<u32>> {
        Ok(fs::read_dir(&self.0)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
    }

    /// Needs only `PID/cgroup` to be readable.
    pub fn process(&self, pid: u32) -> io::Result<Process> {
        let cgroups = fs::read(self.entry(pid, "cgroup"))?;
        let cgroups = String::from_utf8_lossy(&cgroups);
        let paths = cgroups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
        Ok(Process { pid, executable: self.executable_name(pid), cgroups: paths.map(String::from).collect() })
    }

    /// In clock ticks since boot. With the pid, it names one process for good.
    pub fn start_time(&self, pid: u32) -> Option<u64> {
        self.vitals(pid).map(|vitals| vitals.start_time)
    }

    /// The files that the process maps as code.
    pub fn code_mappings(&self, pid: u32) -> io::Result<Vec<Mapping>> {
        let mut mappings = Vec::new();
        self.visit_mappings(pid, |mapping| mappings.extend(mapping.executable.then_some(mapping)))?;
        Ok(mappings)
    }

    /// Calls `visit` with each mapping of a file.
    pub fn visit_mappings(&self, pid: u32, visit: impl FnMut(Mapping)) -> io::Result<()> {
        maps::read(BufReader::with_capacity(16 * 1024, File::open(self.entry(pid, "maps"))?), visit)
    }

    /// The inode number of the PID namespace whose processes this shows, where that can be told.
    pub fn pid_namespace(&self) -> Option<u64> {
        let namespace_of = |process: &str| fs::metadata(self.0.join(process).join("ns/pid")).ok();
        // Looking at process 1 takes privilege, but the reader appears as `self` wherever it is a member.
        namespace_of("1").or_else(|| namespace_of("self")).map(|namespace| namespace.ino())
    }

    fn executable_name(&self, pid: u32) -> Option<String> {
        match fs::read_link(self.entry(pid, "exe")) {
            Ok(path) => Some(without_deleted_mark(path.file_name()?).0.to_string_lossy().into_owned()),
            // The link takes privilege to read. The short name does not.
            Err(_) => Some(String::from_utf8_lossy(fs::read(self.entry(pid, "comm")).ok()?.trim_ascii_end()).into()),
        }
    }
}

/// A path as the kernel shows it, and whether it was marked as deleted.
fn without_deleted_mark(path: &OsStr) -> (&OsStr, bool) {
    match path.as_bytes().strip_suffix(b" (deleted)") {
        Some(path) => (OsStr::from_bytes(path), true),
        None => (path, false),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_this_very_process() {
        let (proc, pid) = (ProcRoot::default(), std::process::id());
        let executable = std::env::current_exe().unwrap();
        assert_eq!(proc.process(pid).unwrap().executable.as_deref(), executable.file_name().unwrap().to_str());
        assert!(proc.code_mappings(pid).unwrap().iter().any(|mapping| mapping.path == executable));
        assert!(proc.start_time(pid).is_some() && proc.pids().unwrap().contains(&pid));
    }

    #[test]
    fn names_that_are_not_text_still_read() {
        let root = tempfile::tempdir().unwrap();
        let proc = ProcRoot::new(root.path());
        fs::create_dir(proc.entry(7, "")).unwrap();
        fs::write(proc.entry(7, "cgroup"), b"4:memory:/a:b/\xff\n0::/\n").unwrap();
        assert_eq!(
            proc.process(7).unwrap(),
            Process { pid: 7, executable: None, cgroups: vec!["/a:b/\u{fffd}".into(), "/".into()] }
        );

        std::os::unix::fs::symlink(OsStr::from_bytes(b"/bin/tr\xffin (deleted)"), proc.entry(7, "exe")).unwrap();
        assert_eq!(proc.process(7).unwrap().executable.unwrap(), "tr\u{fffd}in");

        let fields = format!(") S{} 4242{}", " 0".repeat(18), " 0".repeat(30));
        fs::write(proc.entry(7, "stat"), [b"7 (a) \xff (b", fields.as_bytes()].concat()).unwrap();
        assert_eq!(proc.start_time(7), Some(4242));
    }
}
