//! Where reports from the sources' threads meet, and where the sinks get their snapshots.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tracing::{info, warn};
use warpwatch_compat::Compat;
use warpwatch_devices::CudaPids;
use warpwatch_export::otlp::Outcome;
use warpwatch_model::{
    Admission, Attributes, Batch, Device, Event, Health, Ledger, Loss, Members, Metric, Now, Observation, Process,
    Report, Sample, Snapshot, Source, Status, keys,
};
use warpwatch_pods::{Attributor, Listing, NodeInfo, PodEvent};
use warpwatch_probe::{Gpus, Hints};

use super::events::{self, EventQueue};
use super::traces::TraceQueue;
use crate::settings::Settings;

/// Nothing that can block happens while it is locked.
pub struct Hub {
    state: Mutex<State>,
    /// Whoever needs both locks takes this one first.
    compat: Mutex<Compat>,
    /// `None` where no logs are pushed.
    pub events: Option<EventQueue>,
    /// `None` where no traces are pushed.
    pub traces: Option<TraceQueue>,
}

struct State {
    attributor: Attributor,
    ledger: Ledger,
    health: Health,
    hints: Hints,
    /// What the user stated about the node, which wins over what its object says.
    stated: Attributes,
}

impl Hub {
    pub fn new(settings: &Settings) -> Self {
        let now = Now::read();
        let mut ledger = Ledger::new(now, settings.node.clone(), settings.limits);
        if settings.otlp.is_some() {
            ledger.mark_delivered(now);
        }
        // The first export waits for these, so OTLP itself is not among them.
        let sources = [
            (Source::Cuda, settings.cuda),
            (Source::Nvml, true),
            (Source::Drm, true),
            (Source::Host, settings.host.is_some()),
            (Source::Pods, settings.kubernetes),
            (Source::Node, settings.kubernetes),
            (Source::PodResources, settings.kubernetes),
        ];
        let state = Mutex::new(State {
            attributor: Attributor::new(settings.pods.node_name.clone(), settings.kubernetes),
            ledger,
            health: Health::new(sources.into_iter().filter_map(|(source, enabled)| enabled.then_some(source))),
            hints: Hints::default(),
            stated: settings.node.clone(),
        });
        let compat = Compat::new(&settings.profiles).into();
        let events = settings.otlp_logs.is_some().then(EventQueue::default);
        Self { state, compat, events, traces: settings.otlp_traces.is_some().then(TraceQueue::default) }
    }

    pub fn report(&self, mut report: Report, status: &Status) {
        self.compat().observe(Now::read(), &report, |process| self.admission(process) == Admission::Excluded);
        let (source, events) = (report.source, std::mem::take(&mut report.events));
        self.record(report);
        self.set_status(source, status);
        // The lock is taken for each, so that a storm of them holds up no scrape.
        let events: Vec<Event> = events.into_iter().map(|event| self.lock().attributor.name_workloads(event)).collect();
        events::log(&events);
        if let Some(refused @ 1..) = self.events.as_ref().map(|queue| queue.add(events)) {
            self.lose(Loss::EventLimit, refused);
        }
    }

    pub fn record(&self, report: Report) {
        let mut state = self.lock();
        let now = Now::read();
        let batch = state.attributor.attribute(now, report);
        state.ledger.apply(now, batch);
    }

    pub fn node(&self) -> Attributes {
        self.lock().ledger.node().clone()
    }

    pub fn traced(&self) -> Vec<Arc<Process>> {
        self.lock().attributor.traced()
    }

    /// That of the process's workload, unless it is excluded.
    pub fn resource_of(&self, process: &Process) -> Option<Attributes> {
        let state = self.lock();
        let resource = state.ledger.node().overlaid(&state.attributor.workload(process).attributes);
        (state.attributor.admission(process) != Admission::Excluded).then_some(resource)
    }

    pub fn lose(&self, loss: Loss, count: usize) {
        self.lock().ledger.lose(loss, count);
    }

    pub fn set_status(&self, source: Source, status: &Status) {
        if self.lock().health.set(source, status) {
            match status {
                Status::Up => info!("{} is up", source.name()),
                Status::Down(reason) => warn!("{} is down: {reason}", source.name()),
            }
        }
    }

    pub fn pod_event(&self, event: PodEvent) {
        let mut state = self.lock();
        let now = Now::read();
        state.attributor.apply(now, event);
    }

    pub fn exported(&self, snapshot_taken: Now, outcome: &Outcome) {
        if outcome.failed == 0 {
            self.lock().ledger.mark_delivered(snapshot_taken);
        }
        self.report(
            Report { node: outcome.samples(Metric::ExportedPoints).into(), ..Report::new(Source::Otlp) },
            &outcome.status,
        );
    }

