//! What a traced pod's PyTorch step loses in and around each window.

use serde_json::json;
use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{AgentBuilder, Cgroups, ControlPlane, Receiver, Workload, installed};

use crate::measure::{cpu_share, number, resident_mebibytes};

/// Windows start at its multiples of Unix time, so steps can be counted by their place in it.
const PERIOD: usize = 4;
const ROUNDS: usize = 15;
const DEFAULT_PERIOD: f64 = 60.0;

pub fn run(binary: &str) {
    let (workshop, cgroups, plane) = (Workshop::default(), Cgroups::default(), ControlPlane::with_agent_user());
    let container = cgroups.container(&plane.create_pod_with(&json!({"name": "train"})), 0);
    plane.report_container("train", &container);
    let mut training = Workload::start(&mut workshop.training(container.command(installed::python())));
    let receiver = Receiver::plain();
    let start = |flags: &str| {
        (AgentBuilder::new(binary).flags(&format!("--trace-period {PERIOD}s {flags}")))
            .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/v1/traces", receiver.endpoint))
            .env("KUBECONFIG", plane.kubeconfig("agent"))
            .start()
    };

    println!("A small PyTorch step on the CPU, with a window of 1 s in each {PERIOD} s, over {ROUNDS} periods");
    println!(
        "  {:<26} {:>10} {:>10} {:>12} {:>10} {:>10} {:>6}",
        "label", "µs inside", "µs between", "ms lost each", "of a minute", "agent ms", "MiB"
    );
    for (label, flags) in [("off", ""), ("calls", ""), ("calls", "--trace-spans 100000")] {
        let agent = start(flags);
        plane.kubectl(&format!("label pod train --overwrite warpwatch.io/trace={label}"));
        training.ask("train 100");
        let mut steps = Vec::new();
        let share = cpu_share(&agent, || {
            let reply = training.ask(format!("phases {PERIOD} {ROUNDS}"));
            steps.extend(reply.split(' ').map(|count| number(count.into())));
        });
        let microseconds = |quarters: &[f64]| 0.25e6 * (quarters.len() * ROUNDS) as f64 / quarters.iter().sum::<f64>();
        // Attaching takes some of the first quarters, and detaching and exporting some after the window.
        let (inside, between) = (microseconds(&steps[2..4]), microseconds(&steps[12..]));
        let lost = PERIOD as f64 * (1.0 - between / microseconds(&steps));
        println!(
            "  {label:<5} {flags:<20} {inside:>10.1} {between:>10.1} {:>12.0} {:>10.2}% {:>10.0} {:>6.0}",
            lost * 1e3,
            lost / DEFAULT_PERIOD * 100.0,
            share * 10.0 * PERIOD as f64,
            resident_mebibytes(&agent)
        );
    }
}
