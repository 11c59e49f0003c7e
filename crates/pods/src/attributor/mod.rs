//! Turns reports about processes into batches about workloads, holding back what the API cannot name yet.

mod chargeback;
mod devices;
mod events;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use tracing::warn;
use warpwatch_model::{
    Admission, Attributes, Batch, Device, Metric, Now, Process, ProcessSamples, Report, Sample, Source, Value,
    Workload, WorkloadKey,
};

use self::chargeback::{Chargeback, Owners};
use self::devices::Holdings;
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

#[derive(Debug)]
struct Recognized {
    process: Arc<Process>,
    /// `None` if it is excluded.
    workload: Option<Arc<Workload>>,
    /// Where it runs, if the API has yet to name that container.
    unnamed: Option<Placement>,
    /// Whether the pods are still as they were then.
    is_current: bool,
    /// Not so if it has merely loaded NCCL, as all do that import PyTorch.
    uses_a_gpu: bool,
    is_traced: bool,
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
    /// As each source last saw them, so that ids still resolve while it is down.
    devices: BTreeMap<Source, Vec<Device>>,
    /// Worked out again when the listing, the pods or the devices change.
    holdings: Option<Arc<Holdings>>,
    /// The processes of each source's last report, by pid.
    recognized: BTreeMap<Source, HashMap<u32, Recognized>>,
    chargeback: Chargeback,
    warned_forms: HashSet<String>,
}

impl Attributor {
    pub fn new(node: String, watching: bool) -> Self {
        Self { node, watching, ..Self::default() }
    }

    pub fn apply(&mut self, now: Now, event: PodEvent) {
        self.index.apply(now, event);
        self.pods_changed();
    }

    /// The best that can be said about a process now.
    pub fn workload(&self, process: &Process) -> Workload {
        self.describe(&Placement::of(&process.cgroups), process.executable.as_deref())
    }

    pub fn admission(&self, process: &Process) -> Admission {
        self.admit(&Placement::of(&process.cgroups))
    }

    /// The report's events are not part of the batch: see [`Self::name_workloads`].
    pub fn attribute(&mut self, now: Now, report: Report) -> Batch {
        if !report.devices.is_empty() && self.devices.get(&report.source) != Some(&report.devices) {
            self.devices.insert(report.source, report.devices);
            self.holdings = None;
        }
        let (mut found, mut owners) = (Vec::with_capacity(report.processes.len()), Owners::new());
        let mut earlier = self.recognized.remove(&report.source).unwrap_or_default();
        let mut recognized = HashMap::with_capacity(report.processes.len());
        for ProcessSamples { process, samples } in report.processes {
            let known = earlier.remove(&process.pid).filter(|known| known.is_current && known.process == process);
            let mut known = known.unwrap_or_else(|| self.recognize(process));
            known.uses_a_gpu = samples.first().is_none_or(|sample| sample.metric != Metric::NcclLibrary)
                || recognized.get(&known.process.pid).is_some_and(|same: &Recognized| same.uses_a_gpu);
            if let Some(workload) = &known.workload {
                owners.insert(known.process.pid, workload.clone());
                found.push((known.unnamed.clone(), workload.clone(), samples));
            }
            recognized.insert(known.process.pid, known);
        }
        self.recognized.insert(report.source, recognized);
        if report.source == Source::Cuda {
            let workloads = found.iter().map(|(_, workload, samples)| (&workload.key, samples.as_slice()));
            self.chargeback.note_calls(now, !report.node.is_empty(), workloads);
        }

        let mut batch = Batch { source: report.source, node: report.node, workloads: Vec::new() };
        let holdings = self.holdings();
        for (workload, sample) in self.chargeback.share(now, report.source, &report.usage, &owners, &holdings) {
            // With the workload's other samples if it has any, so that it waits for its name as they do.
            match found.iter_mut().find(|(_, known, _)| Arc::ptr_eq(known, &workload)) {
                Some((_, _, samples)) => samples.push(sample),
                None => batch.workloads.push((workload, vec![sample])),
            }
        }
        for (unnamed, workload, samples) in found {
            if !unnamed.is_some_and(|placement| self.hold(now, placement, &samples)) {
                batch.workloads.push((workload, samples));
            }
        }
        holdings.move_to_sole_holders(&mut batch);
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
        if self.index.expire(now) {
            self.pods_changed();
        }
        Batch { source: Source::Pods, node: Vec::new(), workloads }
    }

    /// The processes of the sources' latest reports.
    pub fn members(&self) -> BTreeMap<WorkloadKey, BTreeMap<u32, Arc<Process>>> {
        let mut members = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (pid, known) in self.recognized.values().flatten().filter(|(_, known)| known.uses_a_gpu) {
            if let Some(workload) = &known.workload {
                members.entry(workload.key.clone()).or_default().insert(*pid, known.process.clone());
            }
        }
        members
    }

    /// The processes of capture's latest report whose pods ask for traces.
    pub fn traced(&self) -> Vec<Arc<Process>> {
        let known = self.recognized.get(&Source::Cuda).into_iter().flat_map(HashMap::values);
        known.filter(|known| known.is_traced && known.uses_a_gpu).map(|known| known.process.clone()).collect()
    }

    /// Says whether a workload may still run a GPU process, though none runs now.
    pub fn existence(&self) -> impl Fn(&WorkloadKey) -> bool {
        let running = self.index.running();
        move |key| matches!(key, WorkloadKey::PodContainer { pod_uid, .. } if running.contains(pod_uid.as_str()))
    }

    fn recognize(&self, process: Arc<Process>) -> Recognized {
        let placement = Placement::of(&process.cgroups);
        let workload = self.describe(&placement, process.executable.as_deref());
        let waits =
            self.watching && placement.pod_uid.is_some() && matches!(workload.key, WorkloadKey::Container { .. });
        let workload = (self.admit(&placement) != Admission::Excluded).then(|| workload.into());
        let is_traced = workload.is_some() && self.index.find(&placement).is_some_and(|(pod, _)| pod.traced);
        let unnamed = waits.then_some(placement);
        Recognized { process, workload, unnamed, is_current: true, uses_a_gpu: false, is_traced }
    }

    fn pods_changed(&mut self) {
        self.holdings = None;
        self.recognized.values_mut().flatten().for_each(|(_, known)| known.is_current = false);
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
