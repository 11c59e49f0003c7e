//! The files that hold CUDA functions: who uses each, and when its probes come, move and go.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::inotify;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tracing::{debug, info, warn};
use warpwatch_model::{Attributes, Metric, ProcessSamples, Sample, keys};

use super::User;
use super::examiner::Finding;
use crate::kernel::{Attachment, FileId, FileIdentifier, Gap, Programs};
use crate::library::{Library, MappedFile};
use crate::{Feature, Options};

/// How long replaced links stay, so that the calls which they are timing can return.
const HANDOVER: Duration = Duration::from_secs(1);
const MOVE_RETRY: Duration = Duration::from_secs(60);
/// Whether a user's pid has been reused takes far longer to find out than whether it exists.
const ROUNDS_BETWEEN_CHECKS: u32 = 30;
const MOST_FILES: usize = 1024;
const LONGEST_PATH: usize = 512;

struct KnownFile {
    /// Like the links, this pins the mount that it was found through.
    file: MappedFile,
    library: Arc<Library>,
    attachment: Attachment,
    /// Other files' links when this one's were chosen, so that a move chooses the same.
    links_before: usize,
    /// After a failure, not before this.
    next_move: Instant,
    users: HashMap<u32, User>,
    last_used: Instant,
    watch: Option<i32>,
}

pub struct Files {
    programs: Programs,
    options: Options,
    identifier: FileIdentifier,
    known: HashMap<FileId, KnownFile>,
    epoch: u16,
    round: u32,
    writes: OwnedFd,
    detacher: Sender<(Instant, Attachment)>,
}

