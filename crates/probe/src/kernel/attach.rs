//! Puts a library's probes in place.

use std::mem::take;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::{io, thread};

use libbpf_rs::{ErrorKind, UprobeMultiOpts};

use super::programs::Mode;
use super::types::cookie;
use super::{Programs, perf_uprobe};
use crate::library::{Entry, Library, Returns, Site};
use crate::{Options, Rank, Timing};

/// Without uprobe_multi every probe is a link, and the kernel takes tens of milliseconds to remove each. So a function
/// gets its links only while no more than this many are in use.
fn link_budget(rank: Rank) -> usize {
    match rank {
        Rank::Launch => 344,
        Rank::Common => 288,
        // One runtime, one driver and one NCCL need nearly all for their common functions.
        Rank::Rare => 0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handler {
    Entry,
    Return,
    Session,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub offset: u64,
    pub cookie: u64,
}

/// One function's probes.
struct Plan {
    entry: Probe,
    /// Whether the kernel is to replace its return address.
    has_trampoline: bool,
    suits_session: bool,
    exits: Vec<Probe>,
}

/// Why a function has no probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    NoSafeSite,
    /// By design, where each probe is a link.
    Rare,
    LinkBudget,
    AttachFailed,
}

impl Gap {
    pub const ALL: [Self; 4] = [Self::NoSafeSite, Self::Rare, Self::LinkBudget, Self::AttachFailed];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoSafeSite => "no_safe_site",
            Self::Rare => "rare",
            Self::LinkBudget => "link_budget",
            Self::AttachFailed => "attach_failed",
        }
    }
}

/// A file's probes. Dropping this detaches them, which can take seconds.
#[derive(Debug, Default)]
pub struct Attachment {
    /// In the order in which they must go: no entry handler may time a call whose return nobody sees.
    entries: Vec<OwnedFd>,
    returns: Vec<OwnedFd>,
    pub probed: usize,
    pub gaps: Vec<Gap>,
    pub error: Option<io::Error>,
}

impl Attachment {
    pub fn links(&self) -> usize {
        self.entries.len() + self.returns.len()
    }

    /// Faster than one after the other.
    pub fn detach_together(attachments: impl Iterator<Item = Self>) {
        let mut all = Self::default();
        for mut attachment in attachments {
            all.entries.append(&mut attachment.entries);
            all.returns.append(&mut attachment.returns);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        close_at_once(take(&mut self.entries));
        close_at_once(take(&mut self.returns));
    }
}

pub(super) fn site_bits(epoch: u16, entry: &Entry) -> u64 {
    u64::from(epoch) << cookie::COOKIE_EPOCH_SHIFT.0
        | u64::from(entry.frame_bytes) << cookie::COOKIE_FRAME_SHIFT.0
        | u64::from(entry.return_slot) << cookie::COOKIE_SLOT_SHIFT.0
}

/// Each waits for several of the kernel's grace periods, some of which they can share.
fn close_at_once(mut links: Vec<OwnedFd>) {
    const THREADS: usize = 16;
    let share = links.len().div_ceil(THREADS);
    thread::scope(|scope| {
        while links.len() > share {
            let part = links.split_off(links.len() - share);
            // If no thread can be had, the links are closed here.
            let _ = thread::Builder::new().name("detach".into()).spawn_scoped(scope, move || drop(part));
        }
        drop(links);
    });
}

impl Programs {
    /// `epoch` must be later than that of any attachment of the same file that is still in place.
    pub fn attach(
        &self,
        file: &Path,
        library: &Library,
        options: &Options,
        epoch: u16,
        links_in_use: usize,
        takes_over: bool,
    ) -> Attachment {
        let mut attachment = Attachment::default();
        let (mut plans, mut links) = (Vec::new(), links_in_use);
        for site in &library.sites {
            let Some(entry) = site.entry(options.allow_single_step) else {
                attachment.gaps.push(Gap::NoSafeSite);
                continue;
            };
            let plan = self.plan(site, entry, library, epoch, takes_over);
            let cost = 1 + usize::from(plan.has_trampoline) + plan.exits.len();
            if self.mode.uses_perf_events() && links + cost > link_budget(site.symbol.rank()) {
                attachment.gaps.push(if site.symbol.rank() == Rank::Rare { Gap::Rare } else { Gap::LinkBudget });
            } else {
                links += cost;
                plans.push(plan);
            }
        }

        // One by one where each takes time, so that launches are counted first.
        let group_size = if self.mode.uses_perf_events() { 1 } else { plans.len().max(1) };
        for group in plans.chunks(group_size) {
            match self.link_group(file, group) {
                Ok((entries, returns)) => {
                    attachment.entries.extend(entries);
                    attachment.returns.extend(returns);
                    attachment.probed += group.len();
                }
                Err(error) => {
                    attachment.gaps.extend(group.iter().map(|_| Gap::AttachFailed));
                    attachment.error = Some(error);
                }
            }
        }
        attachment
    }

