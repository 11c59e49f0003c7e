//! `warpwatch trace`. The tests with PyTorch and with pods are among the end-to-end ones.

use std::fs;
use std::process::Command;

use warpwatch_testkit::daemon::Daemon;
use warpwatch_testkit::{SimulatedGpu, Span, Terminal, TraceCommand};

use crate::*;

fn trace(workload: &Workload, flags: &str) -> TraceCommand {
    agent().flags(flags).trace(&format!("--pid {}", workload.pid()))
}

fn lines(spans: &[Span]) -> Vec<String> {
    spans.iter().map(Span::line).collect()
}

#[test]
fn each_call_has_one_span_with_its_sizes_its_stream_its_kernel_and_its_error() {
    let node = Node::new();
    let ((pod, mut workload), (_other_pod, mut other)) = (node.pod(0), node.pod(1));
    workload.load(&node.workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&node.driver]));
    for flags in KERNELS {
        let tracing = trace(&workload, flags);
        other.call(3, RUNTIME_LAUNCH);
        for call in [
            "cudaLaunchKernel &simulated_wait_for 0x200000004 3 0x100000020 1 0 512 0xbeef",
            "cudaLaunchKernel 0 0x100000001 1 0x100000001 1 0 0 2",
            "cudaMemcpyAsync 0 0 0x140000000 1 0xbeef",
            "cudaMalloc out 1000",
            "cudaFree last",
            "cudaMalloc out 0x10000000000",
            "ncclAllReduce 0 0 256 7 0 0 0xcafe",
            "cudaStreamSynchronize 0",
        ] {
            workload.call(1, call);
        }
        let (spans, said) = tracing.interrupt();
        let single = "cuda.kernel.block=1,1,1 cuda.kernel.grid=1,1,1 cuda.kernel.shared_memory=0";
        let expected = [
            "cudaLaunchKernel cuda.kernel.block=32,1,1 cuda.kernel.grid=4,2,3 cuda.kernel.name=simulated_wait_for \
             cuda.kernel.shared_memory=512 cuda.stream=0xbeef",
            &format!("cudaLaunchKernel {single} cuda.stream=per_thread error.type=cudaErrorInvalidDeviceFunction"),
            "cudaMemcpyAsync cuda.bytes=5368709120 cuda.memcpy.kind=MemcpyHostToDevice cuda.stream=0xbeef",
            "cudaMalloc cuda.bytes=1000",
            "cudaFree cuda.bytes=1000",
            "cudaMalloc cuda.bytes=1099511627776 error.type=cudaErrorMemoryAllocation",
            "ncclAllReduce cuda.stream=0xcafe nccl.bytes=1024 nccl.operation=ncclAllReduce",
            &format!("ncclAllReduce > cuLaunchKernel {single} cuda.stream=0xcafe"),
            "cudaStreamSynchronize cuda.stream=default",
        ];
        assert_eq!(lines(&spans), expected, "{flags}");
        assert!(spans.iter().all(|span| span.end_nanos > span.start_nanos));
        assert_eq!(spans[0].resource["k8s.pod.uid"], pod.pod_uid);
        assert!(said.contains("Calls: 9. Operators: 0."), "{said}");
    }
}

#[test]
fn a_call_through_a_wrapper_library_has_one_span_and_its_result() {
    let node = Node::new();
    let shim = node.workshop.library("programs/shim.cpp", "libquota.so", &[&"-Wl,--no-as-needed", &node.driver]);
    let pod = node.cgroups.pod(0);
    let mut workload = node.caller_in(&pod, &shim);
    let tracing = trace(&workload, "");
    workload.call(1, "cuMemAlloc_v2 out 0x10000000000");
    let expected = ["cuMemAlloc cuda.bytes=1099511627776 error.type=CUDA_ERROR_OUT_OF_MEMORY"];
    assert_eq!(lines(&tracing.interrupt().0), expected);
}

#[test]
fn calls_past_the_limit_are_counted_and_a_running_agent_still_counts_each_once() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    let (agent, tracing) = (agent().start(), trace(&workload, "--trace-spans 1000"));
    workload.call(1500, RUNTIME_LAUNCH);
    let (spans, said) = tracing.interrupt();
    assert_eq!((spans.len(), spans[0].resource["warpwatch.trace.dropped_calls"].as_str()), (1000, "500"));
    assert!(said.contains("Calls that found no room: 500."), "{said}");
    workload.call(1, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 1501.0);
}

