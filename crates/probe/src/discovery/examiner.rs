//! Finds out whether mapped files hold CUDA functions, remembering those that do not.

use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::thread;

use tracing::warn;

use super::User;
use crate::Api;
use crate::library::{Elf, Library, MappedFile, Stamp};

/// Searching more than this could make another process's library wait past its 250 ms.
const QUICK_SEARCH_BYTES: u64 = 4 << 20;
const BACKLOG: usize = 256;
const REMEMBERED_FILES: usize = 16_384;

pub struct Candidate {
    pub file: MappedFile,
    pub user: User,
}

#[derive(Clone)]
struct Search {
    api: Api,
    without_cuda: Arc<Mutex<HashSet<Stamp>>>,
}

pub struct Examiner {
    search: Search,
    backlog: SyncSender<Candidate>,
    found: Receiver<(Candidate, Library)>,
}

impl Examiner {
    pub fn start(api: Api) -> io::Result<Self> {
        let search = Search { api, without_cuda: Arc::default() };
        let (backlog, waiting) = mpsc::sync_channel::<Candidate>(BACKLOG);
        let (report, found) = mpsc::channel();
        let background = search.clone();
        thread::Builder::new().name("large-files".into()).spawn(move || {
            for candidate in waiting {
                if let Some(library) = background.examine(&candidate) {
                    let _ = report.send((candidate, library));
                }
            }
        })?;
        Ok(Self { search, backlog, found })
    }

    pub fn is_ruled_out(&self, stamp: &Stamp) -> bool {
        self.search.is_ruled_out(stamp)
    }

    /// A large file is searched in the background, and comes back through [`Self::take_found`].
    pub fn examine(&self, candidate: Candidate) -> Option<(Candidate, Library)> {
        let cost = candidate.file.open().and_then(|file| Ok(Elf::open(&file)?.map_or(0, |elf| elf.search_cost())));
        let candidate = match cost {
            Ok(cost) if cost > QUICK_SEARCH_BYTES => match self.backlog.try_send(candidate) {
                Ok(()) => return None,
                Err(TrySendError::Full(candidate) | TrySendError::Disconnected(candidate)) => candidate,
            },
            _ => candidate,
        };
        self.search.examine(&candidate).map(|library| (candidate, library))
    }

    pub fn take_found(&self) -> Vec<(Candidate, Library)> {
        self.found.try_iter().collect()
    }
}

impl Search {
    fn is_ruled_out(&self, stamp: &Stamp) -> bool {
        self.without_cuda.lock().is_ok_and(|stamps| stamps.contains(stamp))
    }

    fn examine(&self, Candidate { file, user }: &Candidate) -> Option<Library> {
        if self.is_ruled_out(&file.stamp) {
            return None;
        }
        let path = &user.mapping.path;
        let outcome = (file.open())
            .and_then(|file| Elf::open(&file)?.map_or(Ok(None), |elf| Library::examine(&elf, path, self.api)));
        match outcome {
            Ok(Some(library)) => return Some(library),
            Ok(None) => {}
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => warn!("{path:?} is not searched: {error}"),
            // Perhaps it can be read the next time.
            Err(error) => {
                super::report_unreadable(user.pid, &user.mapping, &error);
                return None;
            }
        }
        let mut stamps = self.without_cuda.lock().ok()?;
        if stamps.len() >= REMEMBERED_FILES {
            stamps.clear();
        }
        stamps.insert(file.stamp);
        None
    }
}
