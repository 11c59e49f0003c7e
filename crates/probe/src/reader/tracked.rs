//! One process's cells, from the kernel's totals to samples.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpwatch_model::{Attributes, Metric, Process, ProcessSamples, Sample, keys};

use super::kernels::Kernels;
use super::placement::Placement;
use super::samples::Sampler;
use crate::Hints;
use crate::kernel::types::{cell, cell_key, series};

/// A cell's key without its process and its shard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub function: u8,
    pub series: u8,
    pub device: u8,
    pub index: i32,
    pub subject: u64,
}

struct Cell {
    counter: Counter,
    shard: u8,
    seen: [u64; 4],
    /// It lags while the process, the device or the kernel has yet to be named.
    reported: [u64; 4],
}

#[derive(Default)]
pub struct Tracked {
    /// `None` until its announcement has come.
    pub identity: Option<Arc<Process>>,
    pub placement: Placement,
    pub kernels: Kernels,
    pub has_objects: bool,
    pub muted: bool,
    /// Whether it was known before this round looked at the table of running processes.
    pub known_earlier: bool,
    /// In order, and not hashed: with many processes, cache misses are most of the cost.
    cells: Vec<Cell>,
    /// By device.
    live_bytes: BTreeMap<u8, u64>,
    /// The oldest call's, for each device that has had a timed one.
    pending_nanoseconds: BTreeMap<u8, u64>,
}

impl Tracked {
    pub fn see(&mut self, key: &cell_key, now: &cell) {
        let &cell_key { function, series: kind, device, index, subject, .. } = key;
        match series(kind.into()) {
            series::SERIES_HAS_HANDLES => return self.has_objects = true,
            series::SERIES_LIVE => {
                self.has_objects = true;
                self.live_bytes.insert(device, (now.sum as i64).max(0) as u64);
                return self.placement.see(device);
            }
            _ => {}
        }
        let counter = Counter { function, series: kind, device, index, subject };
        let found = self.cells.binary_search_by_key(&(counter, key.shard), |cell| (cell.counter, cell.shard));
        let at = found.unwrap_or_else(|at| {
            self.cells.insert(at, Cell { counter, shard: key.shard, seen: [0; 4], reported: [0; 4] });
            at
        });
        let now = [now.count, now.sum, now.block_sum, now.shared_sum];
        if std::mem::replace(&mut self.cells[at].seen, now) == now {
            return;
        }
        self.placement.see(device);
        match series(kind.into()) {
            series::SERIES_KERNEL => self.kernels.see(subject),
            series::SERIES_DURATION => self.see_pending(device, 0),
            _ => {}
        }
    }

    pub fn see_pending(&mut self, device: u8, nanoseconds: u64) {
        let oldest = self.pending_nanoseconds.entry(device).or_default();
        *oldest = nanoseconds.max(*oldest);
        self.placement.see(device);
    }

    pub fn take_samples(&mut self, hints: &Hints, has_ended: bool, sampler: &mut Sampler) -> Option<ProcessSamples> {
        let process = self.identity.clone()?;
        let may_wait = !has_ended && !hints.stopping;
        let devices = self.placement.settle(process.pid, hints, may_wait);
        let mut samples = Vec::new();
        for Cell { counter, seen, reported, .. } in self.cells.iter_mut().filter(|cell| cell.seen != cell.reported) {
            let Some(device) = devices.get(&counter.device) else { continue };
            let [count, sum, block_sum, shared_sum] = std::array::from_fn(|at| seen[at].wrapping_sub(reported[at]));
            if u32::from(counter.series) == series::SERIES_KERNEL.0 {
                let Some(name) = self.kernels.name(counter.subject, may_wait) else { continue };
                samples.push(Sample::new(Metric::KernelLaunches, device.clone().with(keys::KERNEL_NAME, name), count));
            } else {
                sampler.push(&mut samples, counter, &cell { count, sum, block_sum, shared_sum }, device);
            }
            *reported = *seen;
        }
        self.kernels.end_round();
        let present = |metric, value: fn(u64) -> warpwatch_model::Value, amounts: &BTreeMap<u8, u64>| {
            let known = amounts.iter().filter_map(|(device, &amount)| Some((devices.get(device)?, amount)));
            let sample = |(device, amount): (&Attributes, u64)| {
                Sample::new(metric, device.clone(), value(if has_ended { 0 } else { amount }))
            };
            Vec::from_iter(known.map(sample))
        };
        samples.extend(present(Metric::LiveBytes, Into::into, &self.live_bytes));
        samples.extend(present(
            Metric::PendingAge,
            |nanoseconds| (nanoseconds as f64 / 1e9).into(),
            &self.pending_nanoseconds,
        ));
        self.pending_nanoseconds.values_mut().for_each(|age| *age = 0);
        Some(ProcessSamples { process, samples })
    }
}
