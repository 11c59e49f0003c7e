//! Puts a library's probes in place.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use libbpf_rs::{ErrorKind, UprobeMultiOpts};

use super::programs::Mode;
use super::types::cookie;
use super::{Programs, perf_uprobe};
use crate::library::{Library, Site};
use crate::{Options, Timing};

/// Without uprobe_multi every probe is a link, and the kernel takes tens of milliseconds to remove each.
const PERF_LINK_BUDGET: usize = 512;
const PERF_LINKS_KEPT_FOR_LAUNCHES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Handler {
    Entry,
    Return,
    Session,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Probe {
    pub offset: u64,
    pub cookie: u32,
}

/// Why a function has no probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    NoSafeSite,
    LinkBudget,
    AttachFailed,
}

impl Gap {
    pub const ALL: [Self; 3] = [Self::NoSafeSite, Self::LinkBudget, Self::AttachFailed];

    pub fn name(self) -> &'static str {
        match self {
            Self::NoSafeSite => "no_safe_site",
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
    ) -> Attachment {
        let mut attachment = Attachment::default();
        let mut probes = Vec::new();
        let mut links = links_in_use;
        for site in &library.sites {
            let Some(offset) = site.probe_offset(options) else {
                attachment.gaps.push(Gap::NoSafeSite);
                continue;
            };
            let probe = Probe { offset, cookie: self.cookie(site, library, epoch) };
            let cost = 1 + usize::from(is_timed(&probe));
            let reserve = if site.symbol.is_launch() { 0 } else { PERF_LINKS_KEPT_FOR_LAUNCHES };
            if self.mode.uses_perf_events() && links + cost + reserve > PERF_LINK_BUDGET {
                attachment.gaps.push(Gap::LinkBudget);
            } else {
                links += cost;
                probes.push(probe);
            }
        }

        // One by one where each takes time, so that launches are counted first.
        let group_size = if self.mode.uses_perf_events() { 1 } else { probes.len().max(1) };
        for group in probes.chunks(group_size) {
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

    fn cookie(&self, site: &Site, library: &Library, epoch: u16) -> u32 {
        let hot = site.symbol.function().hot;
        let (timed, sampled) = match self.timing {
            Timing::Off => (false, false),
            Timing::Sampled if hot => (self.mode == Mode::Sessions, true),
            Timing::Sampled | Timing::All => (true, false),
        };
        let flag = |flag: cookie, set: bool| if set { flag.0 } else { 0 };
        site.symbol.index as u32
            | flag(cookie::COOKIE_TIMED, timed && library.may_be_timed)
            | flag(cookie::COOKIE_SAMPLED, sampled)
            | flag(cookie::COOKIE_SHIM, library.is_shim)
            | flag(cookie::COOKIE_NARROW, site.symbol.narrow)
            | u32::from(epoch) << cookie::COOKIE_EPOCH_SHIFT.0
    }

    fn link_group(&self, file: &Path, probes: &[Probe]) -> io::Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
        if self.mode == Mode::Sessions && probes.iter().any(is_timed) {
            return Ok((self.link(Handler::Session, file, probes)?, Vec::new()));
        }
        let timed: Vec<_> = probes.iter().copied().filter(is_timed).collect();
        let returns = self.link(Handler::Return, file, &timed)?;
        Ok((self.link(Handler::Entry, file, probes)?, returns))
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
        let (offsets, cookies) = probes.iter().map(|probe| (probe.offset as usize, u64::from(probe.cookie))).unzip();
        let (retprobe, session) = (handler == Handler::Return, handler == Handler::Session);
        let options = UprobeMultiOpts { offsets, cookies, retprobe, session, ..Default::default() };
        let link = program.attach_uprobe_multi_with_opts(-1, file, "", options).map_err(|error| {
            let denied = error.kind() == ErrorKind::PermissionDenied;
            io::Error::new(if denied { io::ErrorKind::PermissionDenied } else { io::ErrorKind::Other }, error)
        })?;
        Ok(vec![link.as_fd().try_clone_to_owned()?])
    }
}

fn is_timed(probe: &Probe) -> bool {
    probe.cookie & cookie::COOKIE_TIMED.0 != 0
}
