//! Reads what the kernel has summed, reports its growth, and clears up after processes that have gone.

mod kernels;
mod placement;
mod recording;
mod samples;
mod spans;
mod symbols;
mod traces;
mod tracked;
mod visibility;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rustix::time::{ClockId, clock_gettime};
use warpwatch_model::{Admission, Attributes, Loss, Metric, Process, Report, Sample, Source, keys};
use warpwatch_process::ProcRoot;

use self::samples::Sampler;
use self::traces::Traces;
use self::tracked::Tracked;
use self::visibility::Visibility;
use crate::errand::{Errands, ProcessId};
use crate::kernel::types::{announcement, cell, cell_key, loss, process, process_key};
use crate::kernel::{Error, News, NewsFeed, Tables};
use crate::tracer::{Tracer, monotonic_nanos};
use crate::{Admit, Hints, Options};

const LOSSES: [(loss, Loss); 5] = [
    (loss::LOSS_PROCESS_TABLE, Loss::ProcessTable),
    (loss::LOSS_COUNTER_TABLE, Loss::CounterTable),
    (loss::LOSS_ALLOCATION_TABLE, Loss::AllocationTable),
    (loss::LOSS_UNREADABLE_ARGUMENTS, Loss::UnreadableArguments),
    (loss::LOSS_HANDLE_TABLE, Loss::HandleTable),
];

fn id(key: process_key) -> ProcessId {
    (key.tgid, key.generation)
}

pub struct Reader {
    tables: Tables,
    news: NewsFeed,
    proc: ProcRoot,
    admit: Admit,
    sampler: Sampler,
    tracked: HashMap<ProcessId, Tracked>,
    /// The latest reading. Kept only for its memory.
    cells: Vec<(cell_key, cell)>,
    lost: [u64; LOSSES.len()],
    visibilities: Errands<u32, Option<Visibility>>,
    symbols: Errands<(u32, Vec<u64>), symbols::Names>,
    pub tracer: Option<Tracer>,
    pub traces: Traces,
}

impl Reader {
    pub fn new(tables: Tables, tracer: Option<Tracer>, options: &Options, admit: Admit) -> Result<Self, Error> {
        let (proc, other_proc) = (options.proc.clone(), options.proc.clone());
        let boot = clock_gettime(ClockId::Boottime);
        let began = (boot.tv_sec as u64 * 1000 + boot.tv_nsec as u64 / 1_000_000)
            * rustix::param::clock_ticks_per_second()
            / 1000;
        Ok(Self {
            news: tables.news()?,
            tables,
            proc: options.proc.clone(),
            admit,
            sampler: Sampler::new(options.selection.kernel_names),
            tracked: HashMap::new(),
            cells: Vec::new(),
            lost: Default::default(),
            visibilities: Errands::start("visibility", move |pid| Visibility::read(&proc, pid, began))?,
            symbols: Errands::start("kernel-names", move |(pid, handles)| symbols::name(&other_proc, pid, handles))?,
            tracer,
            traces: Traces::default(),
        })
    }

    /// Keeps the rings from filling. Cheap enough to call between reads.
    pub fn take_news(&mut self) -> Result<(), Error> {
        for news in self.news.take()? {
            match news {
                News::Process(announcement) => {
                    let identity = identify(&announcement, &self.proc);
                    // At once, as the process may soon be gone.
                    self.visibilities.ask(id(announcement.key), identity.pid);
                    self.tracked.entry(id(announcement.key)).or_default().identity = Some(identity.into());
                }
                News::Kernel(news, name) => self.tracked.entry(id(news.process)).or_default().kernels.hear(&news, name),
            }
        }
        if let Some(tracer) = &self.tracer {
            tracer.messages()?.for_each(|message| self.traces.hear(message, &mut self.tracked));
        }
        Ok(())
    }

    /// The order matters: a process that has left the table before its cells are read has made its last call.
    pub fn read(&mut self, hints: &Hints) -> Result<Report, Error> {
        self.take_news()?;
        self.tracked.values_mut().for_each(|tracked| tracked.known_earlier = true);
        let mut running = HashMap::new();
        self.tables.processes(|process| running.extend([(id(process.key), *process)]))?;
        self.identify_unannounced(&running);
        self.mute_excluded(&running);

        // Walking even an empty table is most of what an idle agent does.
        let cells = if self.tracked.is_empty() { 0 } else { self.read_cells(&running)? };
        self.run_errands()?;

        let mut report = Report::new(Source::Cuda);
        for ((kind, reason), reported) in LOSSES.into_iter().zip(&mut self.lost) {
            let total = self.tables.lost(kind)?;
            report.node.push(reason.sample(total - std::mem::replace(reported, total)));
        }
        let allocations = running.values().map(|process| process.allocations.max(0) as usize).sum();
        for (table, entries) in [("processes", running.len()), ("counters", cells), ("allocations", allocations)] {
            report.node.push(Sample::new(Metric::TableEntries, Attributes::of(keys::TABLE, table), entries));
        }
        for (id, tracked) in &mut self.tracked {
            let ended = has_ended(id, tracked, &running);
            match tracked.take_samples(hints, ended, &mut self.sampler) {
                Some(samples) => report.processes.push(samples),
                None if ended => report.node.push(Loss::UnidentifiedProcess.sample(1)),
                None => {}
            }
        }
        self.traces.finish(&mut self.tracked, hints, |id, tracked| has_ended(id, tracked, &running));
        self.tracked.retain(|id, tracked| !has_ended(id, tracked, &running));
        Ok(report)
    }

