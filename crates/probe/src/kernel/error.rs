//! Why capture does not work, in words that say what to change.

use std::{fs, io};

use libbpf_rs::ErrorKind;
use warpwatch_process::ProcRoot;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the kernel refuses to load BPF programs ({0}); run as root with CAP_SYS_ADMIN, \
         or from Linux 6.6 with CAP_BPF and CAP_PERFMON, and with no limit on locked memory before 5.11"
    )]
    LoadDenied(String),
    #[error(
        "the BPF programs do not load ({0}); they need Linux 5.10 or later with BTF in /sys/kernel/btf/vmlinux, \
         and --log-level debug shows the kernel's reasons"
    )]
    Load(String),
    #[error(
        "the kernel refuses to attach uprobes ({cause}); without uprobe_multi (Linux 6.6) they are perf events, \
         which need CAP_SYS_ADMIN, and kernel.perf_event_paranoid is {paranoia}"
    )]
    AttachDenied { cause: io::Error, paranoia: String },
    #[error("uprobes do not attach ({0}); the kernel needs CONFIG_UPROBE_EVENTS")]
    Attach(io::Error),
    #[error("{0} shows another PID namespace than the agent's; run it with hostPID: true or --pid=host")]
    ForeignPidNamespace(String),
    #[error("the thread that finds libraries has ended")]
    DiscoveryEnded,
    #[error("{0:#}")]
    Bpf(#[from] libbpf_rs::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(super) fn from_load(error: libbpf_rs::Error) -> Self {
        let cause = format!("{error:#}");
        // The verifier's EACCES is of the same kind as the system call's EPERM.
        let denied = error.kind() == ErrorKind::PermissionDenied && !cause.contains("os error 13");
        if denied { Self::LoadDenied(cause) } else { Self::Load(cause) }
    }

    pub(super) fn from_attach(cause: io::Error, proc: &ProcRoot) -> Self {
        if cause.kind() != io::ErrorKind::PermissionDenied {
            return Self::Attach(cause);
        }
        let paranoia = fs::read_to_string(proc.path().join("sys/kernel/perf_event_paranoid"));
        Self::AttachDenied { cause, paranoia: paranoia.map_or("unknown".into(), |text| text.trim().into()) }
    }
}
