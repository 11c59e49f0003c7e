//! What a running agent tells `top`, `explain` and `doctor`. Both ends must be of one version.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Snapshot, Source, Status, WorkloadKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub version: String,
    pub snapshot: Snapshot,
    /// When each source last reported, on the snapshot's monotonic clock. Rates are over the time between these.
    pub read_at: BTreeMap<Source, Duration>,
    /// `None` for one that is still starting.
    pub sources: BTreeMap<Source, Option<Status>>,
    pub members: Vec<Members>,
}

impl Observation {
    pub const VERSION: &str = env!("CARGO_PKG_VERSION");
    pub const ROUTE: &str = "/snapshot";
    /// The query that asks for [`Members::cgroup`] too.
    pub const WITH_CGROUPS: &str = "cgroups";
}

/// A workload's running GPU processes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Members {
    pub workload: WorkloadKey,
    pub pids: Vec<u32>,
    pub cgroup: CgroupStatistics,
}

/// Totals since the cgroup was made. What the kernel does not keep is missing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CgroupStatistics {
    /// Its own and those above it, from the innermost.
    pub quotas: Vec<CpuQuota>,
    pub cpu_stall: Option<Duration>,
    pub memory_stall: Option<Duration>,
    pub io_stall: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CpuQuota {
    pub cpus: f64,
    /// In which something wanted to run.
    pub periods: u64,
    pub throttled_periods: u64,
}
