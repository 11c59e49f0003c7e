//! What capture needs from the kernel, and whether a probe really works.

use std::fs;

use rustix::thread::CapabilitySet;
use warpwatch_probe::{Feature, Options};
use warpwatch_process::HOST_PID_NAMESPACE;

use super::{Check, patiently};
use crate::settings::Settings;

const OLDEST: (u32, u32) = (5, 10);
const WITH_UPROBE_MULTI: (u32, u32) = (6, 6);

pub async fn check(settings: &Settings) -> Vec<Check> {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let held = rustix::thread::capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
    let host_pid = host_pid(&settings.probe);
    if !settings.cuda {
        let skipped = |name| Check::skipped(name, "--cuda is off.");
        return vec![
            Check::ok("kernel", format!("Linux {release}.")),
            skipped("btf"),
            privileges(held, false, false),
            host_pid,
            skipped("probes"),
        ];
    }
    let options = settings.probe.clone();
    let trial = patiently(move || warpwatch_probe::trial(&options).map_err(|error| error.to_string())).await;
    let trial = trial.unwrap_or_else(|| Err("loading the BPF programs hangs".into()));
    let needs_sys_admin = trial.is_err() && version(&release).is_some_and(|version| version < WITH_UPROBE_MULTI);
    vec![
        kernel(&release, trial.is_ok()),
        btf(&settings.probe),
        privileges(held, true, needs_sys_admin),
        host_pid,
        probes(trial),
    ]
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|letter: char| !letter.is_ascii_digit()).map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Distributions carry features back into old versions, so a probe that works beats the number.
fn kernel(release: &str, probes_work: bool) -> Check {
    match version(release) {
        Some(version) if version < OLDEST && !probes_work => Check::failed(
            "kernel",
            format!("Linux {release} is older than 5.10."),
            "Upgrade the kernel, or read only the devices with --cuda off.",
        ),
        _ => Check::ok("kernel", format!("Linux {release}.")),
    }
}

fn btf(options: &Options) -> Check {
    let path = options.sys_root.join("kernel/btf/vmlinux");
    match fs::File::open(&path) {
        Ok(_) => Check::ok("btf", format!("{} is there.", path.display())),
        Err(error) => Check::failed(
            "btf",
            format!("{} cannot be read: {error}.", path.display()),
            "Use a kernel with CONFIG_DEBUG_INFO_BTF, as every current distribution has, and have /sys mounted.",
        ),
    }
}

fn privileges(held: CapabilitySet, captures: bool, needs_sys_admin: bool) -> Check {
    use CapabilitySet as Cap;
    let needs = [
        (
            !captures || held.contains(Cap::SYS_ADMIN) || !needs_sys_admin && held.contains(Cap::BPF | Cap::PERFMON),
            "CAP_SYS_ADMIN, or from Linux 6.6 CAP_BPF with CAP_PERFMON, to load probes",
        ),
        (held.contains(Cap::SYS_PTRACE), "CAP_SYS_PTRACE, to see other users' processes"),
        (
            !captures || held.intersects(Cap::DAC_READ_SEARCH | Cap::DAC_OVERRIDE),
            "CAP_DAC_READ_SEARCH, to read their libraries",
        ),
    ];
    let missing = Vec::from_iter(needs.iter().filter(|(is_met, _)| !is_met).map(|(_, what)| *what));
    let verdict = if captures { Check::failed } else { Check::warning };
    match missing.is_empty() {
        true => Check::ok("privileges", "It has the capabilities that it needs."),
        false => verdict(
            "privileges",
            format!("It lacks {}.", missing.join("; ")),
            "Run it with sudo, or add these to the container's securityContext as the chart does.",
        ),
    }
}

fn host_pid(options: &Options) -> Check {
    const FIX: &str = "Set hostPID: true in the pod, or give docker --pid=host.";
    let first = fs::read_to_string(options.proc.entry(1, "comm")).unwrap_or_default();
    match options.proc.pid_namespace() {
        Some(HOST_PID_NAMESPACE) => Check::ok("host_pid", "It sees all of the node's processes."),
        // As under kind.
        _ if ["systemd", "init"].contains(&first.trim()) => Check::warning(
            "host_pid",
            "It is not in the machine's own PID namespace, and sees only the processes in this one.",
            format!("Nothing, if the node is itself a container. {FIX}"),
        ),
        _ => Check::failed(
            "host_pid",
            "It has a PID namespace of its own, and sees no other container's processes.",
            FIX,
        ),
    }
}

fn probes(trial: Result<Vec<(&str, bool)>, String>) -> Check {
    let features = match trial {
        Ok(features) => Vec::from_iter(features.into_iter().filter_map(|(name, works)| works.then_some(name))),
        Err(error) => {
            let (cause, fix) = error.rsplit_once("; ").unwrap_or((&error, "run again with --log-level debug"));
            return Check::failed(
                "probes",
                format!("No call would be counted: {cause}."),
                format!("Mend what failed above; {fix}."),
            );
        }
    };
    match features.contains(&Feature::UprobeMulti.name()) {
        true => Check::ok("probes", format!("A trial probe works, with {}.", features.join(", "))),
        false => Check::warning(
            "probes",
            "A trial probe works. Without uprobe_multi there is room for few, so rare functions are not counted.",
            "Linux 6.6 or later lifts that limit.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::Verdict;

    #[test]
    fn an_old_kernel_fails_unless_its_probes_work() {
        for (release, probes_work, expected) in [
            ("5.4.0-216-generic", false, Verdict::Failed),
            ("4.18.0-553.el8_10.x86_64", true, Verdict::Ok),
            ("5.10+", false, Verdict::Ok),
            ("10.1", false, Verdict::Ok),
        ] {
            assert_eq!(kernel(release, probes_work).status, expected, "{release}");
        }
    }
}
