//! Turns the growth of one kernel cell into samples.

use std::collections::HashMap;

use warpwatch_model::{Attributes, Histogram, Metric, OTHER_KERNELS, Sample, keys};

use super::tracked::Counter;
use crate::kernel::types::{cell, packing, series};
use crate::{FUNCTIONS, Function};

const MOST_REMEMBERED: usize = 8192;
const COPY_KINDS: [&str; 5] =
    ["MemcpyHostToHost", "MemcpyHostToDevice", "MemcpyDeviceToHost", "MemcpyDeviceToDevice", "MemcpyDefault"];

pub struct Sampler {
    pub names_kernels: bool,
    /// All processes share these, so that a sample needs no allocation and the ledger finds its series by address.
    attributes: HashMap<(Attributes, &'static str), Attributes>,
}

impl Sampler {
    pub fn new(names_kernels: bool) -> Self {
        Self { names_kernels, attributes: HashMap::new() }
    }

    /// `device` has `hw.id`, or nothing.
    pub fn push(&mut self, samples: &mut Vec<Sample>, counter: &Counter, growth: &cell, device: &Attributes) {
        let Some(function) = FUNCTIONS.get(usize::from(counter.function)) else { return };
        let named = self.with(device, keys::CUDA_FUNCTION, function.name);
        let bucket = (counter.index as u32 != packing::BUCKET_OF_ZEROS.0).then_some(counter.index);
        let kind = series(counter.series.into());
        if matches!(kind, series::SERIES_CALLS | series::SERIES_LAUNCH | series::SERIES_COPY) {
            samples.push(Sample::new(Metric::Calls, named.clone(), growth.count));
        }
        if let (series::SERIES_CALLS | series::SERIES_LAUNCH, Some(metric)) = (kind, function.operation.calls_metric())
        {
            let attributes = match metric == Metric::KernelLaunches && self.names_kernels {
                _ if counter.index as u32 & packing::IN_CAPTURE.0 != 0 => {
                    Some(device.clone().with(keys::CAPTURED, "true"))
                }
                // The kernel's own cell has these.
                true if kind == series::SERIES_LAUNCH => None,
                true => Some(device.clone().with(keys::KERNEL_NAME, OTHER_KERNELS)),
                false => Some(device.clone()),
            };
            samples.extend(attributes.map(|attributes| Sample::new(metric, attributes, growth.count)));
        }

        let sum = |metric| Sample::new(metric, device.clone(), growth.sum);
        match kind {
            series::SERIES_CALLS => samples.extend(function.operation.bytes_metric().map(sum)),
            series::SERIES_LAUNCH => {
                let sums = [
                    (Metric::GridSize, growth.sum),
                    (Metric::BlockSize, growth.block_sum),
                    (Metric::SharedMemory, growth.shared_sum),
                ];
                for ((metric, sum), packed) in sums.into_iter().zip(counter.index.to_le_bytes()) {
                    let bucket = (packed > 0).then(|| i32::from(packed) - 2);
                    samples.push(Sample::new(metric, device.clone(), Histogram::of(bucket, growth.count, sum as f64)));
                }
            }
            series::SERIES_COPY => samples.extend(COPY_KINDS.get(counter.subject as usize).map(|&kind| {
                let sizes = Histogram::of(bucket, growth.count, growth.sum as f64);
                Sample::new(Metric::Copies, self.with(device, keys::MEMCPY_KIND, kind), sizes)
            })),
            series::SERIES_DURATION => {
                let copy_kind = copy_kind_name(counter.subject);
                let seconds = Histogram::of(bucket, growth.count, growth.sum as f64 / 1e9);
                let attributes = copy_kind.map(|kind| self.with(&named, keys::MEMCPY_KIND, kind)).unwrap_or(named);
                samples.push(Sample::new(Metric::CallDuration, attributes, seconds));
            }
            series::SERIES_ERROR => {
                let attributes = named.with(keys::ERROR_TYPE, function.error_name(counter.index));
                samples.push(Sample::new(Metric::CallErrors, attributes, growth.count));
            }
            series::SERIES_ALLOCATED => samples.push(sum(Metric::AllocatedBytes)),
            series::SERIES_ALLOCATED_ON_HOST => samples.push(sum(Metric::HostAllocatedBytes)),
            series::SERIES_FREED => samples.push(sum(Metric::FreedBytes)),
            series::SERIES_NCCL => {
                let attributes = of_collective(device, function, counter.subject, counter.index);
                samples.push(Sample::new(Metric::NcclCalls, attributes.clone(), growth.count));
                samples.push(Sample::new(Metric::NcclBytes, attributes, growth.sum));
            }
            series::SERIES_NCCL_WAIT => {
                samples.push(Sample::new(Metric::NcclWaits, of_operation(device, function), growth.count));
            }
            _ => {}
        }
    }

    /// No two keys have a value in common.
    fn with(&mut self, base: &Attributes, key: &'static str, value: &'static str) -> Attributes {
        if self.attributes.len() >= MOST_REMEMBERED {
            self.attributes.clear();
        }
        self.attributes.entry((base.clone(), value)).or_insert_with(|| base.clone().with(key, value)).clone()
    }
}

fn of_operation(device: &Attributes, function: &Function) -> Attributes {
    device.clone().with(keys::NCCL_OPERATION, function.name.trim_end_matches("Config"))
}

/// The kernel gives one more than the kind, or zero.
pub fn copy_kind_name(number: u64) -> Option<&'static str> {
    COPY_KINDS.get(number.checked_sub(1)? as usize).copied()
}

pub fn of_collective(device: &Attributes, function: &Function, communicator: u64, rank: i32) -> Attributes {
    let hash = communicator >> packing::RANKS_BITS.0;
    let ranks = (communicator ^ hash << packing::RANKS_BITS.0) as u32;
    of_operation(device, function)
        .with_optional(keys::NCCL_COMMUNICATOR, (hash != 0).then(|| format!("{hash:010x}")))
        .with_optional(keys::NCCL_RANK, u32::try_from(rank).ok())
        .with_optional(keys::NCCL_RANKS, (ranks != 0).then_some(ranks))
}
