//! Reads what the kernel has summed, reports its growth, and clears up after processes that have gone.

mod samples;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpwatch_model::{Admission, Attributes, Loss, Metric, Process, ProcessSamples, Report, Sample, Source, keys};
use warpwatch_process::ProcRoot;

use crate::Admit;
use crate::kernel::types::{announcement, cell, cell_key, loss, process, process_key, series};
use crate::kernel::{Announcements, Error, Tables};

const LOSSES: [(loss, Loss); 4] = [
    (loss::LOSS_PROCESS_TABLE, Loss::ProcessTable),
    (loss::LOSS_COUNTER_TABLE, Loss::CounterTable),
    (loss::LOSS_ALLOCATION_TABLE, Loss::AllocationTable),
    (loss::LOSS_UNREADABLE_ARGUMENTS, Loss::UnreadableArguments),
];

type ProcessId = (u32, u32);

fn id(key: process_key) -> ProcessId {
    (key.tgid, key.generation)
}

#[derive(Default)]
struct Tracked {
    /// `None` until its announcement has come. Its cells wait in the kernel meanwhile.
    identity: Option<Arc<Process>>,
    /// Each cell as it was last reported.
    cells: HashMap<(u16, u8, u8, i32), cell>,
    has_allocated: bool,
    muted: bool,
    /// Whether it was known before this round looked at the table of running processes.
    known_earlier: bool,
    samples: Vec<Sample>,
}

pub struct Reader {
    tables: Tables,
    announcements: Announcements,
    proc: ProcRoot,
    admit: Admit,
    tracked: HashMap<ProcessId, Tracked>,
    lost: [u64; LOSSES.len()],
}

impl Reader {
    pub fn new(tables: Tables, proc: ProcRoot, admit: Admit) -> Result<Self, Error> {
        let announcements = tables.announcements()?;
        Ok(Self { tables, announcements, proc, admit, tracked: HashMap::new(), lost: Default::default() })
    }

    /// Keeps the ring of announcements from filling. Cheap enough to call between reads.
    pub fn take_announcements(&mut self) -> Result<(), Error> {
        for announcement in self.announcements.take()? {
            let identity = identify(&announcement, &self.proc);
            self.tracked.entry(id(announcement.key)).or_default().identity = Some(identity.into());
        }
        Ok(())
    }

    /// The order matters: a process that has left the table before its cells are read has made its last call.
    pub fn read(&mut self) -> Result<Report, Error> {
        self.take_announcements()?;
        self.tracked.values_mut().for_each(|tracked| tracked.known_earlier = true);
        let mut running = HashMap::new();
        self.tables.processes(|process| running.extend([(id(process.key), *process)]))?;
        self.identify_unannounced(&running);
        self.mute_excluded(&running);

        let (mut finished_cells, mut cells) = (Vec::new(), 0);
        self.tables.cells(|key, value| {
            let tracked = self.tracked.entry(id(key.process)).or_default();
            tracked.absorb(key, value);
            if tracked.known_earlier && !running.contains_key(&id(key.process)) {
                finished_cells.push(*key);
            } else {
                cells += 1;
            }
        })?;
        self.tables.delete_cells(&finished_cells);
        let has_ended = |id: &ProcessId, tracked: &Tracked| tracked.known_earlier && !running.contains_key(id);
        let ended_allocators: HashSet<_> = (self.tracked.iter())
            .filter_map(|(id, tracked)| (tracked.has_allocated && has_ended(id, tracked)).then_some(*id))
            .collect();
        if !ended_allocators.is_empty() {
            self.tables.delete_allocations(|key| ended_allocators.contains(&id(key.process)))?;
        }

        let mut report = Report::new(Source::Cuda);
        for ((kind, reason), reported) in LOSSES.into_iter().zip(&mut self.lost) {
            let total = self.tables.lost(kind)?;
            report.node.push(reason.sample(total - std::mem::replace(reported, total)));
        }
        let allocations = running.values().map(|process| process.allocations.max(0) as usize).sum();
        for (table, entries) in [("processes", running.len()), ("counters", cells), ("allocations", allocations)] {
            report.node.push(Sample::new(Metric::TableEntries, Attributes::of(keys::TABLE, table), entries));
        }
        self.tracked.retain(|id, tracked| {
            let ended = has_ended(id, tracked);
            match tracked.take_samples(running.get(id)) {
                Some(samples) => report.processes.push(samples),
                None if ended => report.node.push(Loss::UnidentifiedProcess.sample(1)),
                None => {}
            }
            !ended
        });
        Ok(report)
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
            }
        }
    }
}

impl Tracked {
    fn absorb(&mut self, key: &cell_key, now: &cell) {
        self.has_allocated |= u32::from(key.series) == series::SERIES_ALLOCATED.0;
        if self.identity.is_none() {
            return;
        }
        let before = self.cells.insert((key.function, key.series, key.copy_kind, key.index), *now).unwrap_or_default();
        let growth = cell { count: now.count.wrapping_sub(before.count), sum: now.sum.wrapping_sub(before.sum) };
        if growth.count != 0 || growth.sum != 0 {
            samples::push(&mut self.samples, key, growth);
        }
    }

    fn take_samples(&mut self, running: Option<&process>) -> Option<ProcessSamples> {
        let process = self.identity.clone()?;
        let mut samples = std::mem::take(&mut self.samples);
        if self.has_allocated {
            let live_bytes = running.map_or(0, |process| process.live_bytes.max(0) as u64);
            samples.push(Sample::plain(Metric::LiveBytes, live_bytes));
        }
        Some(ProcessSamples { process, samples })
    }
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
