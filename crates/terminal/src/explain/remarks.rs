//! What is said beside the findings: how a workload did, and what could not be checked.

use warpwatch_model::Source;

use super::{SATURATED, gpus_that_count, is_active, is_uneven};
use crate::units::{grouped, percent};
use crate::view::{Family, View, Workload};

const MOSTLY_IDLE: f64 = 0.5;

pub fn summary(view: &View, workload: &Workload) -> String {
    let gpus = gpus_that_count(view, workload);
    let measured = Vec::from_iter(gpus.iter().filter_map(|gpu| Some((gpu.label.as_str(), gpu.busy?))));
    let least = measured.iter().min_by(|a, b| a.1.total_cmp(&b.1));
    let gpus = least.map(|&(label, least)| match measured.len() {
        1 => format!("GPU {label} was {} busy.", percent(least)),
        count => {
            let most = measured.iter().map(|&(_, busy)| busy).fold(least, f64::max);
            format!("Its {count} GPUs were from {} (GPU {label}) to {} busy.", percent(least), percent(most))
        }
    });
    let calls = workload.calls.as_ref().map(|calls| match calls.rate() {
        _ if workload.processes.is_empty() => "It runs no GPU process.".into(),
        0.0 => "It made no CUDA call.".into(),
        rate => format!("It made {} calls a second, {} of them launches.", grouped(rate), grouped(calls.launches)),
    });
    Vec::from_iter([gpus, calls].into_iter().flatten()).join(" ")
}

/// `busy` is that of its least busy GPU.
pub fn remarks(view: &View, workload: &Workload, busy: Option<f64>, found_nothing: bool) -> Vec<String> {
    let calls = || workload.calls.iter().flat_map(|calls| &calls.functions);
    let is_untimed = |family| calls().any(|call| call.family() == family && call.is_untimed());
    let is_saturated = busy >= Some(SATURATED);
    let counted = gpus_that_count(view, workload);
    let unused = view.gpus_of(workload).filter(|gpu| counted.iter().all(|other| other.uuid != gpu.uuid));
    let unused = Vec::from_iter(unused.map(|gpu| gpu.label.as_str())).join(", ");
    let about_unused = format!("It did nothing on GPU {unused}.");
    let remarks = [
        (!unused.is_empty(), about_unused.as_str()),
        (is_uneven(view, workload), "If its GPUs work together, the busy ones may be waiting for the least busy."),
        (
            found_nothing && is_active(workload) && busy.is_some_and(|busy| busy < MOSTLY_IDLE),
            "Its GPU was mostly idle all the same, so the time goes outside CUDA: to loading data, the network, its own \
             code, or waiting for requests.",
        ),
        (
            is_saturated && calls().any(|call| call.rate > 0.0 && call.function.starts_with("nccl")),
            "A GPU that waits for another rank counts as busy. If the job is slow, look at its other pods too.",
        ),
        (workload.is_uncovered, "Some of its calls are not counted; `warpwatch doctor` says why."),
        (is_untimed(Family::Synchronization), "Its calls are not timed, so waiting was not checked; see --timing."),
        (
            !is_saturated && is_untimed(Family::Copy),
            "Some of its copies were not timed, and those to or from pageable memory block. --timing all would show them.",
        ),
        (
            busy.is_none() && is_active(workload),
            "How busy its GPU was is unknown. If it was fully busy, waiting for it is no fault.",
        ),
        (
            !workload.processes.is_empty() && workload.pressure.cpu.is_none(),
            "Stalls on CPU, memory and I/O were not checked: it has no cgroup of its own with pressure files.",
        ),
    ];
    remarks.into_iter().filter(|(applies, _)| *applies).map(|(_, remark)| remark.into()).collect()
}

pub fn about_node(view: &View) -> Vec<String> {
    let lost = |source| match source {
        Source::Cuda => Some("Calls were not checked"),
        Source::Nvml if view.gpus.is_empty() => Some("The GPUs were not checked"),
        Source::Pods => Some("Pods may lack their names"),
        _ => None,
    };
    view.down.iter().filter_map(|(source, reason)| Some(format!("{}: {reason}.", lost(*source)?))).collect()
}
