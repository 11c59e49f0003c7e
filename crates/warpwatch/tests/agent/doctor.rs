//! `warpwatch doctor`, on a node where all is well and with each thing taken away.

use std::process::Command;

use serde_json::Value;
use warpwatch_testkit::SimulatedGpu;

use crate::*;

/// The exit status, each check that is neither ok nor skipped as `name=status`, and all that was printed.
fn examine(doctor: AgentBuilder) -> (i32, String, String) {
    let output = doctor.flags("--json").command().output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let faults = report["checks"].as_array().unwrap().iter().filter(|check| check["fix"].is_string());
    // The machine that runs the tests may itself be a container.
    let faults = faults.filter(|check| check["name"] != "host_pid" || check["status"] != "warning");
    let faults = Vec::from_iter(faults.map(|check| format!("{}={}", check["name"], check["status"]).replace('"', "")));
    assert_eq!(report["ok"], output.status.success());
    (output.status.code().unwrap(), faults.join(" "), report.to_string())
}

#[test]
fn each_missing_thing_is_named_with_its_fix() {
    let (node, receiver) = (Node::new(), Receiver::plain());
    let (mut gpu, (_, covered)) = (SimulatedGpu::new(&node.workshop, 2), node.pod(0));
    gpu.set("0.processes", format!("{}:1", covered.pid()));
    let running = agent().gpu(&gpu).start();
    let doctor = |gpu: &SimulatedGpu| agent().gpu(gpu).otlp(&receiver.endpoint, "grpc").asking(&running, "doctor");
    let nobody = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];
    let closed = format!("http://127.0.0.1:{}", warpwatch_testkit::daemon::free_port());
    std::fs::create_dir(node.workshop.path("empty")).unwrap();
    for (doctor, status, faults, words) in [
        (doctor(&gpu), 0, "", "2 GPUs: Simulated GPU, with driver 595.45.04"),
        (doctor(&gpu).under(nobody), 1, "privileges=failed probes=failed coverage=warning", "CAP_SYS_PTRACE"),
        (
            doctor(&gpu).under(["unshare", "--pid", "--fork", "--mount-proc"]),
            1,
            "host_pid=failed coverage=warning",
            "hostPID: true",
        ),
        (doctor(&gpu).env("WARPWATCH_SYS_ROOT", node.workshop.path("empty")), 1, "btf=failed", "CONFIG_DEBUG_INFO_BTF"),
        (doctor(&gpu).env("WARPWATCH_NVML_LIBRARY", "/nonexistent"), 1, "driver=failed", "nvidia.access"),
        (doctor(&gpu).otlp(&closed, "grpc").env("OTEL_EXPORTER_OTLP_TIMEOUT", "500"), 1, "otlp=failed", &closed),
        (doctor(&gpu).flags(KERNELS[2]), 0, "probes=warning", "Linux 6.6"),
        (doctor(&gpu).flags(&format!("--listen {}", &closed[7..])), 0, "agent=warning", "no agent answers"),
    ] {
        let found = examine(doctor);
        assert!((found.0, found.1.as_str()) == (status, faults) && found.2.contains(words), "{faults}: {found:?}");
    }

    let uncovered = Workload::start(&mut Command::new(&node.caller));
    gpu.set_all("", &format!("1.processes {}:1, 1.ecc_uncorrected 2", uncovered.pid()));
    let text =
        warpwatch_testkit::build::run(&mut doctor(&gpu).command()).split_whitespace().collect::<Vec<_>>().join(" ");
    let gap = format!("warning coverage Calls are not counted: process {} (caller) maps no file", uncovered.pid());
    assert!(text.contains(&gap) && text.contains(&format!("{} is degraded. Fix:", SimulatedGpu::uuid(1))), "{text}");
    gpu.set("1.all", "error 15");
    assert!(examine(doctor(&gpu)).1.starts_with("driver=failed"));
}
