//! Looks through the mappings of each process that loads code, and has the CUDA libraries among them probed.

mod examiner;
mod files;
mod watcher;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};
use std::{io, thread};

use tracing::{debug, warn};
use warpwatch_model::{Attributes, Metric, ProcessSamples, Sample, keys};
use warpwatch_process::{Mapping, ProcRoot};

use self::examiner::{Candidate, Examiner};
use self::files::Files;
use self::watcher::Watcher;
use crate::kernel::{Error, Programs};
use crate::library::{MappedFile, has_nvidias_name};
use crate::{Feature, Options};

/// The rest between two rounds, in which a process that loads many libraries gathers them up.
const PAUSE: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(100);
const HOUSEKEEPING: Duration = Duration::from_secs(1);

/// A process that maps a file.
#[derive(Debug)]
struct User {
    pid: u32,
    start_time: u64,
    mapping: Mapping,
    mount_id: u64,
}

/// What discovery and the reader tell each other.
#[derive(Default)]
pub struct Coverage {
    pub gpu_pids: Vec<u32>,
    pub node: Vec<Sample>,
    pub uncovered: Vec<ProcessSamples>,
}

pub struct Discovery {
    proc: ProcRoot,
    watcher: Watcher,
    examiner: Examiner,
    files: Files,
    /// Hashes of the mappings looked at since the last housekeeping.
    recently_seen: (RandomState, HashSet<u64>),
    uncovered: BTreeMap<u32, ProcessSamples>,
    coverage: Arc<Mutex<Coverage>>,
}

impl Discovery {
    pub fn start(programs: Programs, options: Options, coverage: Arc<Mutex<Coverage>>) -> Result<Self, Error> {
        let mut discovery = Self {
            proc: options.proc.clone(),
            // Before the first scan, so that nothing falls between the two.
            watcher: Watcher::open(&options, programs.pid_namespace)?,
            examiner: Examiner::start(options.api)?,
            files: Files::new(programs, options)?,
            recently_seen: Default::default(),
            uncovered: BTreeMap::new(),
            coverage,
        };
        discovery.scan_all();
        discovery.publish();
        Ok(discovery)
    }

    pub fn run(mut self) {
        let mut last_housekeeping = Instant::now();
        loop {
            self.watcher.wait(LONGEST_WAIT, self.files.writes());
            let housekeeping = last_housekeeping.elapsed() >= HOUSEKEEPING;
            let rewritten = self.files.drop_rewritten(housekeeping);
            match self.watcher.take() {
                Some(pids) if !rewritten => self.scan(pids),
                _ => self.scan_all(),
            }
            for (candidate, library) in self.examiner.take_found() {
                self.files.add_file(candidate, library);
            }
            if housekeeping {
                self.keep_house();
                last_housekeeping = Instant::now();
            }
            thread::sleep(PAUSE);
        }
    }

    fn keep_house(&mut self) {
        self.recently_seen.1 = HashSet::new();
        self.files.follow_users();
        if self.files.any_expired() {
            // A child that inherited the library from its parent has never mapped anything itself.
            self.scan_all();
            self.files.drop_expired();
        }
        self.find_uncovered();
        self.publish();
    }

    fn scan_all(&mut self) {
        self.recently_seen.1.clear();
        match self.proc.pids() {
            Ok(pids) => self.scan(pids),
            Err(error) => warn!("{} cannot be listed: {error}", self.proc.path().display()),
        }
    }

    fn scan(&mut self, pids: impl IntoIterator<Item = u32>) {
        for pid in pids {
            for candidate in self.candidates(pid) {
                let examined = self.files.add_user(candidate).and_then(|candidate| self.examiner.examine(candidate));
                if let Some((candidate, library)) = examined {
                    self.files.add_file(candidate, library);
                }
            }
        }
    }

    /// Takes hold of all of a process's new files at once, since it may exit while the first is being probed.
    fn candidates(&mut self, pid: u32) -> Vec<Candidate> {
        const MOST_AT_ONCE: usize = 4096;
        let mut mappings =
            self.proc.code_mappings(pid).inspect_err(|error| report_hidden(pid, error)).unwrap_or_default();
        let (hasher, seen) = &mut self.recently_seen;
        mappings.retain(|mapping| seen.insert(hasher.hash_one((pid, mapping))));
        // Only the order depends on the name.
        mappings.sort_by_key(|mapping| !has_nvidias_name(&mapping.path));
        let mut start_time = None;
        let candidates = mappings.into_iter().filter_map(|mapping| {
            let file = MappedFile::find(&self.proc, pid, &mapping);
            let file = file.inspect_err(|error| report_unreadable(pid, &mapping, error)).ok()?;
            if self.examiner.is_ruled_out(&file.stamp) {
                return None;
            }
            let start_time = *start_time.get_or_insert_with(|| self.proc.start_time(pid).unwrap_or_default());
            Some(Candidate { user: User { pid, start_time, mapping, mount_id: file.mount_id }, file })
        });
        candidates.take(MOST_AT_ONCE).collect()
    }

    fn find_uncovered(&mut self) {
        let gpu_pids = self.coverage.lock().map(|coverage| coverage.gpu_pids.clone()).unwrap_or_default();
        let uncovered = |files: &Files| -> BTreeSet<u32> {
            let (covered, mut suspects) = files.users();
            suspects.extend(&gpu_pids);
            &suspects - &covered
        };
        let news: Vec<_> = uncovered(&self.files).into_iter().filter(|pid| !self.uncovered.contains_key(pid)).collect();
        self.scan(news);

        let mut before = std::mem::take(&mut self.uncovered);
        for pid in uncovered(&self.files) {
            let report = before.remove(&pid).or_else(|| {
                let process = self.proc.process(pid).ok()?;
                warn!(
                    "GPU process {pid} maps no probed file, so its calls are not counted; see `warpwatch inspect {pid}`"
                );
                Some(ProcessSamples {
                    process: process.into(),
                    samples: vec![Sample::plain(Metric::UncoveredProcesses, 1u64)],
                })
            });
            self.uncovered.extend(report.map(|report| (pid, report)));
        }
    }

    fn publish(&self) {
        let mmap_events = (Feature::MmapEvents.name(), matches!(self.watcher, Watcher::Events(_)));
        let features = (self.files.features().chain([mmap_events]))
            .map(|(name, used)| Sample::new(Metric::ProbeFeature, Attributes::of(keys::FEATURE, name), used));
        if let Ok(mut coverage) = self.coverage.lock() {
            coverage.node = features.chain(self.files.samples()).collect();
            coverage.uncovered = self.uncovered.values().cloned().collect();
        }
    }
}

fn report_hidden(pid: u32, error: &io::Error) {
    static SAID: Once = Once::new();
    if error.kind() == io::ErrorKind::PermissionDenied {
        SAID.call_once(|| {
            warn!("the libraries of process {pid} cannot be seen; that can take CAP_SYS_PTRACE and no AppArmor profile")
        });
    }
}

fn report_unreadable(pid: u32, mapping: &Mapping, error: &io::Error) {
    static SAID: Once = Once::new();
    let path = &mapping.path;
    debug!("{path:?} of process {pid} cannot be read: {error}");
    if error.kind() == io::ErrorKind::PermissionDenied && has_nvidias_name(path) {
        SAID.call_once(|| {
            warn!(
                "{path:?} of process {pid} cannot be read ({error}); other users' files take CAP_DAC_READ_SEARCH, \
                 and deleted ones CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN too"
            );
        });
    }
}
