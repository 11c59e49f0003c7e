//! Loads the capture programs in the best form that the kernel takes. That is found by trying, not by version.

use std::path::PathBuf;

use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{Link, MapHandle, PrintLevel};
use tracing::{debug, info, warn};
use warpwatch_process::{HOST_PID_NAMESPACE, ProcRoot};

use super::attach::Handler;
use super::canary::Canary;
use super::skeletons::capture::{CaptureSkel, CaptureSkelBuilder};
use super::{Error, Tables, skeletons};
use crate::library::Architecture;
use crate::{FUNCTIONS, Feature, Options, Timing};

/// Only there do sessions suit most functions, and can a return's trampoline make a system call that seccomp refuses.
const IS_X86: bool = matches!(Architecture::NATIVE, Architecture::X86_64);
/// For some 4,000 names between two looks.
const KERNEL_RING_BYTES: u32 = 4 << 20;
/// For some 10,000 calls between two looks.
const SPAN_RING_BYTES: u32 = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    /// Linux 6.13: as `Multi`, and the entry handler decides for each call whether its return traps.
    Sessions,
    /// Linux 6.6: one link for all of a file's sites.
    Multi,
    /// Linux 5.15: one perf event for each site.
    PerfEvents,
    /// One perf event and one copy of the program for each site.
    PerfEventsWithoutCookies,
}

impl Mode {
    pub fn uses_perf_events(self) -> bool {
        matches!(self, Self::PerfEvents | Self::PerfEventsWithoutCookies)
    }
}

pub struct Programs {
    pub(super) skeleton: CaptureSkel<'static>,
    pub(super) mode: Mode,
    pub(super) sys_root: PathBuf,
    /// What the user asked for, or `Off` where return probes are not safe.
    pub(super) timing: Timing,
    pub pid_namespace: u32,
    _task_hooks: [Link; 2],
}

impl Programs {
    pub fn load(options: &Options) -> Result<Self, Error> {
        libbpf_rs::set_print(Some((PrintLevel::Info, |_, message| debug!("{}", message.trim_end()))));
        let pid_namespace = pid_namespace(&options.proc)?;
        let canary = Canary::locate()?;

        let cookies = options.allows(Feature::AttachCookies);
        let multi = cookies && options.allows(Feature::UprobeMulti);
        let sessions = multi && IS_X86 && options.allows(Feature::UprobeSessions);
        let optional = [(Mode::Sessions, sessions), (Mode::Multi, multi), (Mode::PerfEvents, cookies)];
        let attempt = |mode| Self::load_as(mode, options, pid_namespace, &canary);
        let preferred = (optional.into_iter().filter(|&(_, allowed)| allowed))
            .find_map(|(mode, _)| attempt(mode).inspect_err(|error| debug!("no {mode:?} here: {error}")).ok());
        let mut programs = preferred.map_or_else(|| attempt(Mode::PerfEventsWithoutCookies), Ok)?;

        if IS_X86
            && programs.timing != Timing::Off
            && let Err(reason) = programs.check_return_probes(&canary)
        {
            warn!("return probes are off, so there are no durations, errors or allocations: {reason}");
            programs.timing = Timing::Off;
        }
        info!("probing with {:?}, timing {:?}", programs.mode, programs.timing);
        Ok(programs)
    }

