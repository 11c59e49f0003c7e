//! `warpwatch top` in a real terminal, and without one.

use std::process::Command;

use warpwatch_testkit::build::run;
use warpwatch_testkit::{SimulatedGpu, Terminal, eventually, eventually_eq};

use crate::*;

/// Two programs outside any container, of which `train` has the most of the GPU.
fn busy_node(node: &Node) -> (Agent, SimulatedGpu, [Workload; 2]) {
    let mut gpu = SimulatedGpu::new(&node.workshop, 2);
    let mut workloads =
        ["train", "ev\x1b[2Jil"].map(|name| Workload::start(&mut Command::new(node.workshop.copy(&node.caller, name))));
    workloads.iter_mut().for_each(|workload| workload.load(&node.runtime));
    let [train, other] = [workloads[0].pid(), workloads[1].pid()];
    gpu.set_all("0.", &format!("processes {train}:1073741824, process_samples {train}:80"));
    gpu.set_all("1.", &format!("processes {other}:2147483648, process_samples {other}:5"));
    let agent = agent().gpu(&gpu).start();
    workloads[0].pace(1000, &format!("{RUNTIME_LAUNCH} / cudaStreamSynchronize 0"));
    workloads[1].pace(50_000, "cudaEventRecord 0 0");
    agent.wait_for("gpu_workload_utilization_ratio", &[("service.name", "train")], 0.8);
    eventually("the first launches", || agent.scrape().total(LAUNCHES));
    (agent, gpu, workloads)
}

#[test]
fn keys_sort_and_drill_down_and_the_terminal_is_restored() {
    let node = Node::new();
    let (mut running, _gpu, workloads) = busy_node(&node);
    let terminal = Terminal::running(&agent().asking(&running, "top").command());
    let order = |screen: String| {
        screen.find("\ntrain ").zip(screen.find("\nev\\u{1b}[2Jil ")).map(|(train, other)| train < other)
    };
    let screen = terminal.wait_for("train: busy 80%");
    assert!(screen.contains("Simulated GPU") && screen.contains("80 GiB") && screen.contains("312 W"), "{screen}");
    assert_eq!(order(screen), Some(true));
    terminal.press("Right");
    eventually_eq(Some(false), || order(terminal.screen()));

    terminal.press("1 Enter");
    assert!(!terminal.wait_for("of GPU 0").contains("Jil"));
    terminal.press("Enter");
    terminal.wait_for("of train");
    assert!(!terminal.wait_for("cudaStreamSynchronize").contains("cudaEventRecord"));
    terminal.press("3");
    terminal.wait_for(&format!("{} train", workloads[0].pid()));
    terminal.press("Escape");
    terminal.wait_for("of GPU 0");

    running.terminate();
    terminal.wait_for("STALE: no agent answers");
    let _again = agent().flags(&format!("--cuda off --listen {}", running.address())).start();
    terminal.wait_for("down: nvml");
    terminal.press("q");
    assert!(!terminal.wait_for("status 0  echo .").contains("Pods"));
}

#[test]
fn without_a_terminal_it_prints_one_plain_snapshot() {
    let node = Node::new();
    let (running, _gpu, _workloads) = busy_node(&node);
    let mut launcher = Workload::start(&mut Command::new(node.workshop.copy(&node.caller, "launcher")));
    launcher.load(&node.workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&node.driver]));
    running.wait_for("process_nccl_info", &[], 1.0);
    let text = run(&mut agent().asking(&running, "top").command());
    let row = |start: &str| {
        Vec::from_iter(text.lines().find(|line| line.starts_with(start)).expect(&text).split_whitespace())
    };
    assert_eq!(row("0 ").join(" "), "0 Simulated GPU 85% 1 GiB 80 GiB 312 W 61°C ok");
    assert_eq!(row("train ")[..5], ["train", "0", "80%", "1", "GiB"]);
    assert!(row("cudaLaunchKernel ")[2] != "0" && !text.contains('\x1b') && !text.contains("launcher"), "{text}");
}

#[test]
fn it_says_what_is_wrong_when_there_is_no_agent_to_ask() {
    let other_server = Receiver::plain();
    for (listen, expected) in [
        (warpwatch_testkit::daemon::free_port().to_string(), "no agent answers at 127.0.0.1:"),
        (other_server.endpoint.replace("http://", ""), "is not a warpwatch agent"),
        ("off".into(), "--listen is off"),
    ] {
        for command in ["top", "explain"] {
            let output = agent().flags(&format!("{command} --listen {listen}")).command().output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(1) && message.contains(expected), "{message}");
        }
    }
}
