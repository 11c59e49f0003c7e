//! Traces of real PyTorch, on demand and by a pod's label.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;
use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{Answer, Cgroups, Collector, ControlPlane, Receiver, Span, Workload, eventually, installed};

use crate::agent;

/// The calls of one step of programs/train.py.
const STEP: [&str; 7] = [
    "aten::linear > aten::addmm > cudaLaunchKernel",
    "aten::linear > aten::addmm > cudaLaunchKernel",
    "AddmmBackward0 > aten::mm > cudaLaunchKernel",
    "AddmmBackward0 > aten::mm > cudaLaunchKernel",
    "AddmmBackward0 > aten::mm > cudaLaunchKernel",
    "AccumulateGrad > ncclAllReduce > cuLaunchKernel",
    "cudaMemcpy",
];
const ROOT: &str = "warpwatch.window";

fn cuda_calls(spans: &[Span]) -> Vec<&str> {
    let is_call = |path: &&str| path.rsplit(' ').next().unwrap().starts_with("cu");
    spans.iter().map(|span| span.path.as_str()).filter(is_call).collect()
}

#[test]
fn each_call_lies_under_its_operator_which_can_still_throw_and_the_loss_is_unchanged() {
    let workshop = Workshop::default();
    let mut training = Workload::start(&mut workshop.training(Command::new(installed::python())));
    let (losses, caught, target) =
        (training.ask("train 50"), training.ask("throw"), format!("--pid {}", training.pid()));
    assert!(caught.contains("cannot be multiplied"), "{caught}");

    let tracing = agent().trace(&target);
    assert_eq!([training.ask("throw"), training.ask("train 50")], [caught, losses.clone()]);
    let (spans, _) = tracing.interrupt();
    let thrown = ["aten::matmul > aten::mm > cudaLaunchKernel", "cudaDeviceSynchronize"];
    assert_eq!(cuda_calls(&spans), [&thrown[..], &STEP.repeat(50)].concat());
    // Two operators in a row are two spans, and two calls in one operator share it.
    let count = |path| spans.iter().filter(|span| span.path == path).count();
    assert_eq!(["aten::linear", "AddmmBackward0"].map(count), [100, 100]);

    let tracing = agent().flags("--disable-kernel-features uprobe_multi").trace(&target);
    assert_eq!(training.ask("train 50"), losses);
    let (spans, said) = tracing.interrupt();
    assert_eq!(cuda_calls(&spans)[4..7], ["cudaLaunchKernel", "ncclAllReduce > cuLaunchKernel", "cudaMemcpy"]);
    assert!(said.contains("operators are left out: they need uprobe_multi"), "{said}");
}

