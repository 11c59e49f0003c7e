//! What a workload's own calls say about why it is slow.

use super::{Finding, SATURATED};
use crate::units::{bytes, grouped, percent, time};
use crate::view::{Call, Calls, Family};

pub const SYNCHRONIZATION: &str = "synchronization";

const BLOCKED_SHARE: f64 = 0.5;
const COPYING_SHARE: f64 = 0.3;
const ALLOCATING_SHARE: f64 = 0.1;
const ALLOCATING_CALLS: f64 = 100.0;
/// Below this, a blocking copy's time is the wait for the work before it.
const SMALL_COPY: f64 = 64.0 * 1024.0;
/// An asynchronous copy that takes longer has blocked, as one to pageable memory does.
const ENQUEUING: f64 = 50e-6;
/// About what PCIe 3 can carry, and 40% of PCIe 4.
const FULL_BUS: f64 = 10e9;
const MANY_LAUNCHES: f64 = 10_000.0;
const TINY_KERNEL: f64 = 25e-6;
const HUNG: f64 = 60.0;

/// `busy` is the share of the time in which its GPUs worked for it.
pub fn findings(calls: &Calls, busy: Option<f64>) -> Vec<Finding> {
    [blocked(calls), tiny_launches(calls, busy), copies(calls), churn(calls)].into_iter().flatten().collect()
}

/// A collective that waits for its peers keeps a GPU fully busy, so being busy only puts the verdict off.
pub fn hung(calls: &Calls, busy: Option<f64>, watched: f64) -> Option<Finding> {
    let limit = if busy.is_none_or(|busy| busy >= SATURATED) { HUNG } else { watched.min(HUNG) };
    (calls.pending >= limit && calls.pending > 0.0).then(|| Finding {
        kind: "hung_call",
        title: "Stuck in one call",
        evidence: format!("A CUDA call has not returned for {}.", time(calls.pending)),
        advice: "Look for a rank that has stopped or lags, on this node or another, and for Xid errors in the agent's \
                 log. `py-spy dump` shows where a Python process stands.",
        numbers: [("pending_seconds", calls.pending)].into(),
    })
}

fn has_small_copies(calls: &Calls) -> bool {
    calls.copied_bytes < SMALL_COPY * calls.copies
}

fn blocked(calls: &Calls) -> Option<Finding> {
    let blocks = |call: &Call| !call.is_async() || call.time > Some(ENQUEUING * call.rate);
    let small_copies = calls.in_family(Family::Copy).filter(|call| has_small_copies(calls) && blocks(call));
    let waits = calls.in_family(Family::Synchronization).chain(small_copies);
    let (share, rate) = (calls.share(waits.clone()), rate(waits.clone()));
    let longest = longest(waits).filter(|_| share >= BLOCKED_SHARE)?;
    Some(Finding {
        kind: SYNCHRONIZATION,
        title: "Blocked in synchronization",
        evidence: format!(
            "It spent {} of the time waiting for the GPU, in {} calls a second, most of it in {}. After each wait the \
             GPU has nothing queued.",
            percent(share),
            grouped(rate),
            longest.function
        ),
        advice: "Wait less often. Keep .item(), .cpu() and printing of tensors out of the inner loop, copy with \
                 non_blocking=True from pinned memory, and order streams with events.",
        numbers: [("time_share", share), ("calls_per_second", rate)].into(),
    })
}

fn tiny_launches(calls: &Calls, busy: Option<f64>) -> Option<Finding> {
    let rate = calls.kernel_launches / calls.gpus;
    let each = busy.unwrap_or(1.0) / rate;
    (rate >= MANY_LAUNCHES && each <= TINY_KERNEL).then(|| Finding {
        kind: "tiny_launches",
        title: "Bound by tiny launches",
        evidence: format!(
            "It launched {} kernels a second on each GPU, which ran for at most {} each on average. Launching such \
             a kernel takes about as long as running it.",
            grouped(rate),
            time(each.max(1e-6))
        ),
        advice: "Give each launch more to do: a larger batch, fused kernels as from torch.compile, or a CUDA graph.",
        numbers: [("launches_per_second", rate), ("kernel_seconds", each)].into(),
    })
}

fn copies(calls: &Calls) -> Option<Finding> {
    let share = calls.share(calls.in_family(Family::Copy));
    let (to_device, to_host) = (calls.bytes_to_device / calls.gpus, calls.bytes_to_host / calls.gpus);
    let is_bound = share >= COPYING_SHARE && !has_small_copies(calls) || to_device.max(to_host) >= FULL_BUS;
    is_bound.then(|| Finding {
        kind: "copies",
        title: "Bound by copies",
        evidence: format!(
            "It copied {} a second to each GPU and {} back, in copies of {} on average, and spent {} of the time in \
             those calls.",
            bytes(to_device),
            bytes(to_host),
            bytes(calls.copied_bytes / calls.copies),
            percent(share)
        ),
        advice: "Copy from pinned memory on a stream of its own, so that copying overlaps computing. Keep data on \
                 the GPU, and send it in a smaller type.",
        numbers: [
            ("time_share", share),
            ("bytes_per_second_to_device", to_device),
            ("bytes_per_second_to_host", to_host),
        ]
        .into(),
    })
}

fn churn(calls: &Calls) -> Option<Finding> {
    let all = calls.in_family(Family::Allocation);
    // Those from a pool are made to be frequent.
    let (share, rate) = (calls.share(all.clone()), rate(all.filter(|call| !call.is_async())) / calls.gpus);
    (share >= ALLOCATING_SHARE || rate >= ALLOCATING_CALLS).then(|| Finding {
        kind: "allocation_churn",
        title: "Bound by allocation churn",
        evidence: format!(
            "It allocated or freed memory {} times a second on each GPU, took {} a second anew, and spent {} of the \
             time on it. Freeing waits for the GPU.",
            grouped(rate),
            bytes(calls.allocated_bytes / calls.gpus),
            percent(share)
        ),
        advice: "Reuse buffers, or take them from a pool with cudaMallocAsync. In PyTorch, drop empty_cache() from \
                 the loop, and if memory is nearly full set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
        numbers: [("time_share", share), ("calls_per_second", rate)].into(),
    })
}

fn rate<'a>(calls: impl Iterator<Item = &'a Call>) -> f64 {
    calls.fold(0.0, |sum, call| sum + call.rate)
}

fn longest<'a>(calls: impl Iterator<Item = &'a Call>) -> Option<&'a Call> {
    calls.max_by(|a, b| a.time.unwrap_or(0.0).total_cmp(&b.time.unwrap_or(0.0)))
}
