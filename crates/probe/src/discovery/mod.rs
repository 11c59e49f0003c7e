//! Has each process that loads code examined, and the CUDA libraries that are found probed.

mod examiner;
mod files;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use tracing::warn;
use warpwatch_model::{Admission, Attributes, Metric, Process, ProcessSamples, Sample, keys};
use warpwatch_process::{Mapping, ProcRoot};

use self::examiner::{Examiner, Finding, HELD_UP_AFTER};
use self::files::Files;
use self::watcher::Watcher;
use crate::kernel::{Error, Programs};
use crate::{Admit, Feature, Hints, Options};

/// The rest between two rounds, in which a process that loads many libraries gathers them up.
const PAUSE: Duration = Duration::from_millis(5);
/// While programs start all the time, so that most of them have ended before they are looked at.
const PAUSE_IN_A_STORM: Duration = Duration::from_millis(20);
const ROUNDS_OF_A_STORM: u32 = 20;
const HOUSEKEEPING: Duration = Duration::from_secs(1);
/// How long a search of every process is waited for.
const FULL_SCAN_LIMIT: Duration = Duration::from_secs(5);

/// A process that maps a file.
#[derive(Debug)]
struct User {
    pid: u32,
    start_time: u64,
    process: Arc<Process>,
    mapping: Mapping,
    mount_id: u64,
}

/// What discovery and the reader tell each other.
#[derive(Default)]
pub struct Coverage {
    pub hints: Hints,
    pub node: Vec<Sample>,
    pub processes: Vec<ProcessSamples>,
    /// Every process that mapped code before this has had its turn.
    pub caught_up: Option<Instant>,
    /// Asks discovery to end, and is dropped once it has removed the probes.
    pub farewell: Option<Box<dyn Send>>,
}

pub struct Discovery {
    proc: ProcRoot,
    watcher: Watcher,
    examiner: Examiner,
    files: Files,
    admit: Admit,
    undecided: Vec<Finding>,
    linger: Duration,
    /// When all processes began to be searched for users of the files that seem to have none.
    last_call: Option<Instant>,
    /// GPU processes that seem not to be covered. Each is searched once more before it is reported.
    uncovered: BTreeMap<u32, Option<ProcessSamples>>,
    coverage: Arc<Mutex<Coverage>>,
}

impl Discovery {
    pub fn start(
        programs: Programs,
        options: Options,
        admit: Admit,
        coverage: Arc<Mutex<Coverage>>,
    ) -> Result<Self, Error> {
        let mut discovery = Self {
            proc: options.proc.clone(),
            // Before the first scan, so that nothing falls between the two.
            watcher: Watcher::open(&options, programs.pid_namespace)?,
            examiner: Examiner::new(options.proc.clone(), options.selection)?,
            linger: options.linger,
            admit,
            undecided: Vec::new(),
            files: Files::new(programs, options)?,
            last_call: None,
            uncovered: BTreeMap::new(),
            coverage,
        };
        discovery.scan_all();
        let began = Instant::now();
        while !(discovery.examiner.is_idle() && discovery.undecided.is_empty()) && began.elapsed() < FULL_SCAN_LIMIT {
            thread::sleep(PAUSE);
            discovery.examiner.submit([]);
            discovery.probe_findings();
        }
        discovery.probe_findings();
        discovery.publish();
        Ok(discovery)
    }

