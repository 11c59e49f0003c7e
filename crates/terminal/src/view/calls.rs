//! One workload's calls over a window.

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Buckets, Selection, keys};

/// Rates are per second, and for all of its GPUs together.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    pub functions: Vec<Call>,
    /// How many GPUs they went to, and at least one.
    pub gpus: f64,
    /// Of kernels and of graphs, without those that were only captured.
    pub launches: f64,
    pub kernel_launches: f64,
    pub copies: f64,
    pub copied_bytes: f64,
    pub bytes_to_device: f64,
    pub bytes_to_host: f64,
    pub allocated_bytes: f64,
    /// The age in seconds of the oldest call that has not returned.
    pub pending: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Call {
    pub function: String,
    pub rate: f64,
    pub errors: f64,
    pub median: Option<f64>,
    pub slowest_percent: Option<f64>,
    /// Seconds spent in it in each second. Where only some calls are timed, they stand for all.
    pub time: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Synchronization,
    Copy,
    Allocation,
    Other,
}

impl Call {
    pub fn family(&self) -> Family {
        let has_any = |words: &[&str]| words.iter().any(|word| self.function.contains(word));
        match () {
            () if has_any(&["Synchronize"]) => Family::Synchronization,
            () if has_any(&["Memcpy"]) => Family::Copy,
            () if has_any(&["Alloc", "Malloc", "Free", "egister", "MemCreate", "MemRelease", "MemMap", "MemUnmap"]) => {
                Family::Allocation
            }
            () => Family::Other,
        }
    }

    pub fn is_untimed(&self) -> bool {
        self.rate >= 1.0 && self.time.is_none()
    }

    pub fn is_async(&self) -> bool {
        self.function.ends_with("Async")
    }
}

impl Calls {
    pub(super) fn of(all: &Selection, seconds: f64) -> Self {
        let rate = |series: Selection| series.sum().unwrap_or(0.0) / seconds;
        let bytes = |kind| all.of(Copies).having(keys::MEMCPY_KIND, kind).histogram().sum() / seconds;
        let by_name = all.by(keys::CUDA_FUNCTION).into_iter().map(|(name, own)| {
            let (calls, durations) = (rate(own.of(Metric::Calls)), own.of(CallDuration).histogram());
            // A call counts when it starts and is timed when it returns, which can be in the next window.
            let for_each_timed = (calls * seconds / durations.count() as f64).max(1.0);
            Call {
                function: name.to_string(),
                rate: calls,
                errors: rate(own.of(CallErrors)),
                median: durations.quantile(Buckets::SECONDS, 0.5),
                slowest_percent: durations.quantile(Buckets::SECONDS, 0.99),
                time: (durations.count() > 0).then(|| durations.sum() * for_each_timed / seconds),
            }
        });
        let collectives = all.of(NcclCalls).by(keys::NCCL_OPERATION).into_iter();
        let collectives =
            collectives.map(|(name, own)| Call { function: name.to_string(), rate: rate(own), ..Call::default() });
        Self {
            functions: by_name.chain(collectives).collect(),
            gpus: all.of(Metric::Calls).filter(|it| it.value.magnitude() > 0.0).by(keys::HW_ID).len().max(1) as f64,
            launches: rate(launches_that_ran(all)),
            kernel_launches: rate(launches_that_ran(all).of(KernelLaunches)),
            copies: rate(all.of(Copies)),
            copied_bytes: all.of(Copies).histogram().sum() / seconds,
            bytes_to_device: bytes("MemcpyHostToDevice"),
            bytes_to_host: bytes("MemcpyDeviceToHost"),
            allocated_bytes: rate(all.of(AllocatedBytes)),
            pending: all.of(PendingAge).max().unwrap_or(0.0),
        }
    }

    pub fn rate(&self) -> f64 {
        self.functions.iter().fold(0.0, |sum, call| sum + call.rate)
    }

    pub fn in_family(&self, family: Family) -> impl Iterator<Item = &Call> + Clone {
        self.functions.iter().filter(move |call| call.family() == family)
    }

    /// The share of the time that these took, for each GPU. Several threads can be in them at once.
    pub fn share<'a>(&self, calls: impl IntoIterator<Item = &'a Call>) -> f64 {
        (calls.into_iter().filter_map(|call| call.time).fold(0.0, |sum, time| sum + time) / self.gpus).min(1.0)
    }
}

pub(super) fn launches_that_ran<'a>(all: &Selection<'a>) -> Selection<'a> {
    all.filter(|series| {
        matches!(series.metric, KernelLaunches | GraphLaunches) && series.attributes.get(keys::CAPTURED).is_none()
    })
}
