//! The node's `system.*` metrics and the agent's own `process.*`. A file that cannot be read costs only its readings.
#![forbid(unsafe_code)]

mod cpu;
mod memory;
mod network;
mod own;
mod storage;

use std::path::{Path, PathBuf};

use warpwatch_model::{Report, Sample, Source, Status};

pub use crate::own::agents_cost;

#[derive(Clone, Debug)]
pub struct Options {
    pub proc_root: PathBuf,
    pub sys_root: PathBuf,
    pub host_root: PathBuf,
}

pub struct Host {
    options: Options,
    cpus: cpu::Cpus,
    agent: own::Agent,
}

impl Host {
    pub fn new(options: Options) -> Self {
        Self { options, cpus: Default::default(), agent: Default::default() }
    }

    pub fn read(&mut self) -> (Report, Status) {
        let Options { proc_root, sys_root, host_root } = &self.options;
        let (mut report, mut unreadable) = (Report::new(Source::Host), Vec::new());
        let mut read = |name: &str, parse: &mut dyn FnMut(&str) -> Option<Vec<Sample>>| {
            let path = proc_root.join(name);
            match text(&path).and_then(|text| parse(&text)) {
                Some(samples) => report.node.extend(samples),
                None => unreadable.push(path.display().to_string()),
            }
        };
        read("stat", &mut |text| self.cpus.read(text));
        read("loadavg", &mut cpu::load);
        read("meminfo", &mut memory::read);
        read("diskstats", &mut |text| storage::disks(text, sys_root));
        // Process 1 has the node's network and mounts, which a pod's own do not show.
        read("1/mounts", &mut |text| Some(storage::file_systems(text, host_root)));
        read("1/net/dev", &mut network::read);
        report.node.extend(self.agent.read(self.cpus.count()).unwrap_or_default());
        let status = match unreadable.is_empty() {
            true => Status::Up,
            false => Status::Down(format!("cannot read {}", unreadable.join(", "))),
        };
        (report, status)
    }
}

fn text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

#[cfg(test)]
mod tests;
