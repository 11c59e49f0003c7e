//! A workload for each finding of `warpwatch explain`. Those that need a cgroup's limits are in cluster.rs.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use warpwatch_testkit::build::{Workshop, run};
use warpwatch_testkit::daemon::Daemon;
use warpwatch_testkit::{Agent, Cgroups, Container, SimulatedGpu, Workload, eventually_eq};

use crate::agent;

const LAUNCH: &str = "cudaLaunchKernel 1 0x100000004 1 0x100000020 1";

struct Node {
    agent: Agent,
    gpu: SimulatedGpu,
    pods: u32,
    caller: PathBuf,
    runtime: PathBuf,
    cgroups: Cgroups,
    _workshop: Workshop,
}

impl Node {
    /// With one GPU, which is 40% busy.
    fn new() -> Self {
        let workshop = Workshop::default();
        let ([runtime, _], mut gpu) = (workshop.simulated_cuda(), SimulatedGpu::new(&workshop, 1));
        gpu.equip(0, 0).set("0.gpu_percent", 40);
        let agent = agent().gpu(&gpu).start();
        Self {
            agent,
            gpu,
            pods: 0,
            caller: workshop.caller(),
            runtime,
            cgroups: Cgroups::default(),
            _workshop: workshop,
        }
    }

    /// In a pod of its own. Each wait for the GPU takes `wait` microseconds.
    fn start(&mut self, wait: u32) -> (Container, Workload) {
        self.pods += 1;
        let (pod, (name, directory)) = (self.cgroups.pod(self.pods), self.gpu.variable());
        let mut workload =
            Workload::start(pod.command(&self.caller).env_remove("CUDA_VISIBLE_DEVICES").env(name, directory));
        workload.load(&self.runtime);
        self.agent.wait_until_probed(&self.runtime);
        workload.call(1, &format!("simulated_wait_for {wait}"));
        self.gpu.set("0.process_samples", format!("{}:40", workload.pid()));
        (pod, workload)
    }

    /// Waits until the findings are just these, and returns the first.
    #[track_caller]
    fn expect(&self, workload: &Workload, kinds: &str) -> Value {
        let mut findings = Value::Null;
        eventually_eq(Some(kinds.to_owned()), || {
            let mut explain = agent()
                .asking(&self.agent, &format!("explain --json --duration 2s --pid {}", workload.pid()))
                .command();
            findings =
                serde_json::from_slice::<Value>(&explain.output().unwrap().stdout).ok()?["workloads"][0]["findings"]
                    .take();
            Some(Vec::from_iter(findings.as_array()?.iter().filter_map(|finding| finding["kind"].as_str())).join(" "))
        });
        findings[0].clone()
    }
}

#[test]
fn a_healthy_workload_has_no_finding_though_it_waits_for_its_busy_gpu() {
    let mut node = Node::new();
    let (_, mut workload) = node.start(20_000);
    node.gpu.set_all("0.", &format!("gpu_percent 97, process_samples {}:97", workload.pid()));
    workload.pace(500, &format!("cudaMemcpyAsync 0 0 1048576 1 / {LAUNCH} / {LAUNCH} / cudaStreamSynchronize 0"));
    node.agent.wait_for("gpu_workload_utilization_ratio", &[], 0.97);
    let text = run(&mut agent().asking(&node.agent, "explain --duration 3s").command());
    assert!(
        text.contains("GPU 0 was 97% busy.") && text.contains("Nothing found") && !text.contains("Note:"),
        "{text}"
    );

    // Nor has one that leaves the GPU some room for no fault that shows.
    drop(workload);
    let (_, mut workload) = node.start(1000);
    node.gpu.set("0.gpu_percent", 60);
    workload.pace(10_000, &format!("cudaMemcpyAsync 0 0 1048576 1 / {LAUNCH} / cudaStreamSynchronize 0"));
    node.agent.wait_for("gpu_workload_utilization_ratio", &[], 0.4);
    node.agent.wait_for("hw_gpu_utilization_ratio", &[("hw.gpu.task", "general")], 0.6);
    let text =
        run(&mut agent().asking(&node.agent, &format!("explain --duration 3s --pid {}", workload.pid())).command());
    assert!(text.contains("Nothing found"), "{text}");
}

#[test]
fn each_way_of_calling_has_its_finding() {
    let mut node = Node::new();
    for (kind, wait, pause, calls, words) in [
        ("synchronization", 5000, 500, format!("{LAUNCH} / cudaDeviceSynchronize"), "cudaDeviceSynchronize"),
        ("tiny_launches", 0, 100, [LAUNCH; 16].join(" / "), "kernels a second"),
        ("copies", 5000, 2000, format!("cudaMemcpy 0 0 16777216 1 / {LAUNCH}"), "copies of 16 MiB"),
        ("allocation_churn", 0, 2000, format!("cudaMalloc out 1048576 / {LAUNCH} / cudaFree 0"), "allocated or freed"),
        ("hung_call", 600_000_000, 1000, "cudaStreamSynchronize 0".into(), "has not returned"),
    ] {
        let (_, mut workload) = node.start(wait);
        workload.pace(pause, &calls);
        let finding = node.expect(&workload, kind);
        assert!(finding["evidence"].as_str().unwrap().contains(words), "{finding}");
    }
}

#[test]
fn a_throttled_gpu_and_a_neighbour_are_found() {
    let mut node = Node::new();
    let (_, mut workload) = node.start(0);
    workload.pace(5000, LAUNCH);
    node.gpu.set("0.throttle", "nvmlClocksThrottleReasonHwThermalSlowdown");
    assert!(node.expect(&workload, "gpu_throttled")["evidence"].as_str().unwrap().contains("heat (hw_thermal)"));

    let (pod, neighbour) = node.start(0);
    node.gpu.set_all(
        "0.",
        &format!("throttle 0, gpu_percent 100, process_samples {}:30 {}:70", workload.pid(), neighbour.pid()),
    );
    let finding = node.expect(&workload, "neighbour");
    assert!(finding["evidence"].as_str().unwrap().contains(&pod.id[..12]), "{finding}");
}

#[test]
fn a_loader_that_lacks_a_cpu_or_waits_for_the_disk_is_found() {
    let mut node = Node::new();
    let (pod, mut workload) = node.start(0);
    workload.pace(5000, LAUNCH);
    let own_cpus = run(Command::new("taskset").args(["-cp", &std::process::id().to_string()]));
    let one_cpu = own_cpus.trim().rsplit([' ', ',', '-']).next().unwrap();
    let spin = || Daemon::start(pod.command("taskset").args(["-c", one_cpu, "sh", "-c", "while :; do :; done"]));
    let spinners = [spin(), spin()];
    node.expect(&workload, "cpu_starved");
    drop(spinners);

    // Not in the temporary directory, which may be in memory.
    let file = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("explain-writes");
    let writes = ["if=/dev/zero", "bs=512", "count=1M", "oflag=dsync"];
    let writer = Daemon::start(pod.command("dd").args(writes).arg(format!("of={}", file.display())));
    node.expect(&workload, "io_stall");
    drop(writer);
    std::fs::remove_file(file).unwrap();
}
