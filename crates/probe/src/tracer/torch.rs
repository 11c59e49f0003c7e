//! Puts probes on PyTorch's operators in the processes that are about to be traced.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use warpwatch_process::{Mapping, ProcRoot};

use crate::errand::{Errands, ProcessId};
use crate::kernel::{OperatorProbes, Windows};
use crate::library::{self, Elf, MappedFile, Operator, Stamp};

const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(1);
const REMEMBERED_FILES: usize = 32;

#[derive(Default)]
pub struct Probed {
    pub operators: Arc<[Operator]>,
    pub probes: Option<OperatorProbes>,
    /// Why a process that uses PyTorch has none.
    pub note: Option<String>,
}

pub struct Torch {
    errands: Errands<u32, Probed>,
    round: u32,
    /// Not asked about again, so that a process whose files hang holds one thread and not all.
    unanswered: HashSet<u32>,
}

/// With its mount: a file system that can forge stamps must not supply the offsets for another's file.
type FileKey = (Stamp, u64);

struct Prober {
    proc: ProcRoot,
    windows: Arc<Windows>,
    files: Mutex<HashMap<FileKey, Arc<[Operator]>>>,
}

impl Torch {
    pub fn start(proc: ProcRoot, windows: Arc<Windows>) -> io::Result<Self> {
        let prober = Prober { proc, windows, files: Mutex::default() };
        let probe = move |pid| prober.probe(pid).unwrap_or_else(Probed::not);
        Ok(Self { errands: Errands::start("operators", probe)?, round: 0, unanswered: HashSet::new() })
    }

    /// One for each pid, in the same order.
    pub fn probe(&mut self, pids: &[u32]) -> Vec<Probed> {
        self.round = self.round.wrapping_add(1);
        self.drop_latecomers();
        let asked = Vec::from_iter(pids.iter().filter(|&&pid| self.unanswered.insert(pid)));
        asked.iter().for_each(|&&pid| self.errands.ask((pid, self.round), pid));
        let (began, mut answers) = (Instant::now(), HashMap::new());
        while answers.len() < asked.len() && began.elapsed() < PATIENCE {
            answers.extend(self.take_answers().into_iter().filter(|((_, round), _)| *round == self.round));
            thread::sleep(PAUSE);
        }
        let late = || Probed::not("its libtorch_cpu was not probed in time");
        pids.iter().map(|&pid| answers.remove(&(pid, self.round)).unwrap_or_else(late)).collect()
    }

    /// Removes the probes that came too late for their window.
    pub fn drop_latecomers(&mut self) {
        self.take_answers();
    }

    fn take_answers(&mut self) -> Vec<(ProcessId, Probed)> {
        let answers = self.errands.answers();
        answers.iter().for_each(|((pid, _), _)| _ = self.unanswered.remove(pid));
        answers
    }
}

impl Probed {
    fn not(reason: impl std::fmt::Display) -> Self {
        Self { note: Some(format!("PyTorch's operators are left out: {reason}")), ..Self::default() }
    }
}

impl Prober {
    fn probe(&self, pid: u32) -> io::Result<Probed> {
        // It may have ended.
        let Some(mapping) = self.proc.code_mappings(pid).unwrap_or_default().into_iter().find(is_libtorch) else {
            return Ok(Probed::default());
        };
        if !self.windows.can_probe_operators() {
            return Ok(Probed::not("they need uprobe_multi, which came with Linux 6.6"));
        }
        let file = MappedFile::find(&self.proc, pid, &mapping)?;
        let operators = self.operators_of(&file)?;
        if operators.is_empty() {
            return Ok(Probed::not("its libtorch_cpu has none that can be probed"));
        }
        let probes = Some(self.windows.probe_operators(pid, &file.path(), &operators)?);
        Ok(Probed { operators, probes, note: None })
    }

    fn operators_of(&self, file: &MappedFile) -> io::Result<Arc<[Operator]>> {
        let (key, files) = ((file.stamp, file.mount_id), || self.files.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(known) = files().get(&key) {
            return Ok(known.clone());
        }
        let found: Arc<[_]> = Elf::open(&file.open()?)?.map_or(Ok(Vec::new()), |elf| library::operators(&elf))?.into();
        let mut files = files();
        if files.len() >= REMEMBERED_FILES {
            files.clear();
        }
        files.insert(key, found.clone());
        Ok(found)
    }
}

/// By name, because searching every file of every traced process would take seconds.
fn is_libtorch(mapping: &Mapping) -> bool {
    mapping.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libtorch_cpu"))
}