impl Files {
    pub fn new(programs: Programs, options: Options) -> io::Result<Self> {
        let (detacher, doomed) = mpsc::channel::<(Instant, Attachment)>();
        thread::Builder::new().name("detach".into()).spawn(move || {
            for (due, attachment) in doomed {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                drop(attachment);
            }
        })?;
        let identifier = FileIdentifier::new(options.allows(Feature::FindVma));
        let writes = inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK)?;
        Ok(Self { programs, options, identifier, known: HashMap::new(), epoch: 0, round: 0, writes, detacher })
    }

    pub fn detach(self) {
        Attachment::detach_together(self.known.into_values().map(|known| known.attachment));
    }

    /// Probes the file unless it is known already, and records its user.
    pub fn add(&mut self, Finding { file, user, library }: Finding) {
        let (path, now) = (&user.mapping.path, Instant::now());
        let id = match self.identify(&file) {
            Ok(id) => id,
            Err(error) => return warn!("{path:?} is not probed: {error}"),
        };
        if let Some(known) = self.known.get_mut(&id) {
            known.users.insert(user.pid, user);
            known.last_used = now;
            return;
        }
        if self.known.len() >= MOST_FILES {
            return warn!("{path:?} is not probed: {MOST_FILES} files already are");
        }
        let watch = self.watch(&file);
        // It may have been rewritten since it was examined, and its offsets would then be wrong.
        if was_rewritten(&file) {
            return self.unwatch(watch);
        }
        let links_before = self.known.values().map(|known| known.attachment.links()).sum();
        let attachment = self.attach(&file, &library, links_before, false);
        log_attachment(&user, &library, &attachment);
        let users = HashMap::from([(user.pid, user)]);
        self.known.insert(
            id,
            KnownFile { file, library, attachment, links_before, next_move: now, users, last_used: now, watch },
        );
    }

    /// Readable when a known file has been written to.
    pub fn writes(&self) -> BorrowedFd<'_> {
        self.writes.as_fd()
    }

    /// Drops the probes of files that were overwritten in place, where they would land in the middle of other code.
    /// Returns whether there were any. `thorough` looks even if no write was heard, as on a network file system.
    pub fn drop_rewritten(&mut self, thorough: bool) -> bool {
        let mut heard = false;
        while rustix::io::read(&self.writes, &mut [0; 4096]).is_ok_and(|length| length > 0) {
            heard = true;
        }
        if !heard && !thorough {
            return false;
        }
        let rewritten: Vec<_> = self.known.extract_if(|_, known| was_rewritten(&known.file)).collect();
        let any = !rewritten.is_empty();
        for (_, known) in rewritten {
            info!("a probed file was overwritten, so its probes are removed");
            self.unwatch(known.watch);
        }
        any
    }

    /// Forgets users that have ended, moves links off the mounts of containers that have gone, and retries failed ones.
    pub fn follow_users(&mut self) {
        let mut stranded = Vec::new();
        self.round = self.round.wrapping_add(1);
        let goes_on = |pid: u32, user: &User| {
            let exists = Pid::from_raw(pid as i32).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH));
            let trusts_pid = !pid.wrapping_add(self.round).is_multiple_of(ROUNDS_BETWEEN_CHECKS);
            (exists && trusts_pid) || self.options.proc.start_time(pid) == Some(user.start_time)
        };
        for (id, known) in &mut self.known {
            known.users.retain(|&pid, user| goes_on(pid, user));
            if !known.users.is_empty() {
                known.last_used = Instant::now();
                let mount_in_use = known.users.values().any(|user| user.mount_id == known.file.mount_id);
                stranded.extend(
                    ((!mount_in_use || known.attachment.error.is_some()) && known.next_move <= Instant::now())
                        .then_some(*id),
                );
            }
        }
        stranded.into_iter().for_each(|id| self.move_to_a_live_user(id));
    }

    pub fn any_expired(&self, linger: Duration) -> bool {
        self.known.values().any(|known| known.has_expired(Instant::now(), linger))
    }

    /// Drops the files that had already expired at `moment`.
    pub fn drop_expired(&mut self, moment: Instant, linger: Duration) {
        for (_, known) in self.known.extract_if(|_, known| known.has_expired(moment, linger)).collect::<Vec<_>>() {
            debug!("removing {} probes from a file that is no longer used", known.attachment.probed);
            self.unwatch(known.watch);
            let _ = self.detacher.send((Instant::now(), known.attachment));
        }
    }

    /// The users of files that carry probes, and those of CUDA libraries that carry none.
    pub fn users(&self) -> (BTreeSet<u32>, BTreeSet<u32>) {
        let users = |keep: fn(&KnownFile) -> bool| {
            self.known.values().filter(|known| keep(known)).flat_map(|known| known.users.keys().copied()).collect()
        };
        (
            users(|known| known.attachment.probed > 0),
            users(|known| known.attachment.probed == 0 && known.library.may_be_timed),
        )
    }

    pub fn samples(&self) -> Vec<Sample> {
        let probed = self.known.values().filter(|known| known.attachment.probed > 0).count();
        // A shim's calls are counted where they arrive, so its gaps lose nothing.
        let gaps =
            || self.known.values().filter(|known| known.library.may_be_timed).flat_map(|known| &known.attachment.gaps);
        let unprobed = Gap::ALL.map(|gap| {
            let count = gaps().filter(|&&found| found == gap).count();
            Sample::new(Metric::UnprobedFunctions, Attributes::of(keys::REASON, gap.name()), count)
        });
        [Sample::plain(Metric::ProbedFiles, probed)].into_iter().chain(unprobed).collect()
    }

    pub fn nccl_users(&self) -> Vec<ProcessSamples> {
        let describe = |user: &User, version: &Option<String>| {
            let path: String = user.mapping.path.to_string_lossy().chars().take(LONGEST_PATH).collect();
            let attributes = (Attributes::of(keys::PROCESS_PID, user.pid).with(keys::NCCL_PATH, path))
                .with_optional(keys::EXECUTABLE_NAME, user.process.executable.as_deref())
                .with_optional(keys::NCCL_VERSION, version.as_deref());
            ProcessSamples {
                process: user.process.clone(),
                samples: vec![Sample::new(Metric::NcclLibrary, attributes, 1u64)],
            }
        };
        let files = self.known.values().filter_map(|known| Some((&known.users, known.library.nccl.as_ref()?)));
        files.flat_map(|(users, version)| users.values().map(|user| describe(user, version))).collect()
    }

    pub fn features(&self) -> impl Iterator<Item = (&'static str, bool)> {
        self.programs.features().into_iter().chain([(Feature::FindVma.name(), self.identifier.uses_find_vma())])
    }

    fn move_to_a_live_user(&mut self, id: FileId) {
        let Some(mut known) = self.known.remove(&id) else { return };
        let found = (known.users.values())
            .filter_map(|user| MappedFile::find(&self.options.proc, user.pid, &user.mapping).ok())
            .find(|file| self.identify(file).is_ok_and(|found| found == id));
        known.next_move = Instant::now() + MOVE_RETRY;
        if let Some(file) = found {
            let mut spare = self.attach(&file, &known.library, known.links_before, true);
            if spare.probed >= known.attachment.probed {
                debug!("moved {} probes to the mount of a running process", spare.probed);
                self.unwatch(known.watch);
                (known.watch, known.file) = (self.watch(&file), file);
                if spare.error.is_none() {
                    known.next_move = Instant::now();
                }
                std::mem::swap(&mut known.attachment, &mut spare);
            }
            let _ = self.detacher.send((Instant::now() + HANDOVER, spare));
        }
        self.known.insert(id, known);
    }

    fn attach(&mut self, file: &MappedFile, library: &Library, links_in_use: usize, takes_over: bool) -> Attachment {
        self.epoch = self.epoch.wrapping_add(1);
        self.programs.attach(&file.path(), library, &self.options, self.epoch, links_in_use, takes_over)
    }

    fn identify(&self, file: &MappedFile) -> io::Result<FileId> {
        self.identifier.identify(&file.open()?)
    }

    fn watch(&self, file: &MappedFile) -> Option<i32> {
        inotify::add_watch(&self.writes, file.path(), inotify::WatchFlags::MODIFY).ok()
    }

    fn unwatch(&self, watch: Option<i32>) {
        if let Some(watch) = watch {
            let _ = inotify::remove_watch(&self.writes, watch);
        }
    }
}

impl KnownFile {
    fn has_expired(&self, moment: Instant, linger: Duration) -> bool {
        self.users.is_empty() && self.last_used + linger <= moment
    }
}

fn was_rewritten(file: &MappedFile) -> bool {
    file.current_stamp().is_ok_and(|stamp| !stamp.has_same_contents(&file.stamp))
}

fn log_attachment(user: &User, library: &Library, attachment: &Attachment) {
    let (path, pid, probed, found) = (&user.mapping.path, user.pid, attachment.probed, library.sites.len());
    if attachment.gaps.iter().all(|gap| *gap == Gap::Rare) || !library.may_be_timed {
        return info!("probing {probed} functions in {path:?}, first seen in process {pid}");
    }
    let gaps = Gap::ALL.into_iter().filter(|gap| attachment.gaps.contains(gap)).map(|gap| gap.name().to_owned());
    let causes = Vec::from_iter(gaps.chain(attachment.error.as_ref().map(ToString::to_string))).join(", ");
    warn!("probing only {probed} of {found} functions in {path:?} ({causes}); see `warpwatch inspect {pid}`");
}
