//! Turns samples into series. It owns totals, start times, limits and expiry.

mod book;
mod busiest;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use self::book::Book;
use self::busiest::Busiest;
pub use self::busiest::OTHER_KERNELS;
use crate::{Attributes, Loss, Metric, Now, Resource, Sample, Snapshot, Source, Workload, WorkloadKey, keys};

/// A report with its processes resolved to workloads. A workload may appear more than once.
#[derive(Debug)]
pub struct Batch {
    pub source: Source,
    pub node: Vec<Sample>,
    pub workloads: Vec<(Arc<Workload>, Vec<Sample>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct LedgerLimits {
    pub workloads: usize,
    /// Within one workload. For each metric apart, so that a flood of one leaves the others exact.
    pub series_per_metric: usize,
    /// How long a workload's totals stay after it has ended.
    pub retention: Duration,
    /// How many of a workload's kernels are named.
    pub kernel_names: usize,
}

impl Default for LedgerLimits {
    fn default() -> Self {
        Self { workloads: 4096, series_per_metric: 1024, retention: Duration::from_secs(300), kernel_names: 0 }
    }
}

#[derive(Debug)]
struct Account {
    workload: Arc<Workload>,
    totals: Book,
    kernels: Busiest,
    /// When a source last saw one of its processes.
    last_reported: Now,
    /// When it was last known to exist, with or without a GPU process.
    last_alive: Now,
}

/// The present values from one source's latest batch.
#[derive(Debug)]
struct Readings {
    taken: Now,
    node: Book,
    workloads: BTreeMap<WorkloadKey, Book>,
}

#[derive(Debug)]
pub struct Ledger {
    node: Attributes,
    limits: LedgerLimits,
    started: Now,
    node_totals: Book,
    accounts: BTreeMap<WorkloadKey, Account>,
    readings: BTreeMap<Source, Readings>,
    /// With a push exporter: the time of the last snapshot that it delivered whole.
    delivered: Option<Now>,
}

impl Ledger {
    /// A source that has been silent for longer has its present values withheld.
    pub const FRESH_FOR: Duration = Duration::from_secs(5);

    pub fn new(now: Now, node: Attributes, limits: LedgerLimits) -> Self {
        let mut ledger = Self {
            node,
            limits,
            started: now,
            node_totals: Book::default(),
            accounts: BTreeMap::new(),
            readings: BTreeMap::new(),
            delivered: None,
        };
        // Starting at zero lets a rate query see the first loss.
        Loss::ALL.iter().for_each(|&loss| ledger.lose(loss, 0));
        ledger
    }

    pub fn apply(&mut self, now: Now, mut batch: Batch) {
        if self.limits.kernel_names > 0 {
            self.keep_busiest_names(now, &mut batch.workloads);
        }
        let previous = self.readings.remove(&batch.source);
        // The increments happened after the source's previous batch.
        let began = previous.as_ref().map_or(self.started, |previous| previous.taken).unix_nanos;
        let mut readings = Readings { taken: now, node: Book::default(), workloads: BTreeMap::new() };
        let record = |sample: Sample, totals: &mut Book, present: &mut Book, limit| {
            if sample.metric.definition().kind.accumulates() {
                totals.add(sample, began, limit)
            } else {
                present.add(sample, now.unix_nanos, limit)
            }
        };

        for sample in batch.node {
            record(sample, &mut self.node_totals, &mut readings.node, usize::MAX);
        }
        let limit = self.limits.series_per_metric;
        for (workload, samples) in batch.workloads {
            let Some(account) = self.account(now, &workload) else {
                self.lose(Loss::WorkloadLimit, samples.len());
                continue;
            };
            let present = readings.workloads.entry(workload.key.clone()).or_default();
            let recorded = samples.into_iter().map(|sample| record(sample, &mut account.totals, present, limit));
            let refused = recorded.filter(|recorded| !recorded).count();
            if refused > 0 {
                self.lose(Loss::SeriesLimit, refused);
            }
        }

        let previous = previous.as_ref();
        // After a silence, the reading does not stand for all of it.
        let elapsed = now.since(previous.map_or(self.started, |previous| previous.taken)).min(Self::FRESH_FOR);
        readings.node.continue_from(previous.map(|previous| &previous.node), elapsed);
        for (key, book) in &mut readings.workloads {
            book.continue_from(previous.and_then(|previous| previous.workloads.get(key)), elapsed);
        }
        self.readings.insert(batch.source, readings);
    }

    pub fn node(&self) -> &Attributes {
        &self.node
    }

    pub fn set_node(&mut self, attributes: Attributes) {
        self.node = attributes;
    }

    /// From the first call on, an ended workload stays until a snapshot with its last values was delivered.
    pub fn mark_delivered(&mut self, snapshot_taken: Now) {
        self.delivered = Some(snapshot_taken);
    }

    /// Forgets the workloads whose time is up. One that `exists` has not ended, though it may be idle.
    pub fn expire(&mut self, now: Now, exists: impl Fn(&WorkloadKey) -> bool) {
        self.accounts.retain(|key, account| {
            if exists(key) {
                account.last_alive = now;
            }
            now.since(account.last_alive) <= self.limits.retention || account.undelivered(self.delivered)
        });
    }

    /// Whether `source` has reported before and has now fallen silent.
    pub fn is_stalled(&self, now: Now, source: Source) -> bool {
        self.readings.get(&source).is_some_and(|readings| now.since(readings.taken) > Self::FRESH_FOR)
    }

    /// When each source last reported, on the monotonic clock.
    pub fn read_at(&self) -> BTreeMap<Source, Duration> {
        self.readings.iter().map(|(source, readings)| (*source, readings.taken.monotonic)).collect()
    }

    pub fn snapshot(&self, now: Now) -> Snapshot {
        let fresh = || self.readings.values().filter(|readings| now.since(readings.taken) <= Self::FRESH_FOR);
        let collect = |totals: &Book, present: Vec<&Book>| {
            let mut series: Vec<_> = totals.series().chain(present.into_iter().flat_map(Book::series)).collect();
            series.sort_by_key(|series| series.metric);
            series
        };
        let node_labels = self.node.filtered(|key| key == keys::NODE_NAME);
        let node = Resource {
            workload: None,
            attributes: self.node.clone(),
            labels: node_labels.clone(),
            awaiting_delivery: false,
            series: collect(&self.node_totals, fresh().map(|readings| &readings.node).collect()),
        };
        let workloads = self.accounts.iter().map(|(key, account)| Resource {
            workload: Some(key.clone()),
            attributes: self.node.overlaid(&account.workload.attributes),
            labels: node_labels.overlaid(&account.workload.labels),
            awaiting_delivery: now.since(account.last_alive) > self.limits.retention,
            series: collect(&account.totals, fresh().filter_map(|readings| readings.workloads.get(key)).collect()),
        });
        let resources = std::iter::once(node).chain(workloads.filter(|resource| !resource.series.is_empty()));
        Snapshot { taken: now, resources: resources.collect() }
    }

    /// A kernel that loses its place takes its total with it: added to the others', that would show as a spike.
    fn keep_busiest_names(&mut self, now: Now, workloads: &mut [(Arc<Workload>, Vec<Sample>)]) {
        let mut launches: HashMap<&WorkloadKey, (&Arc<Workload>, HashMap<&str, f64>)> = HashMap::new();
        for (workload, samples) in workloads.iter() {
            for (name, sample) in samples.iter().filter_map(|it| Some((it.attributes.text(keys::KERNEL_NAME)?, it))) {
                let (_, counts) = launches.entry(&workload.key).or_insert_with(|| (workload, HashMap::new()));
                *counts.entry(name).or_default() += sample.value.magnitude();
            }
        }
        let places = self.limits.kernel_names;
        for (workload, counts) in launches.into_values() {
            let Some(account) = self.account(now, workload) else { continue };
            for name in account.kernels.update(now, counts, places) {
                account.totals.remove(Metric::KernelLaunches, |it| it.text(keys::KERNEL_NAME) == Some(&name));
            }
        }
        for (workload, samples) in workloads {
            let Some(account) = self.accounts.get(&workload.key) else { continue };
            for Sample { attributes, .. } in samples {
                if attributes.text(keys::KERNEL_NAME).is_some_and(|name| !account.kernels.is_named(name)) {
                    *attributes = attributes.clone().with(keys::KERNEL_NAME, OTHER_KERNELS);
                }
            }
        }
    }

    fn account(&mut self, now: Now, workload: &Arc<Workload>) -> Option<&mut Account> {
        if !self.accounts.contains_key(&workload.key) && self.accounts.len() >= self.limits.workloads {
            self.evict_longest_idle(now)?;
        }
        let account = self.accounts.entry(workload.key.clone()).or_insert_with(|| Account {
            workload: workload.clone(),
            totals: Book::default(),
            kernels: Busiest::default(),
            last_reported: now,
            last_alive: now,
        });
        account.workload = workload.clone();
        account.last_reported = now;
        account.last_alive = now;
        Some(account)
    }

    /// Never evicts a workload that is still being reported: a flood of new ones must not reset it.
    fn evict_longest_idle(&mut self, now: Now) -> Option<()> {
        let (key, _) = (self.accounts.iter())
            .filter(|(_, account)| now.since(account.last_reported) > Self::FRESH_FOR)
            .min_by_key(|(_, account)| (account.last_alive.monotonic, account.last_reported.monotonic))?;
        let evicted = self.accounts.remove(&key.clone())?;
        if evicted.undelivered(self.delivered) {
            self.lose(Loss::WorkloadLimit, 1);
        }
        Some(())
    }

    pub fn lose(&mut self, loss: Loss, count: usize) {
        self.node_totals.add(loss.sample(count as u64), self.started.unix_nanos, usize::MAX);
    }
}

impl Account {
    fn undelivered(&self, delivered: Option<Now>) -> bool {
        delivered.is_some_and(|delivered| delivered.monotonic <= self.last_reported.monotonic)
    }
}