    fn plan(&self, site: &Site, entry: &Entry, library: &Library, epoch: u16, takes_over: bool) -> Plan {
        let function = site.symbol.function();
        let (wanted, sampled) = match self.timing {
            Timing::Off => (false, false),
            Timing::Sampled if function.hot => (self.mode == Mode::Sessions, true),
            Timing::Sampled | Timing::All => (true, false),
        };
        let timed = wanted && library.may_be_timed && function.has_result() && entry.returns != Returns::Unseen;
        let flag = |flag: cookie, set: bool| if set { u64::from(flag.0) } else { 0 };
        let bits = site.symbol.index as u64
            | flag(cookie::COOKIE_TIMED, timed)
            | flag(cookie::COOKIE_SAMPLED, sampled)
            | flag(cookie::COOKIE_SHIM, library.is_shim)
            | flag(cookie::COOKIE_NARROW, site.symbol.narrow)
            | flag(cookie::COOKIE_PER_THREAD, site.symbol.per_thread)
            | site_bits(epoch, entry);
        let exit = |offset| Probe { offset: site.function_offset + offset, cookie: cookie::COOKIE_EXIT.0.into() };
        Plan {
            entry: Probe { offset: site.function_offset + entry.offset, cookie: bits },
            has_trampoline: timed && entry.returns == Returns::Trampoline,
            // A session sees only the returns of calls that it saw begin, and a slow call may outlast the links it began under.
            suits_session: self.mode == Mode::Sessions
                && entry.returns == Returns::Trampoline
                && (function.hot || !takes_over),
            exits: match &entry.returns {
                Returns::Instructions(offsets) if timed => offsets.iter().map(exit).collect(),
                _ => Vec::new(),
            },
        }
    }

    fn link_group(&self, file: &Path, plans: &[Plan]) -> io::Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
        let entries_where =
            |wanted: &dyn Fn(&Plan) -> bool| Vec::from_iter(plans.iter().filter(|it| wanted(it)).map(|it| it.entry));
        let has_session = plans.iter().any(|plan| plan.suits_session && plan.has_trampoline);
        let in_session = |plan: &Plan| has_session && plan.suits_session;
        let exits = Vec::from_iter(plans.iter().flat_map(|plan| plan.exits.iter().copied()));
        let mut returns = self.link(Handler::Entry, file, &exits)?;
        returns.extend(self.link(Handler::Return, file, &entries_where(&|it| it.has_trampoline && !in_session(it)))?);
        let mut entries = self.link(Handler::Session, file, &entries_where(&in_session))?;
        entries.extend(self.link(Handler::Entry, file, &entries_where(&|plan| !in_session(plan)))?);
        Ok((entries, returns))
    }

    pub(super) fn link(&self, handler: Handler, file: &Path, probes: &[Probe]) -> io::Result<Vec<OwnedFd>> {
        let programs = &self.skeleton.progs;
        if self.mode.uses_perf_events() || probes.is_empty() {
            let attach = |probe: &Probe| {
                let event = perf_uprobe::open(&self.sys_root, file, probe.offset, handler == Handler::Return)?;
                match (handler, self.mode) {
                    (Handler::Return, _) => perf_uprobe::set_program(event, programs.single_return.as_fd()),
                    (_, Mode::PerfEvents) => perf_uprobe::link(event, programs.single_entry.as_fd(), probe.cookie),
                    _ => {
                        let copy = perf_uprobe::load_with_cookie(&programs.entry_template, probe.cookie)?;
                        perf_uprobe::set_program(event, copy.as_fd())
                    }
                }
            };
            return probes.iter().map(attach).collect();
        }
        let program = match handler {
            Handler::Entry => &programs.multi_entry,
            Handler::Return => &programs.multi_return,
            Handler::Session => &programs.session,
        };
        let (offsets, cookies) = probes.iter().map(|probe| (probe.offset as usize, probe.cookie)).unzip();
        let (retprobe, session) = (handler == Handler::Return, handler == Handler::Session);
        let options = UprobeMultiOpts { offsets, cookies, retprobe, session, ..Default::default() };
        let link = program.attach_uprobe_multi_with_opts(-1, file, "", options).map_err(|error| {
            let denied = error.kind() == ErrorKind::PermissionDenied;
            io::Error::new(if denied { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Other }, error)
        })?;
        Ok(vec![link.as_fd().try_clone_to_owned()?])
    }
}