    pub fn set_node(&self, node: &NodeInfo) {
        let mut state = self.lock();
        let attributes = node.attributes.overlaid(&state.stated);
        state.ledger.set_node(attributes);
        state.hints.driver_paused = node.driver_paused;
    }

    pub fn set_listing(&self, listing: Listing) {
        self.lock().attributor.set_listing(listing);
    }

    /// The devices stay as they were while NVML is down.
    pub fn set_gpus(&self, devices: &[Device], by_pid: CudaPids) {
        let known = &mut self.lock().hints.gpus;
        let devices = if devices.is_empty() { &known.devices } else { devices };
        if !known.were_asked || known.devices != devices || known.by_pid != by_pid {
            *known = Gpus { version: known.version + 1, were_asked: true, devices: devices.into(), by_pid }.into();
        }
    }

    pub fn hints(&self) -> Hints {
        self.lock().hints.clone()
    }

    pub fn is_untried(&self, source: Source) -> bool {
        self.lock().health.is_untried(source)
    }

    /// A pod is in the API long before its containers start, so only the first listing is worth waiting for.
    pub fn admission(&self, process: &Process) -> Admission {
        let state = self.lock();
        match state.attributor.admission(process) {
            Admission::Undecided if !state.health.is_untried(Source::Pods) => Admission::Admitted,
            admission => admission,
        }
    }

    /// Releases held counts, forgets what has ended, and notices a source that hangs. `last` holds nothing back.
    pub fn keep_house(&self, last: bool) {
        let mut guard = self.lock();
        let (now, state) = (Now::read(), &mut *guard);
        state.ledger.apply(now, state.attributor.release(now, last));
        if let Some(allocations) = state.attributor.allocations(now) {
            state.ledger.apply(now, allocations);
        }
        state.ledger.expire(now, state.attributor.existence());
        let stalled = [Source::Cuda, Source::Nvml, Source::Drm, Source::Host]
            .map(|source| state.ledger.is_stalled(now, source).then_some(source));
        drop(guard);
        for source in stalled.into_iter().flatten() {
            self.set_status(source, &Status::Down(format!("it has not answered for {:?}", Ledger::FRESH_FOR)));
        }
    }

    /// Takes the sources that have still not answered for down, so that they hold nothing else up.
    pub fn stop_waiting(&self) {
        let untried: Vec<_> =
            self.lock().health.iter().filter_map(|(source, status)| status.is_none().then_some(source)).collect();
        untried.into_iter().for_each(|source| self.set_status(source, &Status::Down("it is still starting".into())));
    }

    pub fn is_ready(&self) -> bool {
        self.lock().health.ready()
    }

    /// One line for each source.
    pub fn describe_health(&self) -> String {
        let line = |(source, status): (Source, Option<&Status>)| {
            let word = status.map_or("starting", |status| if *status == Status::Up { "up" } else { "down" });
            format!("{}: {word}\n", source.name())
        };
        self.lock().health.iter().map(line).collect()
    }

    pub fn snapshot(&self) -> Snapshot {
        let cost = warpwatch_host::agents_cost();
        self.lock().snapshot(cost)
    }

    /// Also gives one process of each of its members, for their cgroups to be read.
    pub fn observation(&self) -> (Observation, Vec<Arc<Process>>) {
        let cost = warpwatch_host::agents_cost();
        let mut state = self.lock();
        let workloads = state.attributor.members();
        let members = workloads.iter().map(|(workload, processes)| Members {
            workload: workload.clone(),
            pids: processes.keys().copied().collect(),
            cgroup: Default::default(),
        });
        let observation = Observation {
            version: Observation::VERSION.into(),
            snapshot: state.snapshot(cost),
            read_at: state.ledger.read_at(),
            sources: state.health.iter().map(|(source, status)| (source, status.cloned())).collect(),
            members: members.collect(),
        };
        (observation, workloads.into_values().flat_map(|processes| processes.into_values().next()).collect())
    }

    pub fn compat(&self) -> MutexGuard<'_, Compat> {
        self.compat.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn snapshot(&mut self, cost: Vec<Sample>) -> Snapshot {
        let now = Now::read();
        let version = Sample::new(Metric::Info, Attributes::of(keys::VERSION, env!("CARGO_PKG_VERSION")), 1u64);
        let node = self.health.samples().chain([version]).chain(cost).collect();
        self.ledger.apply(now, Batch { source: Source::Agent, node, workloads: Vec::new() });
        self.ledger.snapshot(now)
    }
}
