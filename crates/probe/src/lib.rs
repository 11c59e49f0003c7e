//! Finds CUDA libraries in every process, puts uprobes on them, and reports the calls that the kernel has summed.

mod discovery;
mod errand;
mod functions;
mod inspect;
mod kernel;
mod library;
mod options;
mod reader;
mod tracer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

pub use functions::{FUNCTIONS, Function, Layer, Rank};
pub use inspect::{FileReport, FunctionReport, inspect, inspect_library};
pub use kernel::Error;
pub use options::{Api, Feature, Options, Selection, Timing, Tracing};
pub use tracer::MOST_TRACED;
use warpwatch_model::{Admission, Device, Process, Report, Status, Trace};

use crate::discovery::{Coverage, Discovery};
use crate::kernel::Programs;
use crate::reader::Reader;
use crate::tracer::Tracer;

const STALLED_AFTER: Duration = Duration::from_secs(30);

/// Asked, from any thread, before a process's files are probed and while its calls are recorded.
pub type Admit = Arc<dyn Fn(&Process) -> Admission + Send + Sync>;

/// NVIDIA's GPUs, as NVML last showed them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gpus {
    /// Changes with the rest.
    pub version: u64,
    pub were_asked: bool,
    pub devices: Vec<Device>,
    /// The UUIDs of those on which each process has a CUDA context.
    pub by_pid: BTreeMap<u32, Vec<String>>,
}

/// What the rest of the agent knows about the node.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub gpus: Arc<Gpus>,
    /// The driver is being replaced, so no file is to be held without a user.
    pub driver_paused: bool,
    /// This report is the last, so nothing is held back.
    pub stopping: bool,
}

/// Loads the programs and tries a probe on the agent's own file. Returns each way of probing, and whether it works.
pub fn trial(options: &Options) -> Result<Vec<(&'static str, bool)>, Error> {
    Programs::load(options).map(|programs| programs.features().into())
}

/// The running capture. Probes stay attached until `detach`, or until the process ends.
pub struct Capture {
    reader: Reader,
    coverage: Arc<Mutex<Coverage>>,
    discovery: thread::JoinHandle<()>,
}

impl Capture {
    /// Loads the programs, and returns once the libraries of the processes that already run are probed.
    pub fn start(options: Options, admit: Admit) -> Result<Self, Error> {
        let coverage = Arc::new(Mutex::new(Coverage::default()));
        let shared = coverage.clone();
        let (started, outcome) = mpsc::channel();
        // Its own thread, so that a slow file or a slow attach never holds up the counts.
        let discover = move || {
            let prepared = Programs::load(&options).and_then(|programs| {
                let tracer = options.tracing.map(|it| Tracer::start(programs.windows()?, options.proc.clone(), it));
                let reader = Reader::new(programs.tables()?, tracer.transpose()?, &options, admit.clone())?;
                Ok((reader, Discovery::start(programs, options, admit, shared)?))
            });
            match prepared {
                Ok((reader, discovery)) => {
                    let _ = started.send(Ok(reader));
                    discovery.run();
                }
                Err(error) => drop(started.send(Err(error))),
            }
        };
        let discovery = thread::Builder::new().name("discovery".into()).spawn(discover)?;
        let reader = outcome.recv().map_err(|_| Error::DiscoveryEnded)??;
        Ok(Self { reader, coverage, discovery })
    }

    /// Removes the probes in the background, and then drops `farewell`. The end of the process would take longer.
    pub fn detach(self, farewell: impl Send + 'static) {
        if let Ok(mut coverage) = self.coverage.lock() {
            coverage.farewell = Some(Box::new(farewell));
        }
    }

    /// To be called a few times between reports, so that a burst of new processes loses none of their identities.
    pub fn note_new_processes(&mut self) -> Result<(), Error> {
        self.reader.take_news()
    }

    /// These get windows from now on, and no others. It does nothing unless the options have `tracing`.
    pub fn trace(&mut self, processes: Vec<Arc<Process>>) {
        if let Some(tracer) = &mut self.reader.tracer {
            tracer.trace(processes);
        }
    }

    /// Whether a window was open at the last report or note of new processes.
    pub fn is_recording(&self) -> bool {
        self.reader.traces.is_recording()
    }

    /// The windows that reports have finished, also those without a call.
    pub fn take_traces(&mut self) -> Vec<Trace> {
        std::mem::take(&mut self.reader.traces.finished)
    }

    /// What has happened since the last report.
    pub fn report(&mut self, hints: Hints) -> Result<(Report, Status), Error> {
        if self.discovery.is_finished() {
            return Err(Error::DiscoveryEnded);
        }
        let mut report = self.reader.read(&hints)?;
        let mut coverage = self.coverage.lock().map_err(|_| Error::DiscoveryEnded)?;
        coverage.hints = hints;
        report.node.extend(coverage.node.iter().cloned());
        report.processes.extend(coverage.processes.iter().cloned());
        let status = match coverage.caught_up.is_some_and(|at| at.elapsed() > STALLED_AFTER) {
            true => {
                Status::Down("new libraries are not being probed; a file system that workloads use may hang".into())
            }
            false => Status::Up,
        };
        Ok((report, status))
    }
}
