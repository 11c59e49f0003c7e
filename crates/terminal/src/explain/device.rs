//! What a workload's GPUs say about why it is slow.

use super::Finding;
use crate::units::{grouped, percent};
use crate::view::{Gpu, Use, View, Workload};

const THROTTLED_SHARE: f64 = 0.2;
const NEIGHBOURS_SHARE: f64 = 0.1;
/// Where the driver does not say who used the time.
const NEIGHBOURS_LAUNCHES: f64 = 100.0;

pub fn findings(view: &View, workload: &Workload) -> Vec<Finding> {
    let throttles =
        view.gpus_of(workload).flat_map(|gpu| gpu.throttles.iter().map(move |(reason, share)| (gpu, reason, *share)));
    let weight = |&(_, reason, share): &(_, &String, f64)| (reason != Gpu::POWER_CAP, (share * 1e3) as u32);
    let worst = throttles.filter(|&(.., share)| share >= THROTTLED_SHARE).max_by_key(weight);
    let throttled = worst.map(|(gpu, reason, share)| throttled(gpu, reason, share));
    throttled.into_iter().chain(view.gpus_of(workload).filter_map(|gpu| neighbours(view, workload, gpu))).collect()
}

fn throttled(gpu: &Gpu, reason: &str, share: f64) -> Finding {
    let (cause, advice) = match reason {
        Gpu::POWER_CAP => (
            "its power limit",
            "Under full load this is usual. If `nvidia-smi -q -d POWER` shows a limit below the board's highest, raise it.",
        ),
        "sw_thermal" | "hw_thermal" => ("heat", "Have the node's cooling checked, and move the job if it goes on."),
        "hw_power_brake" | "hw_slowdown" => {
            ("the hardware's own protection", "Have the node's power supplies and cooling checked, and move the job.")
        }
        _ => ("a clock setting", "See `nvidia-smi -q -d CLOCK,PERFORMANCE` for clocks that someone has locked."),
    };
    let readings = [
        gpu.hertz.map(|hertz| format!("{} MHz", grouped(hertz / 1e6))),
        gpu.celsius.map(|celsius| format!("{celsius:.0} °C")),
        gpu.watts.map(|watts| {
            gpu.watts_limit.map_or(format!("{watts:.0} W"), |limit| format!("{watts:.0} of {limit:.0} W"))
        }),
    ];
    let readings = Vec::from_iter(readings.into_iter().flatten()).join(", ");
    let now = if readings.is_empty() { readings } else { format!(" It is at {readings}.") };
    Finding {
        kind: "gpu_throttled",
        title: "GPU throttled",
        evidence: format!(
            "GPU {} was slowed by {cause} ({reason}) for {} of the time.{now}",
            gpu.label,
            percent(share)
        ),
        advice,
        numbers: [("throttled_share", share)].into(),
    }
}

fn neighbours(view: &View, workload: &Workload, gpu: &Gpu) -> Option<Finding> {
    let others = view.workloads_on(gpu).filter(|other| other.key != workload.key);
    let mut others = Vec::from_iter(others.map(|other| (&other.name, &other.devices[&gpu.uuid])));
    others.retain(|(_, used)| used.busy.map_or(used.launches > 0.0, |busy| busy > 0.0));
    let weight = |used: &Use| (used.busy.unwrap_or(0.0), used.launches);
    others.sort_by(|a, b| weight(b.1).partial_cmp(&weight(a.1)).unwrap_or(std::cmp::Ordering::Equal));
    let share = others.iter().filter_map(|(_, used)| used.busy).fold(0.0, |sum, busy| sum + busy);
    let launches = others.iter().fold(0.0, |sum, (_, used)| sum + used.launches);
    let is_measured = others.iter().any(|(_, used)| used.busy.is_some());
    let (is_crowded, what) = match is_measured {
        true => (share >= NEIGHBOURS_SHARE, format!("used it for {} of the time", percent(share))),
        false => (launches >= NEIGHBOURS_LAUNCHES, format!("launched {} kernels a second on it", grouped(launches))),
    };
    let more = if others.len() > 1 { format!(" and {} more", others.len() - 1) } else { String::new() };
    let (first, _) = others.first().filter(|_| is_crowded)?;
    let numbers = is_measured.then_some(("neighbours_share", share)).into_iter();
    Some(Finding {
        kind: "neighbour",
        title: "A neighbour on the same GPU",
        evidence: format!("GPU {} is shared with {first}{more}, which {what}.", gpu.label),
        advice: "Give it a GPU or a MIG slice of its own. Processes that share a GPU take turns on it.",
        numbers: numbers.chain([("neighbours_launches_per_second", launches)]).collect(),
    })
}