    fn load_as(mode: Mode, options: &Options, pid_namespace: u32, canary: &Canary) -> Result<Self, Error> {
        let mut open = CaptureSkelBuilder::default().open(skeletons::storage())?;
        let constants = open.maps.rodata_data.as_mut().expect("the programs have constants");
        constants.agent_pid_namespace = pid_namespace;
        for (slot, function) in constants.functions.iter_mut().zip(FUNCTIONS.iter()) {
            *slot = function.for_kernel();
        }
        constants.names_kernels = options.selection.kernel_names;
        if options.selection.kernel_names {
            open.maps.kernel_ring.set_max_entries(KERNEL_RING_BYTES)?;
        }
        if options.tracing.is_some() {
            open.maps.span_ring.set_max_entries(SPAN_RING_BYTES)?;
        } else {
            open.maps.scopes.set_max_entries(1)?;
        }
        // Before Linux 6.1, allocating in a probe is unsafe. Later, a table need take only the memory that it uses.
        if !mode.uses_perf_events() {
            for table in [&mut open.maps.threads, &mut open.maps.cells, &mut open.maps.objects, &mut open.maps.scopes] {
                table.set_map_flags(libbpf_rs::libbpf_sys::BPF_F_NO_PREALLOC)?;
            }
        }
        open.progs.session.set_autoload(mode == Mode::Sessions);
        open.progs.multi_entry.set_autoload(!mode.uses_perf_events());
        open.progs.multi_return.set_autoload(!mode.uses_perf_events());
        open.progs.operator_entry.set_autoload(!mode.uses_perf_events());
        open.progs.single_entry.set_autoload(mode == Mode::PerfEvents);
        open.progs.entry_template.set_autoload(mode == Mode::PerfEventsWithoutCookies);
        open.progs.single_return.set_autoload(mode.uses_perf_events());
        let skeleton = open.load().map_err(Error::from_load)?;

        let _task_hooks = [skeleton.progs.task_exit.attach()?, skeleton.progs.task_exec.attach()?];
        let (sys_root, timing) = (options.sys_root.clone(), options.timing);
        let programs = Self { skeleton, mode, sys_root, timing, pid_namespace, _task_hooks };
        // Older kernels load programs that they cannot attach.
        let handler = if mode == Mode::Sessions { Handler::Session } else { Handler::Entry };
        programs
            .link(handler, canary.file(), &[canary.probe()])
            .map_err(|error| Error::from_attach(error, &options.proc))?;
        Ok(programs)
    }

    fn check_return_probes(&self, canary: &Canary) -> Result<(), String> {
        let link = self.link(Handler::Return, canary.file(), &[canary.probe()]);
        let _link = link.map_err(|error| format!("a trial one did not attach: {error}"))?;
        canary.call_under_seccomp()
    }

    pub fn tables(&self) -> Result<Tables, Error> {
        let maps = &self.skeleton.maps;
        Ok(Tables {
            processes: MapHandle::try_from(&maps.processes)?,
            cells: MapHandle::try_from(&maps.cells)?,
            threads: MapHandle::try_from(&maps.threads)?,
            objects: MapHandle::try_from(&maps.objects)?,
            kernel_ring: MapHandle::try_from(&maps.kernel_ring)?,
            losses: MapHandle::try_from(&maps.losses)?,
            muted: MapHandle::try_from(&maps.muted)?,
            versions: MapHandle::try_from(&maps.versions)?,
            announcements: MapHandle::try_from(&maps.announcements)?,
        })
    }

    /// The name of each way of probing, and whether it is in use.
    pub fn features(&self) -> [(&'static str, bool); 4] {
        [
            (Feature::UprobeSessions.name(), self.mode == Mode::Sessions),
            (Feature::UprobeMulti.name(), !self.mode.uses_perf_events()),
            (Feature::AttachCookies.name(), self.mode != Mode::PerfEventsWithoutCookies),
            ("return_probes", self.timing != Timing::Off),
        ]
    }
}

/// The kernel reports pids in the agent's own namespace, so they must mean the same under the proc root.
fn pid_namespace(proc: &ProcRoot) -> Result<u32, Error> {
    let own = ProcRoot::default().pid_namespace().unwrap_or(HOST_PID_NAMESPACE);
    if proc.pid_namespace().is_some_and(|shown| shown != own) {
        return Err(Error::ForeignPidNamespace(proc.path().display().to_string()));
    }
    if own != HOST_PID_NAMESPACE {
        warn!(
            "the agent is not in the host's PID namespace and counts only the processes in its own; \
             unless the node itself is a container, run it with hostPID: true or --pid=host"
        );
    }
    Ok(own as u32)
}

#[cfg(test)]
mod tests {
    use libbpf_rs::libbpf_sys::{BPF_ATOMIC, BPF_STX};

    use super::*;

    #[test]
    fn the_compiler_used_no_atomic_instruction_that_linux_5_10_refuses() {
        let open = CaptureSkelBuilder::default().open(skeletons::storage()).unwrap();
        let instructions = open.open_object().progs().flat_map(|program| program.insns());
        let atomics: Vec<_> = instructions.filter(|it| u32::from(it.code) & 0xe7 == BPF_STX | BPF_ATOMIC).collect();
        assert!(!atomics.is_empty() && atomics.iter().all(|atomic| atomic.imm == 0));
    }
}
