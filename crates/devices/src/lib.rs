//! Reads NVIDIA GPUs through NVML, which is loaded at run time so that one binary serves nodes with and without it.
#![forbid(unsafe_code)]

mod load;
mod owners;
mod readings;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;
use tracing::warn;
use warpwatch_model::{Attributes, Metric, ProcessSamples, Report, Sample, Source, Status, keys};
use warpwatch_process::ProcRoot;

use crate::owners::Owners;
use crate::readings::Gpu;

const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Options {
    /// Without it, the loader's path and then the known driver roots are tried.
    pub library: Option<PathBuf>,
    pub host_root: PathBuf,
    pub proc: ProcRoot,
}

pub struct Reading {
    pub status: Status,
    pub report: Report,
    /// The identified processes that compute on a GPU.
    pub compute_pids: Vec<u32>,
}

impl Reading {
    fn down(reason: String) -> Self {
        Self { status: Status::Down(reason), report: Report::new(Source::Nvml), compute_pids: Vec::new() }
    }
}

pub struct NvidiaGpus {
    options: Options,
    nvml: Option<Nvml>,
    /// When and why NVML last failed.
    failure: Option<(Instant, String)>,
    /// What was wrong with single GPUs in the last round.
    unreadable: Vec<String>,
    owners: Owners,
}

impl NvidiaGpus {
    pub fn new(options: Options) -> Self {
        Self { owners: Owners::new(options.proc.clone()), options, nvml: None, failure: None, unreadable: Vec::new() }
    }

    /// Blocks for as long as the driver does.
    pub fn read(&mut self) -> Reading {
        self.read_gpus().map_or_else(Reading::down, |gpus| self.attribute(gpus))
    }

    /// Shuts NVML down and unloads it. The next [`Self::read`] loads whichever library is there then.
    pub fn step_aside(&mut self) -> Reading {
        (self.nvml, self.failure) = (None, None);
        Reading::down("the GPU Operator has paused the driver's clients, for an upgrade or a MIG change".into())
    }

    fn read_gpus(&mut self) -> Result<Vec<Gpu>, String> {
        if let Some((_, reason)) = self.failure.as_ref().filter(|(when, _)| when.elapsed() < RETRY_AFTER) {
            return Err(reason.clone());
        }
        // After a failure the library is shut down, so that the next attempt starts afresh.
        let nvml = self.nvml.take().map_or_else(|| load::nvml(&self.options), Ok);
        match nvml.and_then(|nvml| Ok((readings::read_all(&nvml)?, nvml))) {
            Ok(((gpus, failures), nvml)) => {
                failures.iter().filter(|failure| !self.unreadable.contains(failure)).for_each(|news| warn!("{news}"));
                self.unreadable = failures;
                self.nvml = Some(nvml);
                Ok(gpus)
            }
            Err(reason) => Err(self.failure.insert((Instant::now(), reason)).1.clone()),
        }
    }

    fn attribute(&mut self, gpus: Vec<Gpu>) -> Reading {
        let listed = gpus.iter().flat_map(|gpu| gpu.users.keys().copied()).collect();
        let (processes, unattributed) = self.owners.identify(listed);
        let mut report = Report { node: unattributed, ..Report::new(Source::Nvml) };
        let mut samples_by_pid: BTreeMap<u32, Vec<Sample>> = BTreeMap::new();
        let mut compute_pids = Vec::new();
        for gpu in gpus {
            report.node.extend(gpu.samples);
            report.devices.push(gpu.device.clone());
            for (pid, user) in gpu.users {
                let Some(process) = processes.get(&pid) else { continue };
                compute_pids.extend(user.computes.then_some(pid));
                let samples = samples_by_pid.entry(pid).or_default();
                if let Some(bytes) = user.memory_bytes {
                    let device = Attributes::of(keys::HW_ID, gpu.device.uuid.as_str());
                    samples.push(Sample::new(Metric::WorkloadMemory, device.clone(), bytes));
                    let own = device
                        .with(keys::PROCESS_PID, pid)
                        .with_optional(keys::EXECUTABLE_NAME, process.executable.as_deref());
                    samples.push(Sample::new(Metric::ProcessMemory, own, bytes));
                }
            }
        }
        let with_process = |(pid, samples)| ProcessSamples { process: processes[&pid].clone(), samples };
        report.processes = samples_by_pid.into_iter().map(with_process).collect();
        Reading { status: Status::Up, report, compute_pids }
    }
}
