//! Whether the GPUs can be read, and whose calls would not be counted.

use std::collections::BTreeSet;

use warpwatch_devices::{DrmGpus, NvidiaGpus, Round};
use warpwatch_model::{Metric, Observation, Status, keys};
use warpwatch_probe::Options;
use warpwatch_process::HOST_PID_NAMESPACE;
use warpwatch_terminal::name_of;

use super::{Check, patiently};
use crate::settings::Settings;

const MOST_NAMED: usize = 20;

pub async fn check(settings: &Settings, is_driver_paused: bool, agent: Option<&Observation>) -> [Check; 2] {
    if is_driver_paused {
        let fix = "Wait for the upgrade or the MIG change to end.";
        let paused = Check::warning("driver", "The GPU Operator has paused the driver's clients.", fix);
        return [paused, Check::skipped("coverage", "The driver is paused.")];
    }
    let options = settings.devices.clone();
    let rounds = patiently(move || {
        let mut nvidia = NvidiaGpus::new(options.clone());
        // The first round can end before a slow GPU has answered.
        nvidia.read();
        (nvidia.read(), DrmGpus::new(options).read())
    })
    .await;
    let Some((nvidia, drm)) = rounds else {
        let hung = Check::failed(
            "driver",
            "The driver does not answer.",
            "See dmesg for Xid errors. The node may need a reboot.",
        );
        return [hung, Check::skipped("coverage", "The driver does not answer.")];
    };
    [driver(&nvidia, &drm), coverage(settings, &nvidia, agent).await]
}

fn driver(nvidia: &Round, drm: &Round) -> Check {
    let states = [nvidia, drm].into_iter().flat_map(|round| &round.report.node);
    let states = Vec::from_iter(states.filter(|it| it.metric == Metric::HardwareStatus && it.value.magnitude() > 0.0));
    let boards = states.iter().map(|it| &it.attributes).filter(|it| it.get(keys::HW_PARENT).is_none());
    let unwell = Vec::from_iter(boards.clone().filter_map(|board| {
        let state = board.text(keys::HW_STATE).filter(|state| *state != "ok")?;
        Some(format!("{} is {state}", board.text(keys::HW_ID)?))
    }));
    let models = BTreeSet::from_iter(boards.clone().filter_map(|board| board.text(keys::HW_MODEL)));
    let version = boards.clone().find_map(|board| board.text(keys::HW_DRIVER_VERSION));
    let version = version.map(|version| format!(", with driver {version}")).unwrap_or_default();
    let count = boards.count();
    let found =
        format!("{count} GPU{}: {}{version}.", if count == 1 { "" } else { "s" }, Vec::from_iter(models).join(", "));
    let verdict = if unwell.iter().any(|it| it.ends_with(" failed")) { Check::failed } else { Check::warning };
    const REACH: &str =
        "Check that nvidia-smi works on the node. In a pod, choose the chart's nvidia.access for this platform.";
    match &nvidia.status {
        // With another vendor's GPUs and no trace of NVIDIA's driver, nothing is amiss.
        Status::Down(reason) if drm.report.devices.is_empty() || !reason.contains("was not found") => {
            Check::failed("driver", format!("{reason}."), REACH)
        }
        _ if count == 0 => Check::failed("driver", "The driver shows no GPU.", REACH),
        _ if unwell.is_empty() => Check::ok("driver", found),
        _ => verdict(
            "driver",
            format!("{found} {}.", unwell.join("; ")),
            "The agent's log says why. Drain the node, and reset the GPU.",
        ),
    }
}

async fn coverage(settings: &Settings, nvidia: &Round, agent: Option<&Observation>) -> Check {
    if !settings.cuda {
        return Check::skipped("coverage", "--cuda is off.");
    }
    let (options, pids) = (settings.probe.clone(), Vec::from_iter(nvidia.cuda_pids.keys().copied()));
    let count = pids.len();
    let gaps = patiently(move || Vec::from_iter(pids.into_iter().filter_map(|pid| gap(&options, pid)))).await;
    let mut gaps =
        gaps.unwrap_or_else(|| vec!["a file that a GPU process maps cannot be read, as its file system hangs".into()]);
    let unknown = nvidia.report.node.iter().filter(|sample| sample.metric == Metric::UnattributedProcesses);
    let unknown = unknown.fold(0.0, |sum, sample| sum + sample.value.magnitude());
    // With the host's pids, these are processes that have just ended.
    if unknown > 0.0 && settings.probe.proc.pid_namespace() != Some(HOST_PID_NAMESPACE) {
        let detail = format!("{unknown} of the driver's processes cannot be found here.");
        return Check::warning("coverage", detail, "See host_pid.");
    }
    if gaps.is_empty() {
        let resources = agent.iter().flat_map(|agent| &agent.snapshot.resources);
        let uncovered = resources.filter(|resource| resource.select().of(Metric::UncoveredProcesses).sum() > Some(0.0));
        gaps.extend(
            uncovered.map(|it| format!("the running agent has no probe in a process of {}", name_of(&it.labels))),
        );
    }
    let more = gaps.len().checked_sub(MOST_NAMED + 1).map(|more| format!("; and {} more", more + 1));
    gaps.truncate(MOST_NAMED);
    match gaps.is_empty() {
        true if nvidia.status != Status::Up => {
            Check::skipped("coverage", "Only NVIDIA's driver can list its processes.")
        }
        true if count == 0 => Check::ok("coverage", "No CUDA process runs now."),
        true => {
            Check::ok("coverage", format!("Every CUDA process maps a file that can be probed ({count} of {count})."))
        }
        false => Check::warning(
            "coverage",
            format!("Calls are not counted: {}{}.", gaps.join("; "), more.unwrap_or_default()),
            "`warpwatch inspect PID` lists its files. A program with a stripped cudart inside needs --cuda-api both or \
             driver, and a file with no safe site --allow-single-step.",
        ),
    }
}

fn gap(options: &Options, pid: u32) -> Option<String> {
    let files = warpwatch_probe::inspect(options, pid);
    // One that has just ended is no gap.
    let name = options.proc.process(pid).ok()?.executable.unwrap_or_default();
    let why = match files {
        Ok(files) if files.iter().flat_map(|file| &file.functions).any(|it| it.probe_offset.is_some()) => return None,
        Ok(files) if files.iter().any(|file| !file.functions.is_empty()) => "has no safe site for a probe".into(),
        Ok(_) => "maps no file with a CUDA function".into(),
        Err(error) => format!("cannot be looked into: {error}"),
    };
    Some(format!("process {pid} ({name}) {why}"))
}