    /// Returns how many cells remain.
    fn read_cells(&mut self, running: &HashMap<ProcessId, process>) -> Result<usize, Error> {
        self.cells.clear();
        self.tables.cells(|key, value| self.cells.push((*key, *value)))?;
        // Each process's state is then fetched from memory once.
        self.cells.sort_unstable_by_key(|(key, _)| id(key.process));
        let mut finished_cells = Vec::new();
        for own in self.cells.chunk_by(|(a, _), (b, _)| id(a.process) == id(b.process)) {
            let process = id(own[0].0.process);
            let tracked = self.tracked.entry(process).or_default();
            own.iter().for_each(|(key, value)| tracked.see(key, value));
            if has_ended(&process, tracked, running) {
                finished_cells.extend(own.iter().map(|(key, _)| *key));
            }
        }
        self.tables.delete_cells(&finished_cells);
        let owners = self.tracked.iter().filter(|(id, tracked)| tracked.has_objects && has_ended(id, tracked, running));
        let ended_owners: HashSet<_> = owners.map(|(id, _)| *id).collect();
        if !ended_owners.is_empty() {
            self.tables.delete_objects(|key| ended_owners.contains(&id(key.process)))?;
        }
        self.find_pending_calls()?;
        Ok(self.cells.len() - finished_cells.len())
    }

    fn find_pending_calls(&mut self) -> Result<(), Error> {
        let now = monotonic_nanos();
        Ok(self.tables.threads(|thread| {
            if let Some(tracked) = self.tracked.get_mut(&id(thread.process)).filter(|_| thread.call.started_ns != 0) {
                tracked.see_pending(thread.call.device, now.saturating_sub(thread.call.started_ns));
            }
        })?)
    }

    fn run_errands(&mut self) -> Result<(), Error> {
        if self.sampler.names_kernels || self.tracer.is_some() {
            // The names of the kernels that were just seen were sent before their launches.
            self.take_news()?;
            for (id, tracked) in &mut self.tracked {
                let Some(pid) = tracked.identity.as_ref().map(|process| process.pid) else { continue };
                tracked.kernels.take_questions().into_iter().for_each(|it| self.symbols.ask(*id, (pid, it)));
            }
        }
        for (id, visibility) in self.visibilities.answers() {
            self.tracked.entry(id).and_modify(|tracked| tracked.placement.learn(visibility));
        }
        for (id, names) in self.symbols.answers() {
            self.tracked.entry(id).and_modify(|tracked| tracked.kernels.learn(names));
        }
        Ok(())
    }

    fn mute_excluded(&mut self, running: &HashMap<ProcessId, process>) {
        for (id, tracked) in &mut self.tracked {
            let is_excluded = |process: &Arc<Process>| (self.admit)(process) == Admission::Excluded;
            let muted = running.contains_key(id) && tracked.identity.as_ref().is_some_and(is_excluded);
            // After a failure the calls are still summed, but not exported, and the next round tries again.
            if muted != tracked.muted && self.tables.set_muted(*id, muted).is_ok() {
                tracked.muted = muted;
            }
        }
    }

    /// A process that is still unannounced after a whole round found the ring full.
    fn identify_unannounced(&mut self, running: &HashMap<ProcessId, process>) {
        for (id, process) in running {
            let tracked = self.tracked.entry(*id).or_default();
            if tracked.identity.is_none() && tracked.known_earlier {
                tracked.identity = self.proc.process(process.visible_pid as u32).ok().map(Arc::new);
                self.visibilities.ask(*id, process.visible_pid as u32);
            }
        }
    }
}

fn has_ended(id: &ProcessId, tracked: &Tracked, running: &HashMap<ProcessId, process>) -> bool {
    tracked.known_earlier && !running.contains_key(id)
}

fn identify(announcement: &announcement, proc: &ProcRoot) -> Process {
    let text = |bytes: &[u8]| {
        let bytes = bytes.split(|&byte| byte == 0).next().filter(|bytes| !bytes.is_empty())?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    };
    let pid = announcement.visible_pid;
    let mut cgroups: Vec<_> =
        [&announcement.cgroup_v2, &announcement.cgroup_v1].into_iter().filter_map(|path| text(path)).collect();
    if cgroups.is_empty() {
        // It is in the root cgroup, or nested too deeply for the probe to climb.
        cgroups = proc.process(pid).map(|process| process.cgroups).unwrap_or_default();
    }
    Process { pid, executable: text(&announcement.executable), cgroups }
}
