//! Turns reports about processes into batches about workloads, holding back what the API cannot name yet.

#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;
use warpwatch_model::{Attributes, Batch, Metric, Now, Process, Report, Sample, Source, Value, Workload, WorkloadKey};

use crate::PodEvent;
use crate::cgroup::Placement;
use crate::index::PodIndex;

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

#[derive(Debug)]
pub struct Attributor {
    node: String,
    /// Whether pods are watched, so that waiting for one makes sense.
    watching: bool,
    index: PodIndex,
    waiting: HashMap<Placement, Waiting>,
    warned: bool,
}

impl Attributor {
    pub fn new(node: String, watching: bool) -> Self {
        Self { node, watching, index: PodIndex::default(), waiting: HashMap::new(), warned: false }
    }

    pub fn apply(&mut self, now: Now, event: PodEvent) {
        self.index.apply(now, event);
    }

    /// The best that can be said about a process now.
    pub fn workload(&self, process: &Process) -> Workload {
        self.describe(&Placement::of(&process.cgroups), process.executable.as_deref())
    }

    pub fn attribute(&mut self, now: Now, report: Report) -> Batch {
        let mut workloads = Vec::with_capacity(report.processes.len());
        for reported in report.processes {
            let placement = Placement::of(&reported.process.cgroups);
            let workload = self.describe(&placement, reported.process.executable.as_deref());
            let unnamed = placement.pod_uid.is_some() && matches!(workload.key, WorkloadKey::Container { .. });
            if !(self.watching && unnamed && self.hold(now, placement, &reported.samples)) {
                workloads.push((Arc::new(workload), reported.samples));
            }
        }
        Batch { source: report.source, node: report.node, workloads }
    }

    /// The held counts that now have a name or have waited long enough, or with `everything` all of them.
    pub fn release(&mut self, now: Now, everything: bool) -> Batch {
        let mut workloads = Vec::new();
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|placement, held| {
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

    fn describe(&self, placement: &Placement, executable: Option<&str>) -> Workload {
        workload::describe(&self.node, placement, executable.unwrap_or(UNKNOWN_PROGRAM), self.index.find(placement))
    }
}