#[test]
fn a_call_that_hangs_lasts_to_the_end_and_one_that_is_not_timed_says_so() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    let tracing = trace(&workload, "--timing off");
    for call in ["cudaStreamBeginCapture 0x70", "cudaGraphLaunch 0 0x70"] {
        workload.call(1, call);
    }
    let last = lines(&tracing.interrupt().0).pop().unwrap();
    assert_eq!(last, "cudaGraphLaunch cuda.call.end=unseen cuda.graph.captured=true cuda.stream=0x70");

    let (agent, tracing) = (agent().start(), trace(&workload, ""));
    workload.call(1, "simulated_wait_for 600000000");
    workload.tell("call 1 cudaDeviceSynchronize");
    expect(&agent, &pod, CALLS, 1.0);
    assert_eq!(lines(&tracing.interrupt().0), ["cudaDeviceSynchronize cuda.call.end=after_window"]);
}

#[test]
fn the_trace_ends_with_its_process_and_names_each_calls_gpu() {
    let node = Node::new();
    let gpu = SimulatedGpu::new(&node.workshop, 1);
    let (_pod, mut workload) = node.pod(0);
    let tracing = agent().gpu(&gpu).trace(&format!("--pid {}", workload.pid()));
    workload.call(1, "cudaMemset 0 0 7");
    workload.finish();
    assert_eq!(lines(&tracing.wait().0), [format!("cudaMemset cuda.bytes=7 hw.id={}", SimulatedGpu::uuid(0))]);

    let (_pod, silent) = node.pod(1);
    let mut command = agent().flags(&format!("trace --pid {} --duration 1h -o -", silent.pid())).command();
    let mut tracing = Daemon::start(&mut command);
    tracing.wait_for_log("Recording...");
    silent.finish();
    assert_eq!(tracing.wait_for_exit().code(), Some(1));
}

#[test]
fn a_terminal_gets_a_progress_bar_and_a_pipe_only_the_trace() {
    let node = Node::new();
    let (_pod, mut workload) = node.pod(0);
    workload.pace(10_000, RUNTIME_LAUNCH);
    let command = |flags: &str| agent().flags(&format!("trace --pid {} {flags}", workload.pid())).command();
    let terminal = Terminal::running(command("--duration 1h -o").arg(node.workshop.path("trace.json")));
    terminal.wait_for("Recording [----");
    // By then it has seen a call.
    let piped = command("--duration 2s -o -").output().unwrap();
    assert!(
        Span::from_chrome(&serde_json::from_slice(&piped.stdout).unwrap())
            .iter()
            .any(|it| it.path == "cudaLaunchKernel")
    );
    terminal.press("C-c");
    assert!(!terminal.wait_for("Calls: ").contains("Recording"));
    Terminal::running(&command("-o -")).wait_for("needs a file or a pipe");
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_file_as_it_was() {
    let node = Node::new();
    let idle = Workload::start(&mut Command::new(&node.caller));
    let (old, new) = (node.workshop.path("old.json"), node.workshop.path("new.json"));
    fs::write(&old, "precious").unwrap();
    let pid = format!("--pid {}", idle.pid());
    for (flags, file, status, cause) in [
        (&*format!("{pid} --duration 100ms"), &old, 1, "made no CUDA or NCCL call"),
        ("--pid 4194305", &new, 1, "no process 4194305"),
        ("--pod ml/train-0", &new, 1, "needs the Kubernetes API"),
        (&pid, &new.join("below"), 1, "cannot write"),
        (&format!("{pid} --duration 2h"), &new, 2, "not a time from 10ms to 1h"),
        ("", &new, 2, "--pid <PID>|--pod"),
    ] {
        let output = agent().flags(&format!("trace {flags} -o")).command().arg(file).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && said.contains(cause), "{flags}: {said}");
    }
    assert_eq!((fs::read_to_string(old).unwrap().as_str(), new.exists()), ("precious", false));
}
