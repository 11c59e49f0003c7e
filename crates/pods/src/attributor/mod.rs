//! Turns reports about processes into batches about workloads, holding back what the API cannot name yet.

mod devices;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;
use warpwatch_model::{
    Admission, Attributes, Batch, Device, Metric, Now, Process, Report, Sample, Source, Value, Workload, WorkloadKey,
};

use crate::cgroup::Placement;
use crate::index::PodIndex;
use crate::{Listing, PodEvent};

/// How long counts wait for the API to show their container, before they go out under what the cgroup says.
const PATIENCE: Duration = Duration::from_secs(30);
const MOST_WAITING: usize = 4096;
const MOST_SERIES_WAITING: usize = 2048;
const UNKNOWN_PROGRAM: &str = "unknown";

#[derive(Debug)]
struct Waiting {
    since: Now,
    last_reported: Now,
    increments: BTreeMap<(Metric, Attributes), Value>,
}

#[derive(Debug, Default)]
pub struct Attributor {
    node: String,
    /// Whether pods are watched, so that waiting for one makes sense.
    watching: bool,
    index: PodIndex,
    waiting: HashMap<Placement, Waiting>,
    warned: bool,
    listing: Option<Listing>,
    /// As last seen, so that ids still resolve while NVML is down.
    devices: Vec<Device>,
    warned_forms: HashSet<String>,
}

impl Attributor {
    pub fn new(node: String, watching: bool) -> Self {
        Self { node, watching, ..Self::default() }
    }

    pub fn apply(&mut self, now: Now, event: PodEvent) {
        self.index.apply(now, event);
    }

    /// The best that can be said about a process now.
    pub fn workload(&self, process: &Process) -> Workload {
        self.describe(&Placement::of(&process.cgroups), process.executable.as_deref())
    }

    pub fn admission(&self, process: &Process) -> Admission {
        self.admit(&Placement::of(&process.cgroups))
    }

    pub fn attribute(&mut self, now: Now, report: Report) -> Batch {
        let mut workloads = Vec::with_capacity(report.processes.len());
        for reported in report.processes {
            let placement = Placement::of(&reported.process.cgroups);
            if self.admit(&placement) == Admission::Excluded {
                continue;
            }
            let workload = self.describe(&placement, reported.process.executable.as_deref());
            let unnamed = placement.pod_uid.is_some() && matches!(workload.key, WorkloadKey::Container { .. });
            if !(self.watching && unnamed && self.hold(now, placement, &reported.samples)) {
                workloads.push((Arc::new(workload), reported.samples));
            }
        }
        let mut batch = Batch { source: report.source, node: report.node, workloads };
        if !report.devices.is_empty() {
            self.devices = report.devices;
            self.move_to_sole_holders(&mut batch);
        }
        batch
    }

    /// The held counts that now have a name or have waited long enough, or with `everything` all of them.
    pub fn release(&mut self, now: Now, everything: bool) -> Batch {
        let mut workloads = Vec::new();
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|placement, held| {
            if self.admit(placement) == Admission::Excluded {
                return false;
            }
            let named = matches!(self.index.find(placement), Some((_, Some(_))));
            if (named || everything || now.since(held.since) > PATIENCE) && !held.increments.is_empty() {
                let increments = std::mem::take(&mut held.increments).into_iter();
                let samples = increments.map(|((metric, attributes), value)| Sample { metric, attributes, value });
                workloads.push((Arc::new(self.describe(placement, None)), samples.collect()));
            }
            if !named && now.since(held.since) > PATIENCE && !std::mem::replace(&mut self.warned, true) {
                warn!(
                    "pod {} goes by its UID alone, because the Kubernetes API has not shown its container on node {} \
                     within {PATIENCE:?}; is --node-name right?",
                    placement.pod_uid.as_deref().unwrap_or_default(),
                    self.node
                );
            }
            // An entry outlives its patience for as long as it is reported, so that it does not wait twice.
            !named && now.since(held.last_reported) <= PATIENCE
        });
        self.waiting = waiting;
        self.index.expire(now);
        Batch { source: Source::Pods, node: Vec::new(), workloads }
    }

    /// Says whether a workload may still run a GPU process, though none runs now.
    pub fn existence(&self) -> impl Fn(&WorkloadKey) -> bool {
        let running = self.index.running();
        move |key| matches!(key, WorkloadKey::PodContainer { pod_uid, .. } if running.contains(pod_uid.as_str()))
    }

    /// Returns false if the samples cannot wait. Present values are not kept: the next report has them again.
    fn hold(&mut self, now: Now, placement: Placement, samples: &[Sample]) -> bool {
        if self.waiting.len() >= MOST_WAITING && !self.waiting.contains_key(&placement) {
            return false;
        }
        let new = || Waiting { since: now, last_reported: now, increments: BTreeMap::new() };
        let held = self.waiting.entry(placement).or_insert_with(new);
        held.last_reported = now;
        if now.since(held.since) > PATIENCE || held.increments.len() >= MOST_SERIES_WAITING {
            return false;
        }
        for sample in samples.iter().filter(|sample| sample.metric.definition().kind.accumulates()) {
            (held.increments.entry((sample.metric, sample.attributes.clone())))
                .and_modify(|total| total.add(&sample.value))
                .or_insert_with(|| sample.value.clone());
        }
        true
    }

    fn admit(&self, placement: &Placement) -> Admission {
        match self.index.find(placement) {
            Some((pod, _)) if pod.excluded => Admission::Excluded,
            None if self.watching && placement.pod_uid.is_some() => Admission::Undecided,
            _ => Admission::Admitted,
        }
    }

    fn describe(&self, placement: &Placement, executable: Option<&str>) -> Workload {
        workload::describe(&self.node, placement, executable.unwrap_or(UNKNOWN_PROGRAM), self.index.find(placement))
    }
}
