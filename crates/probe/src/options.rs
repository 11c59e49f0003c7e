//! What the user chooses about capture.

use std::path::PathBuf;
use std::time::Duration;

use warpwatch_process::ProcRoot;

use crate::{Function, Layer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Hot calls now and then where the kernel has uprobe sessions, else never. All others always.
    Sampled,
    All,
    /// No return probe at all.
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Both,
    Driver,
    Runtime,
}

/// Which of the known functions are looked for.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    pub api: Api,
    pub kernel_names: bool,
}

impl Selection {
    pub(crate) fn includes(self, function: &Function) -> bool {
        let other_layer =
            matches!((self.api, function.layer()), (Api::Driver, Layer::Runtime) | (Api::Runtime, Layer::Driver));
        !other_layer && (self.kernel_names || !function.only_names_kernels())
    }
}

/// A kernel feature that has a fallback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    UprobeSessions,
    UprobeMulti,
    AttachCookies,
    MmapEvents,
    FindVma,
}

impl Feature {
    pub const ALL: [Self; 5] =
        [Self::UprobeSessions, Self::UprobeMulti, Self::AttachCookies, Self::MmapEvents, Self::FindVma];

    pub fn name(self) -> &'static str {
        match self {
            Self::UprobeSessions => "uprobe_sessions",
            Self::UprobeMulti => "uprobe_multi",
            Self::AttachCookies => "attach_cookies",
            Self::MmapEvents => "mmap_events",
            Self::FindVma => "find_vma",
        }
    }
}

/// When a traced process's calls are recorded one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracing {
    pub window: Duration,
    /// From the start of one window to that of the next. With `None`, each process gets just one.
    pub period: Option<Duration>,
    /// In one window of one process.
    pub most_spans: u32,
    /// In the windows of all processes together, which share it equally.
    pub most_spans_at_once: u32,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub proc: ProcRoot,
    pub sys_root: PathBuf,
    pub timing: Timing,
    pub selection: Selection,
    pub allow_single_step: bool,
    /// How long a file keeps its probes after its last user has gone.
    pub linger: Duration,
    pub disabled: Vec<Feature>,
    /// `None` where no process is ever traced.
    pub tracing: Option<Tracing>,
}

impl Options {
    pub(crate) fn allows(&self, feature: Feature) -> bool {
        !self.disabled.contains(&feature)
    }
}
