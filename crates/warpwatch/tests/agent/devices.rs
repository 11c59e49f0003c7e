//! Readings through the real nvml-wrapper from the simulated NVML.

use std::fs;

use warpwatch_testkit::{SimulatedGpu, eventually_eq};

use crate::*;

const MEBIBYTE: f64 = 1024.0 * 1024.0;
const POWER: &str = "hw_power_watts";
const WORKLOAD_MEMORY: &str = "gpu_workload_memory_usage_bytes";

#[test]
fn readings_are_in_base_units_and_carry_the_devices_identity() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 2);
    gpu.set("1.processes", format!("{}:{}", std::process::id(), 20_480u64 << 20));
    let agent = agent().gpu(&gpu).flags("--cuda off").start();
    let scrape = agent.scrape();
    let second = scrape.having(&[
        ("hw.id", &SimulatedGpu::uuid(1)),
        ("hw.name", "Simulated GPU"),
        ("hw.vendor", "NVIDIA"),
        ("hw.driver_version", "595.45.04"),
        ("gpu.index", "1"),
        ("gpu.pci_address", "0000:3c:00.0"),
        ("k8s.node.name", "n1"),
    ]);
    for (name, expected) in [
        ("hw_gpu_memory_usage_bytes", 20_480.0 * MEBIBYTE),
        ("hw_gpu_memory_limit_bytes", 81_920.0 * MEBIBYTE),
        ("gpu_memory_reserved_bytes", 900.0 * MEBIBYTE),
        ("hw_gpu_memory_utilization_ratio", 0.25),
        ("gpu_memory_activity_ratio", 0.4),
        (POWER, 312.5),
        ("hw_energy_joules_total", 9000.25),
        ("hw_temperature_celsius", 61.0),
    ] {
        assert_eq!(second.total(name), Some(expected), "{name}");
    }
    let tasks = [("decoder".into(), 0.0), ("encoder".into(), 0.03), ("general".into(), 0.85)];
    assert_eq!(second.by("hw_gpu_utilization_ratio", "hw.gpu.task"), tasks.into());
    assert_eq!(scrape.having(&[("gpu.index", "0")]).total("hw_gpu_memory_usage_bytes"), Some(0.0));
    assert_eq!(scrape.by("warpwatch_source_up", "source"), [("nvml".into(), 1.0)].into());
}

#[test]
fn memory_is_given_for_each_process_and_summed_for_its_workload() {
    let node = Node::new();
    let mut gpu = SimulatedGpu::new(&node.workshop, 2);
    let [(trainer, first), (other, third)] = [0, 1].map(|number| node.pod(number));
    let second = node.caller_in(&trainer, &node.runtime);
    gpu.set("0.processes", format!("{}:100 {}:20 {}:{}", first.pid(), second.pid(), third.pid(), u64::MAX));
    gpu.set("1.processes", format!("{}:3", first.pid()));
    let agent = agent().gpu(&gpu).start();

    let points = expect(&agent, &trainer, WORKLOAD_MEMORY, 123.0);
    assert_eq!(
        points.by(WORKLOAD_MEMORY, "hw.id"),
        [(SimulatedGpu::uuid(0), 120.0), (SimulatedGpu::uuid(1), 3.0)].into()
    );
    let by_process =
        points.having(&[("process.executable.name", "caller")]).by("process_gpu_memory_usage_bytes", "process.pid");
    assert_eq!(by_process, [(first.pid().to_string(), 103.0), (second.pid().to_string(), 20.0)].into());
    assert_eq!(agent.scrape().having(&[("k8s.pod.uid", &other.pod_uid)]).total(WORKLOAD_MEMORY), None);
}

#[test]
fn a14_a_pid_that_is_not_in_proc_is_unattributed_with_a_hint() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 1);
    // Above the kernel's highest pid.
    gpu.set("0.processes", "5000000:100");
    let agent = agent().gpu(&gpu).flags("--cuda off").start();
    agent.wait_for_log("hostPID");
    let scrape = agent.wait_for("warpwatch_unattributed_processes", &[("reason", "pid_not_found")], 1.0);
    assert_eq!((scrape.total(WORKLOAD_MEMORY), scrape.total("hw_gpu_memory_usage_bytes")), (None, Some(100.0)));
}

#[test]
fn with_no_nvml_calls_are_counted_and_a_driver_that_comes_later_is_found() {
    let node = Node::new();
    let gpu = SimulatedGpu::new(&node.workshop, 1);
    let late = node.workshop.path("driver/libnvidia-ml.so.1");
    let (pod, mut workload) = node.pod(0);
    let agent = agent().gpu(&gpu).env("WARPWATCH_NVML_LIBRARY", &late).start();
    workload.call(10, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 10.0);
    agent.wait_for("warpwatch_source_up", &[("source", "nvml")], 0.0);

    fs::rename(&gpu.library, &late).unwrap();
    agent.wait_for(POWER, &[], 312.5);
    assert!(agent.wait_for_log("nvml is down").contains(late.to_str().unwrap()));
    assert_eq!(agent.log().matches("nvml is down").count(), 1);
}

#[test]
fn a_gpu_that_cannot_be_read_is_logged_once_and_the_others_go_on() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 2);
    let agent = agent().gpu(gpu.set("0.uuid", "error 15")).flags("--cuda off").start();
    gpu.set("1.power_mw", 1_000);
    agent.wait_for(POWER, &[], 1.0);
    assert_eq!(agent.log().matches("GPU 0 cannot be read").count(), 1);
}

#[test]
fn a_reading_that_fails_or_hangs_is_absent_and_never_stale() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 1);
    let mut agent = agent().gpu(&gpu).flags("--cuda off").start();
    agent.wait_for(POWER, &[], 312.5);
    gpu.set("0.power_mw", "error 3");
    eventually_eq((None, Some(61.0)), || (agent.scrape().total(POWER), agent.scrape().total("hw_temperature_celsius")));

    gpu.set("0.temperature_c", "hang");
    let scrape = agent.wait_for("warpwatch_source_up", &[("source", "nvml")], 0.0);
    assert!(scrape.0.iter().all(|point| !point.name.starts_with("hw_")));
    assert_eq!(agent.get("/healthz").0, 200);
    assert!(agent.terminate().success());
}
