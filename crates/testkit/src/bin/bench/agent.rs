//! What capture costs the agent itself.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{Agent, AgentBuilder, Answer, Cgroups, Receiver, Workload, installed};

use crate::measure::{OBSERVATION, cpu_share, map_mebibytes, resident_mebibytes};

const LAUNCH: &str = "cudaLaunchKernel 1 1 1 1 1";
/// What a busy container does ten times a second.
const STEP: &str = "cudaLaunchKernel 1 1 1 1 1 / cudaLaunchKernel 1 4096 1 256 1 / cudaMemcpyAsync 0 0 4096 1 / \
                    cudaMemsetAsync 0 0 64 / cudaEventRecord / cudaStreamSynchronize / cudaMalloc out 64";
const PODS: u32 = 3_000;

pub fn run(binary: &str) {
    let workshop = Workshop::default();
    let (caller, library) = (workshop.caller(), &installed::runtimes()[0]);
    let start = |flags: &str| AgentBuilder::new(binary).flags(flags).start();
    let observe = |name: &str, agent: &Agent| {
        sleep(Duration::from_secs(3));
        let share = cpu_share(agent, || {
            sleep(OBSERVATION);
            agent.get("/metrics");
        });
        let (resident, maps) = (resident_mebibytes(agent), map_mebibytes(agent));
        println!("  {name:<28} {share:.2}% of a core, {resident:.1} MiB resident, {maps:.1} MiB of BPF maps");
    };

    println!("The agent over {OBSERVATION:?} with one scrape");
    observe("no workload", &start(""));
    for (name, flags, work) in [
        ("1,000 launches a second", "", "pace 1000"),
        ("flat out", "", "flood"),
        ("flat out, with fallbacks", "--disable-kernel-features uprobe_multi,mmap_events", "flood"),
    ] {
        let mut workload = Workload::start(&mut Command::new(&caller));
        workload.load(library);
        let agent = start(flags);
        workload.ask(format!("{work} {LAUNCH}"));
        observe(name, &agent);
    }
    for count in [100, 1000] {
        let (cgroups, agent) = (Cgroups::default(), start(""));
        let _workloads = Vec::from_iter((0..count).map(|number| {
            let mut workload = Workload::start(&mut cgroups.pod(number).command(&caller));
            workload.load(library);
            workload.ask(format!("pace 100000 {STEP}"));
            workload
        }));
        observe(&format!("{count} busy containers"), &agent);
    }

    println!("Resident MiB after each wave of {PODS} short pods, exporting deltas each second");
    for (receiver_state, answer) in [("receiver accepts", Answer::Accept), ("receiver answers 503", Answer::Busy(None))]
    {
        let (receiver, cgroups) = (Receiver::plain(), Cgroups::default());
        receiver.answer(answer);
        let agent = (AgentBuilder::new(binary).flags("--workload-retention 2s").otlp(&receiver.endpoint, "grpc"))
            .env("OTEL_METRIC_EXPORT_INTERVAL", "1000")
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
            .env("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
            .start();
        let waves = (0..4).map(|wave| {
            for number in wave * PODS..(wave + 1) * PODS {
                let mut workload = Workload::start(&mut cgroups.pod(number).command(&caller));
                workload.load(library);
                workload.call(1, LAUNCH);
                receiver.take_points();
            }
            format!("{:.0}", resident_mebibytes(&agent))
        });
        println!("  {receiver_state:<28} {}", waves.collect::<Vec<_>>().join(", "));
    }
}