    pub fn run(mut self) {
        let (mut last_housekeeping, mut busy_rounds) = (Instant::now(), 0u32);
        loop {
            let limit = if self.examiner.backlog().is_some() || !self.undecided.is_empty() {
                HELD_UP_AFTER
            } else {
                HOUSEKEEPING
            };
            let began = Instant::now();
            self.watcher.wait(limit, [self.files.writes(), self.examiner.as_fd()]);
            busy_rounds = if began.elapsed() < PAUSE { busy_rounds.saturating_add(1) } else { 0 };
            if let Some(_farewell) = self.coverage.lock().ok().and_then(|mut coverage| coverage.farewell.take()) {
                return self.files.detach();
            }
            let housekeeping = last_housekeeping.elapsed() >= HOUSEKEEPING;
            let rewritten = self.files.drop_rewritten(housekeeping);
            match self.watcher.take() {
                Some(pids) if !rewritten => self.examiner.submit(pids),
                _ => {
                    // The long pause may be why records were dropped.
                    busy_rounds = 0;
                    self.scan_all();
                }
            }
            self.probe_findings();
            if housekeeping {
                self.keep_house();
                last_housekeeping = Instant::now();
            }
            thread::sleep(if busy_rounds > ROUNDS_OF_A_STORM { PAUSE_IN_A_STORM } else { PAUSE });
        }
    }

    fn probe_findings(&mut self) {
        for finding in std::mem::take(&mut self.undecided).into_iter().chain(self.examiner.take_findings()) {
            match (self.admit)(&finding.user.process) {
                Admission::Admitted => self.files.add(finding),
                Admission::Undecided => self.undecided.push(finding),
                Admission::Excluded => {}
            }
        }
    }

    fn keep_house(&mut self) {
        let hints = self.coverage.lock().map(|coverage| coverage.hints.clone()).unwrap_or_default();
        let linger = if hints.driver_paused { Duration::ZERO } else { self.linger };
        self.examiner.forget_mappings();
        self.files.follow_users();
        match self.last_call {
            // A child that inherited the library from its parent has never mapped anything itself.
            None if self.files.any_expired(linger) => {
                self.last_call = Some(Instant::now());
                self.scan_all();
            }
            Some(began) if self.examiner.is_idle() || began.elapsed() > FULL_SCAN_LIMIT => {
                self.files.drop_expired(began, linger);
                self.last_call = None;
            }
            _ => {}
        }
        self.find_uncovered(hints.gpus.by_pid.keys().copied());
        self.publish();
    }

    fn scan_all(&mut self) {
        self.examiner.forget_mappings();
        match self.proc.pids() {
            Ok(pids) => self.examiner.submit(pids),
            Err(error) => warn!("{} cannot be listed: {error}", self.proc.path().display()),
        }
    }

    fn find_uncovered(&mut self, gpu_pids: impl Iterator<Item = u32>) {
        let (covered, mut suspects): (BTreeSet<u32>, _) = self.files.users();
        suspects.extend(gpu_pids);
        let is_admitted =
            |pid| self.proc.process(pid).is_ok_and(|process| (self.admit)(&process) == Admission::Admitted);
        let suspects: Vec<_> = suspects.difference(&covered).copied().filter(|&pid| is_admitted(pid)).collect();
        let mut before = std::mem::take(&mut self.uncovered);
        for pid in suspects {
            let report = match before.remove(&pid) {
                Some(known) => known.or_else(|| self.report_uncovered(pid)),
                None => {
                    self.examiner.submit([pid]);
                    None
                }
            };
            self.uncovered.insert(pid, report);
        }
    }

    fn report_uncovered(&self, pid: u32) -> Option<ProcessSamples> {
        let process = self.proc.process(pid).ok()?.into();
        warn!("GPU process {pid} maps no probed file, so its calls are not counted; see `warpwatch inspect {pid}`");
        Some(ProcessSamples { process, samples: vec![Sample::plain(Metric::UncoveredProcesses, 1u64)] })
    }

    fn publish(&self) {
        let mmap_events = (Feature::MmapEvents.name(), matches!(self.watcher, Watcher::Events(_)));
        let features = (self.files.features().chain([mmap_events]))
            .map(|(name, used)| Sample::new(Metric::ProbeFeature, Attributes::of(keys::FEATURE, name), used));
        if let Ok(mut coverage) = self.coverage.lock() {
            coverage.node = features.chain(self.files.samples()).collect();
            coverage.processes = self.uncovered.values().flatten().cloned().chain(self.files.nccl_users()).collect();
            coverage.caught_up = Instant::now().checked_sub(self.examiner.backlog().unwrap_or_default());
        }
    }
}