#[test]
fn labelling_a_running_pod_starts_its_traces_and_removing_the_label_ends_them() {
    let (cgroups, plane) = (Cgroups::default(), ControlPlane::with_agent_user());
    let mut pods = [0, 1].map(|number| {
        let name = format!("train-{number}");
        let uid = plane.create_pod_with(&json!({"name": name, "labels": {"run": "7", "group": "g"}}));
        let container = cgroups.container(&uid, number);
        plane.report_container(&name, &container);
        let workshop = Workshop::default();
        let mut training = Workload::start(&mut workshop.training(container.command(installed::python())));
        assert_eq!(training.ask("loop"), "looping");
        (workshop, training, container)
    });
    let collector = Collector::start(None);
    let in_cluster = || agent().env("KUBECONFIG", plane.kubeconfig("agent"));
    let agent = (in_cluster().otlp(&collector.endpoint("grpc"), "grpc"))
        .flags("--trace-window 500ms --trace-period 2s --training-run-id label:run --training-group-id label:group")
        .start();
    let links = || {
        let files = fs::read_dir(format!("/proc/{}/fdinfo", agent.pid())).unwrap().flatten();
        files.filter(|file| fs::read_to_string(file.path()).is_ok_and(|it| it.contains("link_type"))).count()
    };
    let launches = || agent.scrape().total("gpu_cuda_kernel_launch_calls_total");
    eventually("calls", launches);
    let links_at_rest = links();
    assert!(collector.spans().is_empty());

    plane.kubectl("label pod train-0 warpwatch.io/trace=calls");
    let windows = || collector.spans().iter().filter(|span| span.path == ROOT).count();
    eventually("three windows", || (windows() >= 3).then_some(()));
    let spans = collector.spans();
    let paths = BTreeSet::from_iter(spans.iter().map(|span| span.path.as_str()));
    assert!(STEP.iter().all(|call| paths.contains(&*format!("{ROOT} > {call}"))), "{paths:#?}");
    for span in &spans {
        let keys = ["k8s.pod.name", "k8s.container.name", "k8s.node.name", "training.run_id", "training.group_id"];
        assert_eq!(keys.map(|key| span.resource[key].as_str()), ["train-0", "main", "n1", "7", "g"]);
    }
    let launch = spans.iter().rfind(|span| span.path.ends_with(STEP[0])).unwrap();
    let keys = ["cuda.kernel.name", "cuda.kernel.grid", "cuda.stream", "gpu.span.category"];
    assert_eq!(keys.map(|key| launch.attributes[key].as_str()), ["simulated_wait_for", "8,1,1", "0x5100", "cuda"]);

    plane.kubectl("label pod train-0 warpwatch.io/trace-");
    eventually("two periods without a window", || {
        let before = windows();
        std::thread::sleep(std::time::Duration::from_secs(5));
        (windows() == before).then_some(())
    });
    assert_eq!(links(), links_at_rest);
    // Windows time every launch, and the metrics still take one in 32.
    let traced = agent.scrape().having(&[("k8s.pod.name", "train-0"), ("cuda.function", "cudaLaunchKernel")]);
    let timed = traced.total("gpu_cuda_call_duration_seconds_count").unwrap_or_default();
    let in_windows = collector.spans().iter().filter(|span| span.path.ends_with("cudaLaunchKernel")).count() as f64;
    assert!(timed < traced.total("gpu_cuda_calls_total").unwrap() / 32.0 + in_windows / 2.0, "{timed} of {in_windows}");
    agent.wait_for("warpwatch_otlp_spans_total", &[("outcome", "accepted")], collector.spans().len() as f64);

    let tracing = in_cluster().trace("--pod ml/train-1");
    assert_eq!(pods[1].1.ask(""), "ok");
    pods[1].1.ask("train 1");
    let (spans, _) = tracing.interrupt();
    assert!(cuda_calls(&spans).ends_with(&STEP) && spans.iter().all(|span| span.resource["k8s.pod.name"] == "train-1"));
    let missing = in_cluster().flags("trace --pod ml/train-9 -o /dev/null").command().output().unwrap();
    assert_eq!(String::from_utf8_lossy(&missing.stderr), "error: no pod ml/train-9 runs on node n1\n");
}

#[test]
fn spans_wait_out_an_outage_those_past_the_limit_are_counted_and_no_receiver_is_warned_of() {
    let (workshop, cgroups, plane) = (Workshop::default(), Cgroups::default(), ControlPlane::with_agent_user());
    let uid = plane.create_pod_with(&json!({"name": "serve", "labels": {"warpwatch.io/trace": "calls"}}));
    let container = cgroups.container(&uid, 0);
    plane.report_container("serve", &container);
    let mut workload = Workload::start(&mut container.command(workshop.caller()));
    workload.load(&workshop.copy(&installed::runtimes()[0], "libcudart.so.12"));
    workload.pace(1000, "cudaMalloc out 1");
    let in_cluster = || agent().env("KUBECONFIG", plane.kubeconfig("agent"));
    in_cluster().start().wait_for_log("traces have nowhere to go");

    let receiver = Receiver::plain();
    receiver.answer(Answer::Busy(None));
    let agent = (in_cluster().flags("--trace-spans 5 --trace-window 2s --trace-period 24h"))
        .env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", format!("{}/v1/traces", receiver.endpoint))
        .env("OTEL_EXPORTER_OTLP_TIMEOUT", "500")
        .start();
    agent.wait_for_log("spans are not delivered");
    receiver.answer(Answer::Accept);
    agent.wait_for_log("spans are delivered again");
    let spans = receiver.spans();
    assert!(spans[1..6].iter().all(|span| span.path == format!("{ROOT} > cudaMalloc") && span.failed), "{spans:?}");
    assert!(spans[1].start_nanos > spans[0].start_nanos && spans[5].end_nanos < spans[0].end_nanos);
    let dropped: f64 = spans[0].attributes["warpwatch.trace.dropped_calls"].parse().unwrap();
    assert!(dropped > 0.0);
    agent.wait_for("warpwatch_dropped_total", &[("reason", "span_limit")], dropped);
}
