//! What sources report. They know processes and devices, never pods.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Device, DeviceEvent, Metric, Source, Usage, Value, keys};

/// An increment or a present value, as the metric's [`Kind`](crate::Kind) says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub metric: Metric,
    pub attributes: Attributes,
    pub value: Value,
}

impl Sample {
    pub fn new(metric: Metric, attributes: Attributes, value: impl Into<Value>) -> Self {
        Self { metric, attributes, value: value.into() }
    }

    pub fn plain(metric: Metric, value: impl Into<Value>) -> Self {
        Self::new(metric, Attributes::new(), value)
    }
}

/// A process as it was when a source first saw it, which is all that is needed after it has gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub executable: Option<String>,
    /// Its path in each cgroup hierarchy.
    pub cgroups: Vec<String>,
}

/// Even with no samples, this says that the process is still there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessSamples {
    pub process: Arc<Process>,
    pub samples: Vec<Sample>,
}

/// Whether a process's calls are to be recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    Excluded,
    /// Its pod is not known yet.
    Undecided,
}

/// One round of a source: the increments since its last report, and all of its present values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub source: Source,
    pub node: Vec<Sample>,
    pub processes: Vec<ProcessSamples>,
    pub devices: Vec<Device>,
    pub usage: Vec<Usage>,
    pub events: Vec<DeviceEvent>,
}

impl Report {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            node: Vec::new(),
            processes: Vec::new(),
            devices: Vec::new(),
            usage: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Of capture's report: the processes that have made a call, and not merely loaded a library.
    pub fn callers(&self) -> impl Iterator<Item = &Arc<Process>> {
        let is_remark = |it: &Sample| matches!(it.metric, Metric::NcclLibrary | Metric::UncoveredProcesses);
        self.processes.iter().filter(move |it| !it.samples.first().is_some_and(is_remark)).map(|it| &it.process)
    }
}

/// A reason under which `warpwatch.dropped` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    ProcessTable,
    CounterTable,
    AllocationTable,
    HandleTable,
    UnreadableArguments,
    UnidentifiedProcess,
    SeriesLimit,
    WorkloadLimit,
    EventLimit,
    SpanLimit,
    SpanQueue,
}

impl Loss {
    pub const ALL: &[Self] = &[
        Self::ProcessTable,
        Self::CounterTable,
        Self::AllocationTable,
        Self::HandleTable,
        Self::UnreadableArguments,
        Self::UnidentifiedProcess,
        Self::SeriesLimit,
        Self::WorkloadLimit,
        Self::EventLimit,
        Self::SpanLimit,
        Self::SpanQueue,
    ];

    /// The value of `reason`, and what one count stands for.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::ProcessTable => ("process_table_full", "A call, because its thread or process could not be tracked."),
            Self::CounterTable => ("counter_table_full", "One update of a count, a size or a duration."),
            Self::AllocationTable => (
                "allocation_table_full",
                "An allocation's address. Its bytes count as allocated, but not in usage or when freed.",
            ),
            Self::HandleTable => (
                "handle_table_full",
                "A context's device, a communicator's identity, a kernel's name, or a stream's part in a capture.",
            ),
            Self::UnreadableArguments => ("unreadable_arguments", "A call's sizes. The call itself is counted."),
            Self::UnidentifiedProcess => {
                ("unidentified_process", "All calls of a process that ended before its cgroup could be recorded.")
            }
            Self::SeriesLimit => ("series_limit", "A sample of a metric that has too many series in one workload."),
            Self::WorkloadLimit => {
                ("workload_limit", "A sample of a workload that found no room, or a workload's unexported last values.")
            }
            Self::EventLimit => ("event_limit", "An Xid's log record, because 1,024 were waiting for the receiver."),
            Self::SpanLimit => ("span_limit", "A call's span, because its window had no room. The call is counted."),
            Self::SpanQueue => ("span_queue_full", "A span, because 100,000 newer ones were waiting for the receiver."),
        }
    }

    pub fn sample(self, count: u64) -> Sample {
        Sample::new(Metric::Dropped, Attributes::of(keys::REASON, self.describe().0), count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Histogram;

    #[test]
    fn a_report_survives_being_recorded_and_replayed() {
        let process = Process { pid: 7, executable: Some("train".into()), cgroups: vec!["/a".into()] };
        let samples = vec![
            Sample::plain(Metric::GridSize, Histogram::of(Some(3), 2, 32.0)),
            Sample::new(Metric::ProcessMemory, Attributes::of(keys::PROCESS_PID, 7).with(keys::HW_ID, "7"), 5u64),
        ];
        let report = Report {
            node: vec![Sample::plain(Metric::Power, 60.0)],
            processes: vec![ProcessSamples { process: process.into(), samples }],
            devices: vec![Device::default()],
            usage: vec![Usage { joules: Some(0.5), ..Usage::default() }],
            ..Report::new(Source::Cuda)
        };
        let recorded = serde_json::to_string(&report).unwrap();
        assert_eq!(serde_json::from_str::<Report>(&recorded).unwrap(), report);
    }
}
