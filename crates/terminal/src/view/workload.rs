//! One workload over a window.

use std::collections::BTreeMap;
use std::time::Duration;

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Attributes, CgroupStatistics, Group, Observation, Resource, Source, WorkloadKey, keys};

use super::calls::{Calls, launches_that_ran};
use super::mean;
use crate::window::Window;

#[derive(Clone, Debug)]
pub struct Workload {
    pub key: WorkloadKey,
    pub name: String,
    pub labels: Attributes,
    pub processes: Vec<Process>,
    /// By UUID, those that it holds, has memory on or made a call to.
    pub devices: BTreeMap<String, Use>,
    pub memory: Option<f64>,
    /// `None` while capture is off or down.
    pub calls: Option<Calls>,
    pub is_uncovered: bool,
    pub pressure: Pressure,
}

#[derive(Clone, Debug, Default)]
pub struct Use {
    pub busy: Option<f64>,
    pub launches: f64,
    pub has_calls: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: u32,
    pub executable: Option<String>,
    pub owner: Option<String>,
    pub devices: Vec<String>,
    pub busy: Option<f64>,
    pub memory: Option<f64>,
}

/// Shares of the time.
#[derive(Clone, Debug, Default)]
pub struct Pressure {
    /// The limit in CPUs that held it back most, and in which share of its periods.
    pub quota: Option<(f64, f64)>,
    pub cpu: Option<f64>,
    pub memory: Option<f64>,
    pub io: Option<f64>,
}

impl Workload {
    pub(super) fn of(resource: &Resource, window: &Window, earlier: &Observation, later: &Observation) -> Option<Self> {
        let (key, all) = (resource.workload.clone()?, resource.select());
        let [before, members] = [earlier, later].map(|it| it.members.iter().find(|members| members.workload == key));
        let seconds = window.seconds(Source::Cuda);
        let is_present = |metric: Metric| matches!(metric, Allocation | WorkloadMemory | WorkloadUtilization);
        // Importing PyTorch loads NCCL, GPU or not.
        let is_call = |metric: Metric| metric.definition().group == Group::Calls && metric != NcclLibrary;
        let in_use = all.filter(|it| is_present(it.metric) || is_call(it.metric) && it.value.magnitude() > 0.0);
        if members.is_none() && in_use.first().is_none() {
            return None;
        }
        let devices = in_use.by(keys::HW_ID).into_iter().map(|(uuid, own)| {
            let launches = launches_that_ran(&own).sum().zip(seconds).map_or(0.0, |(count, seconds)| count / seconds);
            let has_calls = own.iter().any(|series| matches!(series.metric, Metric::Calls | PendingAge));
            (uuid.to_string(), Use { busy: own.of(WorkloadUtilization).sum(), launches, has_calls })
        });
        let processes = members.iter().flat_map(|members| &members.pids).map(|&pid| {
            let own = all.filter(|series| series.attributes.integer(keys::PROCESS_PID) == Some(pid.into()));
            let text = |key| own.iter().find_map(|series| series.attributes.text(key)).map(String::from);
            Process {
                pid,
                executable: text(keys::EXECUTABLE_NAME)
                    .or(resource.labels.text(keys::EXECUTABLE_NAME).map(String::from)),
                owner: text(keys::PROCESS_OWNER),
                devices: own.by(keys::HW_ID).into_keys().map(ToString::to_string).collect(),
                busy: mean(own.of(ProcessUtilization).iter().map(|series| series.value.magnitude())),
                memory: own.of(ProcessMemory).sum(),
            }
        });
        let time = later.snapshot.taken.since(earlier.snapshot.taken);
        Some(Self {
            name: name_of(&resource.labels),
            labels: resource.labels.clone(),
            processes: processes.collect(),
            devices: devices.collect(),
            memory: all.of(WorkloadMemory).sum().or(all.of(LiveBytes).sum()),
            calls: seconds.map(|seconds| Calls::of(&all, seconds)),
            is_uncovered: all.of(UncoveredProcesses).sum() > Some(0.0),
            pressure: before
                .zip(members)
                .map(|(a, b)| Pressure::between(&a.cgroup, &b.cgroup, time))
                .unwrap_or_default(),
            key,
        })
    }

    /// Its own part, as the mean of its GPUs.
    pub fn busy(&self) -> Option<f64> {
        mean(self.devices.values().filter_map(|device| device.busy))
    }
}

impl Use {
    pub fn is_at_work(&self) -> bool {
        self.has_calls || self.busy > Some(0.0)
    }
}

/// `namespace/pod/container`, or else what its cgroup tells.
pub fn name_of(labels: &Attributes) -> String {
    let in_cluster = [keys::NAMESPACE_NAME, keys::POD_NAME, keys::CONTAINER_NAME].map(|key| labels.text(key));
    match in_cluster {
        [_, Some(_), _] => Vec::from_iter(in_cluster.into_iter().flatten()).join("/"),
        _ => labels.text(keys::SERVICE_NAME).unwrap_or("unknown").into(),
    }
}

impl Pressure {
    fn between(earlier: &CgroupStatistics, later: &CgroupStatistics, time: Duration) -> Self {
        let share = |stall: fn(&CgroupStatistics) -> Option<Duration>| {
            let stalled = stall(later)?.checked_sub(stall(earlier)?).filter(|_| !time.is_zero())?;
            Some(stalled.div_duration_f64(time).min(1.0))
        };
        let quotas = earlier.quotas.iter().zip(&later.quotas).filter_map(|(before, now)| {
            let periods = now.periods.checked_sub(before.periods).filter(|&periods| periods > 0)?;
            Some((now.cpus, now.throttled_periods.checked_sub(before.throttled_periods)? as f64 / periods as f64))
        });
        Self {
            quota: quotas.max_by(|a, b| a.1.total_cmp(&b.1)),
            cpu: share(|it| it.cpu_stall),
            memory: share(|it| it.memory_stall),
            io: share(|it| it.io_stall),
        }
    }
}
