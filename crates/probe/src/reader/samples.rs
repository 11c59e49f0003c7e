//! Turns the growth of one kernel cell into samples.

use warpwatch_model::{Attributes, Histogram, Metric, Sample, keys};

use crate::FUNCTIONS;
use crate::kernel::types::{bucket, cell, cell_key, series};

const COPY_KINDS: [&str; 5] =
    ["MemcpyHostToHost", "MemcpyHostToDevice", "MemcpyDeviceToHost", "MemcpyDeviceToDevice", "MemcpyDefault"];

pub fn push(samples: &mut Vec<Sample>, key: &cell_key, growth: cell) {
    let Some(function) = FUNCTIONS.get(usize::from(key.function)) else { return };
    let named = || Attributes::of(keys::CUDA_FUNCTION, function.name);
    let index = (key.index as u32 != bucket::BUCKET_OF_ZEROS.0).then_some(key.index);
    let histogram = |per_unit: f64| Histogram::of(index, growth.count, growth.sum as f64 / per_unit);
    let kind = series(key.series.into());

    if matches!(kind, series::SERIES_CALLS | series::SERIES_GRID | series::SERIES_COPY) {
        samples.push(Sample::new(Metric::Calls, named(), growth.count));
        samples.extend(function.operation.calls_metric().map(|metric| Sample::plain(metric, growth.count)));
    }
    samples.extend(match kind {
        series::SERIES_CALLS => function.operation.bytes_metric().map(|metric| Sample::plain(metric, growth.sum)),
        series::SERIES_GRID => Some(Sample::plain(Metric::GridSize, histogram(1.0))),
        series::SERIES_BLOCK => Some(Sample::plain(Metric::BlockSize, histogram(1.0))),
        series::SERIES_COPY => (COPY_KINDS.get(usize::from(key.copy_kind)))
            .map(|&kind| Sample::new(Metric::Copies, Attributes::of(keys::MEMCPY_KIND, kind), histogram(1.0))),
        series::SERIES_DURATION => Some(Sample::new(Metric::CallDuration, named(), histogram(1e9))),
        series::SERIES_ERROR => {
            let attributes = named().with(keys::ERROR_TYPE, function.error_name(key.index));
            Some(Sample::new(Metric::CallErrors, attributes, growth.count))
        }
        series::SERIES_ALLOCATED => Some(Sample::plain(Metric::AllocatedBytes, growth.sum)),
        series::SERIES_FREED => Some(Sample::plain(Metric::FreedBytes, growth.sum)),
        _ => None,
    });
}
