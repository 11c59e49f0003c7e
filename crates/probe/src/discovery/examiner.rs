//! Finds the CUDA files among a process's mappings.
//!
//! A file can be huge, or lie on a mount that hangs. So workers do the reading, and whenever one is held up while
//! processes wait, another is started.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::event::EventfdFlags;
use tracing::{debug, warn};
use warpwatch_process::{Mapping, ProcRoot};

use super::User;
use crate::Selection;
use crate::library::{Elf, Library, MappedFile, Stamp, has_nvidias_name};

pub const HELD_UP_AFTER: Duration = Duration::from_millis(10);
const MOST_WORKERS: usize = 32;
const SPARE_WORKER_LIFE: Duration = Duration::from_secs(10);
const MOST_FILES_AT_ONCE: usize = 4096;
const REMEMBERED_FILES: usize = 16_384;
const REMEMBERED_LIBRARIES: usize = 256;

pub struct Finding {
    pub file: MappedFile,
    pub user: User,
    pub library: Arc<Library>,
}

type Verdict = Arc<OnceLock<Option<Arc<Library>>>>;

#[derive(Default)]
struct State {
    /// Each process with the time since which it has waited.
    queue: VecDeque<(u32, Instant)>,
    queued: HashSet<u32>,
    last_taken: Option<Instant>,
    workers: usize,
    busy: usize,
    findings: Vec<Finding>,
    /// Hashes of the mappings that were looked at lately.
    seen: HashSet<u64>,
    without_cuda: HashSet<Stamp>,
    /// By mount too: a file system that can forge stamps must not supply the offsets for another's file.
    verdicts: HashMap<(Stamp, u64), Verdict>,
}

struct Shared {
    proc: ProcRoot,
    selection: Selection,
    hasher: RandomState,
    state: Mutex<State>,
    work_waiting: Condvar,
    findings_waiting: OwnedFd,
}

pub struct Examiner(Arc<Shared>);

impl Examiner {
    pub fn new(proc: ProcRoot, selection: Selection) -> io::Result<Self> {
        let findings_waiting = rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (hasher, state, work_waiting) = Default::default();
        Ok(Self(Arc::new(Shared { proc, selection, hasher, state, work_waiting, findings_waiting })))
    }

    /// Also starts a worker if one is needed, so it is to be called every [`HELD_UP_AFTER`] while processes wait.
    pub fn submit(&self, pids: impl IntoIterator<Item = u32>) {
        let mut state = self.0.lock();
        for pid in pids {
            if state.queued.insert(pid) {
                state.queue.push_back((pid, Instant::now()));
            }
        }
        if state.queue.is_empty() {
            return;
        }
        self.0.work_waiting.notify_all();
        let held_up = state.busy == state.workers && state.last_taken.is_none_or(|at| at.elapsed() >= HELD_UP_AFTER);
        if held_up && state.workers < MOST_WORKERS {
            let shared = self.0.clone();
            let started = thread::Builder::new().name("examiner".into()).spawn(move || shared.work());
            state.workers += usize::from(started.is_ok());
        }
    }

    pub fn take_findings(&self) -> Vec<Finding> {
        let _ = rustix::io::read(&self.0.findings_waiting, &mut [0; 8]);
        std::mem::take(&mut self.0.lock().findings)
    }

    /// From now on every mapping is looked at again.
    pub fn forget_mappings(&self) {
        self.0.lock().seen = HashSet::new();
    }

    /// For how long the first process in the queue has waited.
    pub fn backlog(&self) -> Option<Duration> {
        self.0.lock().queue.front().map(|(_, since)| since.elapsed())
    }

    pub fn is_idle(&self) -> bool {
        let state = self.0.lock();
        state.queue.is_empty() && state.busy == 0 && state.findings.is_empty()
    }
}

/// Readable when there are findings.
impl AsFd for Examiner {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.findings_waiting.as_fd()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut state = self.lock();
        loop {
            if let Some((pid, _)) = state.queue.pop_front() {
                state.queued.remove(&pid);
                (state.busy, state.last_taken) = (state.busy + 1, Some(Instant::now()));
                drop(state);
                self.examine_process(pid);
                state = self.lock();
                state.busy -= 1;
                continue;
            }
            let wait;
            (state, wait) =
                self.work_waiting.wait_timeout(state, SPARE_WORKER_LIFE).unwrap_or_else(PoisonError::into_inner);
            if wait.timed_out() && state.queue.is_empty() && state.workers > state.busy + 1 {
                state.workers -= 1;
                return;
            }
        }
    }

    fn examine_process(&self, pid: u32) {
        let start_time = self.proc.start_time(pid).unwrap_or_default();
        let mut mappings =
            self.proc.code_mappings(pid).inspect_err(|error| report_hidden(pid, error)).unwrap_or_default();
        let mut state = self.lock();
        mappings.retain(|mapping| state.seen.insert(self.hasher.hash_one((pid, start_time, mapping))));
        drop(state);

        let process = if mappings.is_empty() { return } else { Arc::new(self.proc.process(pid).unwrap_or_default()) };

        // Only the order depends on the name. Each group's files are all taken hold of first, as the process may exit.
        let (likely, others): (Vec<_>, _) = mappings.into_iter().partition(|mapping| has_nvidias_name(&mapping.path));
        for group in [likely, others] {
            let held = group.into_iter().filter_map(|mapping| {
                let file = MappedFile::find(&self.proc, pid, &mapping)
                    .inspect_err(|error| report_unreadable(pid, &mapping, error))
                    .ok()?;
                (!self.lock().without_cuda.contains(&file.stamp)).then_some((file, mapping))
            });
            let mut held: Vec<_> = held.take(MOST_FILES_AT_ONCE).collect();
            held.sort_by_key(|(file, _)| file.stamp.size);
            for (file, mapping) in held {
                let user = User { pid, start_time, process: process.clone(), mapping, mount_id: file.mount_id };
                if let Some(library) = self.verdict(&file, &user) {
                    self.lock().findings.push(Finding { file, user, library });
                    let _ = rustix::io::write(&self.findings_waiting, &1u64.to_ne_bytes());
                }
            }
        }
    }

    /// When many processes map one new file at once, one worker reads it and the others wait.
    fn verdict(&self, file: &MappedFile, User { pid, mapping, .. }: &User) -> Option<Arc<Library>> {
        let key = (file.stamp, file.mount_id);
        let mut state = self.lock();
        if state.without_cuda.contains(&file.stamp) {
            return None;
        }
        if state.verdicts.len() >= REMEMBERED_LIBRARIES {
            state.verdicts.clear();
        }
        let verdict = state.verdicts.entry(key).or_default().clone();
        drop(state);

        let read =
            || Elf::open(&file.open()?)?.map_or(Ok(None), |elf| Library::examine(&elf, &mapping.path, self.selection));
        let library = verdict.get_or_init(|| {
            let outcome = read();
            match &outcome {
                Ok(Some(_)) => {}
                Ok(None) => self.rule_out(file.stamp),
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    warn!("{:?} is not searched: {error}", mapping.path);
                    self.rule_out(file.stamp);
                }
                // Perhaps it can be read the next time.
                Err(error) => report_unreadable(*pid, mapping, error),
            }
            outcome.ok().flatten().map(Arc::new)
        });
        if library.is_none() {
            self.lock().verdicts.remove(&key);
        }
        library.clone()
    }

    fn rule_out(&self, stamp: Stamp) {
        let mut state = self.lock();
        if state.without_cuda.len() >= REMEMBERED_FILES {
            state.without_cuda.clear();
        }
        state.without_cuda.insert(stamp);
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
