//! The agent binary against real uprobes, NVIDIA's real libcudart and the simulated GPU. These tests need root.

mod attribution;
mod command_line;
mod compat;
mod counting;
mod devices;
mod discovery;
mod doctor;
mod exporting;
mod graphs;
mod kernel_names;
mod memory;
mod nccl;
mod placement;
mod privileges;
mod safety;
mod timing;
mod top;
mod trace;

use std::path::{Path, PathBuf};

use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{Agent, AgentBuilder, Cgroups, Container, Points, Receiver, Workload};

/// The flags that make this kernel act like each generation of older ones.
const KERNELS: [&str; 4] = [
    "",
    "--disable-kernel-features uprobe_sessions,mmap_events",
    "--disable-kernel-features uprobe_multi",
    "--disable-kernel-features attach_cookies,find_vma",
];

const LAUNCHES: &str = "gpu_cuda_kernel_launch_calls_total";
const CALLS: &str = "gpu_cuda_calls_total";
/// A grid of 4 by 1 by 1, and blocks of 32 by 1 by 1.
const RUNTIME_LAUNCH: &str = "cudaLaunchKernel 1 0x100000004 1 0x100000020 1";
const DRIVER_LAUNCH: &str = "cuLaunchKernel 1 4 1 1 32 1 1";

fn agent() -> AgentBuilder {
    AgentBuilder::new(env!("CARGO_BIN_EXE_warpwatch"))
}

fn with_exponential_buckets(receiver: &Receiver) -> AgentBuilder {
    let variable = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
    agent().otlp(&receiver.endpoint, "grpc").env(variable, "base2_exponential_bucket_histogram")
}

/// What most tests need: the simulated libraries, a program that calls them, and pods to run it in.
struct Node {
    workshop: Workshop,
    cgroups: Cgroups,
    caller: PathBuf,
    runtime: PathBuf,
    driver: PathBuf,
}

impl Node {
    fn new() -> Self {
        let workshop = Workshop::default();
        let [runtime, driver] = workshop.simulated_cuda();
        Self { caller: workshop.caller(), runtime, driver, workshop, cgroups: Cgroups::default() }
    }

    fn caller_in(&self, container: &Container, library: &Path) -> Workload {
        let mut workload = Workload::start(&mut container.command(&self.caller));
        workload.load(library);
        workload
    }

    /// A pod with a process that has loaded the simulated libraries.
    fn pod(&self, number: u32) -> (Container, Workload) {
        let container = self.cgroups.pod(number);
        let workload = self.caller_in(&container, &self.runtime);
        (container, workload)
    }
}

/// Waits for one of a pod's totals, and returns all of that pod's series.
#[track_caller]
fn expect(agent: &Agent, pod: &Container, name: &str, total: f64) -> Points {
    let labels = [("k8s.pod.uid", pod.pod_uid.as_str())];
    agent.wait_for(name, &labels, total).having(&labels)
}

fn calls_by_function(points: &Points) -> Vec<(String, f64)> {
    points.by(CALLS, "cuda.function").into_iter().collect()
}
