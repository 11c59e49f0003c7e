//! Durations and errors, in each mode of `--timing`.

use warpwatch_testkit::{Receiver, installed};

use crate::*;

const TIMED: &str = "gpu_cuda_call_duration_seconds_count";
const ERRORS: &str = "gpu_cuda_call_errors_total";

#[test]
fn each_mode_times_the_calls_that_it_says() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    for flags in KERNELS.into_iter().chain(["--timing all", "--timing all --disable-kernel-features uprobe_multi"]) {
        let agent = agent().flags(flags).start();
        workload.call(32_000, RUNTIME_LAUNCH);
        workload.call(7, "cudaStreamSynchronize");
        expect(&agent, &pod, CALLS, 32_007.0);
        let timed =
            agent.wait_for(TIMED, &[("cuda.function", "cudaStreamSynchronize")], 7.0).by(TIMED, "cuda.function");

        let has_sessions = agent.scrape().by("warpwatch_probe_feature", "feature")["uprobe_sessions"] == 1.0;
        let expected = match (flags.contains("--timing all"), has_sessions) {
            (true, _) => 32_000.0..=32_000.0,
            // One in 32, give or take ten standard deviations.
            (false, true) => 690.0..=1310.0,
            (false, false) => 0.0..=0.0,
        };
        assert!(expected.contains(timed.get("cudaLaunchKernel").unwrap_or(&0.0)), "{flags}: {timed:?}");
        assert!(timed.keys().all(|function| function.starts_with("cuda")), "{flags}: {timed:?}");
    }
}

#[test]
fn with_timing_off_there_is_no_return_probe_and_nothing_that_needs_one() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    let agent = agent().flags("--timing off").start();
    for call in ["cudaMalloc out 100", "cudaFree last", "cudaFree 1"] {
        workload.call(1, call);
    }
    let names: Vec<_> = expect(&agent, &pod, CALLS, 3.0).0.into_iter().map(|point| point.name).collect();
    assert_eq!(names, ["target_info", CALLS, CALLS]);
    // The kernel maps this page into a process at its first return probe, and at its first single step.
    assert!(!std::fs::read_to_string(format!("/proc/{}/maps", workload.pid())).unwrap().contains("[uprobes]"));
}

#[test]
fn a_duration_lies_in_the_bucket_that_holds_its_sum() {
    let node = Node::new();
    let (_pod, mut workload) = node.pod(0);
    let receiver = Receiver::plain();
    let mut agent = (agent().otlp(&receiver.endpoint, "grpc"))
        .env("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "base2_exponential_bucket_histogram")
        .start();
    let waits = [
        ("cudaStreamSynchronize", 0),
        ("cudaEventSynchronize", 300),
        ("cudaDeviceSynchronize", 7_000),
        ("cuStreamSynchronize", 60_000),
        ("cuEventSynchronize", 100_000),
        ("cuCtxSynchronize", 1_200_000),
    ];
    for (function, microseconds) in waits {
        workload.call(1, &format!("simulated_wait_for {microseconds}"));
        workload.call(1, function);
    }
    agent.terminate();

    for (function, microseconds) in waits {
        let point = receiver
            .points()
            .latest()
            .having(&[("cuda.function", function)])
            .named("gpu.cuda.call.duration")
            .0
            .remove(0);
        let [(_, 0), (bound, 1)] = point.buckets[..] else { panic!("{point:?}") };
        assert!(point.sum >= f64::from(microseconds) / 1e6, "{point:?}");
        assert!((bound / 2f64.powf(0.25) * 0.999..=bound * 1.001).contains(&point.sum), "{point:?}");
    }
}

#[test]
fn errors_are_named_as_the_layer_that_was_called_names_them() {
    let node = Node::new();
    let (simulated, mut workload) = node.pod(0);
    let real = node.cgroups.pod(1);
    let mut without_gpu = node.caller_in(&real, &installed::runtimes()[1]);
    let agent = agent().start();

    workload.call(2, "cudaMalloc out 0x10000000000");
    workload.call(3, "cuMemAlloc_v2 out 0x10000000000");
    workload.call(1, "simulated_fail_with 4242");
    workload.call(1, "cudaDeviceSynchronize");
    let points = expect(&agent, &simulated, ERRORS, 6.0);
    let expected = [("4242", 1.0), ("CUDA_ERROR_OUT_OF_MEMORY", 3.0), ("cudaErrorMemoryAllocation", 2.0)];
    assert_eq!(points.by(ERRORS, "error.type"), expected.map(|(name, count)| (name.to_owned(), count)).into());
    assert_eq!(points.total("gpu_cuda_memory_allocations_bytes_total"), None);

    let name = if without_gpu.call(4, "cudaMalloc out 100") == 35 {
        "cudaErrorInsufficientDriver"
    } else {
        "cudaErrorNoDevice"
    };
    assert_eq!(expect(&agent, &real, ERRORS, 4.0).by(ERRORS, "error.type"), [(name.to_owned(), 4.0)].into());
}
