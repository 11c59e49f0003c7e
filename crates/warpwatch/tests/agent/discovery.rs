//! Libraries are found wherever they are, probed once, and let go of.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use warpwatch_testkit::build::run;
use warpwatch_testkit::expected::Program;
use warpwatch_testkit::{SimulatedGpu, eventually, installed};

use crate::*;

const FILES: &str = "warpwatch_probe_files";

/// A mount namespace of the test's own, with two file systems whose first files have one inode number.
struct Layers {
    holder: Workload,
    root: PathBuf,
}

impl Layers {
    fn new(node: &Node) -> Self {
        Self::of(node, installed::runtimes())
    }

    fn of(node: &Node, [first, second]: [PathBuf; 2]) -> Self {
        let root = node.workshop.path("layers/first").parent().unwrap().to_owned();
        let script = r#"mkdir first second empty merged && mount -t tmpfs none first && mount -t tmpfs none second &&
            cp "$1" first/libcudart.so && cp "$2" second/libcudart.so && exec "$0""#;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script]).args([&node.caller, &first, &second]).current_dir(&root);
        Self { holder: Workload::start(&mut command), root }
    }

    /// A process in a container whose own overlay mount shows that layer.
    fn container(&self, node: &Node, pod: &Container, layer: &str) -> Workload {
        let script = r#"cd "$1" && mount -t overlay overlay -o "lowerdir=$2:empty" merged && exec "$0""#;
        let mut command = pod.command("nsenter");
        command
            .arg(format!("--mount=/proc/{}/ns/mnt", self.holder.pid()))
            .args(["unshare", "--mount", "sh", "-c", script]);
        let mut workload = Workload::start(command.args([&node.caller, &self.root]).arg(layer));
        workload.load(&self.root.join("merged/libcudart.so"));
        workload
    }

    fn status(&self, workload: &Workload) -> fs::Metadata {
        fs::metadata(format!("/proc/{}/root{}/merged/libcudart.so", workload.pid(), self.root.display())).unwrap()
    }
}

fn holds_a_file_on(agent: &Agent, device: u64) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap();
    descriptors.filter_map(|entry| fs::metadata(entry.ok()?.path()).ok()).any(|status| status.dev() == device)
}

#[test]
fn p2_two_mounts_of_one_file_are_one_and_two_files_with_one_inode_number_are_two() {
    let node = Node::new();
    let layers = Layers::new(&node);
    // The fallback for `find_vma` relies on what older kernels show of an overlay, so it cannot be tried here.
    for flags in KERNELS.map(|flags| flags.trim_end_matches(",find_vma")) {
        let agent = agent().flags(flags).start();
        let pods = [0, 1, 2].map(|number| node.cgroups.pod(number));
        let mut first = layers.container(&node, &pods[0], "first");
        agent.wait_for(FILES, &[], 1.0);
        let mut replica = layers.container(&node, &pods[1], "first");
        let mut other = layers.container(&node, &pods[2], "second");
        let [of_first, of_replica, of_other] = [&first, &replica, &other].map(|workload| layers.status(workload));
        assert!(of_first.dev() != of_replica.dev() && of_first.ino() == of_other.ino());
        agent.wait_for(FILES, &[], 2.0);

        for (pod, workload) in pods.iter().zip([&mut first, &mut replica, &mut other]) {
            workload.call(100, RUNTIME_LAUNCH);
            expect(&agent, pod, LAUNCHES, 100.0);
        }

        // The probes move to the replica's mount while it calls flat out.
        assert!(holds_a_file_on(&agent, of_first.dev()));
        replica.ask(format!("flood {RUNTIME_LAUNCH}"));
        drop(first);
        eventually("the first mount to be let go", || (!holds_a_file_on(&agent, of_first.dev())).then_some(()));
        std::thread::sleep(std::time::Duration::from_secs(2));
        let flooded: f64 = replica.ask("").parse().unwrap();
        expect(&agent, &pods[1], LAUNCHES, 100.0 + flooded);
        assert_eq!(agent.scrape().total(FILES), Some(2.0));
    }
}

#[test]
fn a_call_that_outlasts_a_move_of_the_probes_still_ends() {
    let node = Node::new();
    let (layers, agent) = (Layers::of(&node, [node.driver.clone(), node.driver.clone()]), agent().start());
    let first = layers.container(&node, &node.cgroups.pod(0), "first");
    agent.wait_for(FILES, &[], 1.0);
    let mut replica = layers.container(&node, &node.cgroups.pod(1), "first");
    replica.call(1, "simulated_wait_for 6000000");
    replica.tell("call 1 cuStreamSynchronize");
    let age = || agent.scrape().total("gpu_cuda_call_pending_age_seconds");
    eventually("the call to begin", || age().filter(|seconds| *seconds > 0.0));
    drop(first);
    agent.wait_for("gpu_cuda_call_duration_seconds_count", &[], 1.0);
    agent.wait_for("gpu_cuda_call_pending_age_seconds", &[], 0.0);
}

#[test]
fn p3_neither_name_nor_path_matters() {
    let node = Node::new();
    let [cudart12, cudart13] = installed::runtimes();
    let names = [&b"torch/lib/libcudart-a1b2c3d4.so.12"[..], b"odd dir/\xff\"\n.bin"].map(OsStr::from_bytes);
    let libraries = [node.workshop.copy(&cudart12, names[0]), node.workshop.copy(&cudart13, names[1])];
    for flags in KERNELS {
        let agent = agent().flags(flags).start();
        for (number, library) in (0..).zip(&libraries) {
            let pod = node.cgroups.pod(number);
            let mut workload = Workload::start(pod.command(&node.caller).env("LIBRARY", library));
            workload.ask("load $LIBRARY");
            agent.wait_until_probed(library);
            workload.call(100, RUNTIME_LAUNCH);
            expect(&agent, &pod, LAUNCHES, 100.0);
        }
    }
}

#[test]
fn p3_a_runtime_linked_into_the_program_is_counted_however_large_its_symbol_table() {
    let node = Node::new();
    let filler: String = (0..60_000).map(|number| format!("cudaFiller_{number:080}:\n")).collect();
    fs::write(node.workshop.path("filler.s"), format!(".section .note.GNU-stack,\"\"\n.text\n{filler}ret\n")).unwrap();
    let (runtime, filler) = (warpwatch_testkit::build::source("simulator/libcudart.c"), node.workshop.path("filler.s"));
    let program = node.workshop.compile("programs/runtime_calls.c", "linked", &[&runtime, &filler, &node.driver]);

    let (agent, pod) = (agent().start(), node.cgroups.pod(0));
    let mut workload = Workload::start(&mut pod.command(&program));
    agent.wait_until_probed(&program);
    workload.ask("go");
    let points = expect(&agent, &pod, CALLS, Program::RuntimeCalls.calls());
    assert_eq!(points.by(CALLS, "cuda.function")["cudaLaunchKernel"], 100.0);
}

#[test]
fn p3_a_gpu_process_that_is_not_covered_is_reported() {
    let node = Node::new();
    let sources = ["simulator/libcudart.c", "simulator/libcuda.c"].map(warpwatch_testkit::build::source);
    let program = node.workshop.compile("programs/runtime_calls.c", "stripped", &[&sources[0], &sources[1]]);
    run(Command::new("strip").arg(&program));
    let gpu = SimulatedGpu::new(&node.workshop, 1);
    let [hidden, covered] = [0, 1].map(|number| node.cgroups.pod(number));
    let workload = Workload::start(hidden.command(&program).envs([gpu.variable()]));
    let mut other = Workload::start(covered.command(&node.caller).envs([gpu.variable()]));
    other.load(&node.driver);

    let agent = agent().gpu(&gpu).start();
    expect(&agent, &hidden, "warpwatch_uncovered_processes", 1.0);
    assert_eq!(agent.scrape().total("warpwatch_uncovered_processes"), Some(1.0));
    agent.wait_for_log(&format!("GPU process {} maps no probed file", workload.pid()));
}

#[test]
fn a_function_with_no_emulated_instruction_is_reported_and_probed_only_on_request() {
    let node = Node::new();
    let optimized = node.workshop.library("simulator/libcuda.c", "libcuda.so.optimized", &[&"-O2", &"-fno-ipa-icf"]);
    let pod = node.cgroups.pod(0);
    let mut workload = node.caller_in(&pod, &optimized);
    for (flags, launches) in [("", None), ("--allow-single-step", Some(5.0))] {
        let agent = agent().flags(flags).start();
        workload.call(5, DRIVER_LAUNCH);
        workload.call(1, "cuMemAlloc_v2 out 1");
        let points = agent.wait_for(CALLS, &[("cuda.function", "cuMemAlloc")], 1.0);
        assert_eq!(points.having(&[("cuda.function", "cuLaunchKernel")]).total(CALLS), launches);
        let unprobed = points.by("warpwatch_probe_unprobed_functions", "reason")["no_safe_site"];
        assert_eq!(unprobed > 0.0, launches.is_none());
    }
}

#[test]
fn a_deleted_library_is_found_in_the_process_that_still_maps_it() {
    let node = Node::new();
    let (pod, library) =
        (node.cgroups.pod(0), node.workshop.copy(&installed::runtimes()[0], "upgraded/libcudart.so.12"));
    let mut workload = node.caller_in(&pod, &library);
    fs::remove_file(&library).unwrap();
    let agent = agent().start();
    workload.call(100, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 100.0);
}

#[test]
fn a_library_overwritten_in_place_is_probed_afresh() {
    let node = Node::new();
    let [cudart12, cudart13] = installed::runtimes();
    let (pod, library) = (node.cgroups.pod(0), node.workshop.copy(&cudart12, "replaced/libcudart.so"));
    let workload = node.caller_in(&pod, &library);
    let agent = agent().start();
    drop(workload);
    fs::copy(cudart13, &library).unwrap();
    agent.wait_for(FILES, &[], 0.0);

    let mut workload = node.caller_in(&pod, &library);
    agent.wait_for(FILES, &[], 1.0);
    workload.call(100, RUNTIME_LAUNCH);
    assert_eq!(expect(&agent, &pod, LAUNCHES, 100.0).total(CALLS), Some(100.0));
}

#[test]
fn probes_stay_while_anyone_maps_the_file_and_go_after_the_last() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    let agent = agent().flags("--probe-linger 1s").start();
    // The child that goes on has never mapped anything itself.
    workload.ask("hand-over");
    std::thread::sleep(std::time::Duration::from_secs(4));
    workload.call(100, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 100.0);

    workload.finish();
    agent.wait_for(FILES, &[], 0.0);
    eventually("the links to go", || {
        let details = fs::read_dir(format!("/proc/{}/fdinfo", agent.pid())).unwrap().flatten();
        details
            .filter_map(|entry| fs::read_to_string(entry.path()).ok())
            .all(|text| !text.contains("uprobe"))
            .then_some(())
    });
}

#[test]
fn without_uprobe_multi_launches_are_the_last_to_go_unprobed() {
    let node = Node::new();
    let pod = node.cgroups.pod(0);
    let copies =
        (0..10).map(|number| node.workshop.copy(&installed::runtimes()[0], format!("copy{number}/libcudart.so.12")));
    let mut workloads: Vec<_> = copies.map(|library| node.caller_in(&pod, &library)).collect();
    let agent = agent().flags("--disable-kernel-features uprobe_multi").start();
    for workload in &mut workloads {
        workload.call(10, RUNTIME_LAUNCH);
    }
    expect(&agent, &pod, LAUNCHES, 100.0);
    assert!(agent.scrape().by("warpwatch_probe_unprobed_functions", "reason")["link_budget"] > 0.0);
    agent.wait_for_log("link_budget)");
    // The first copies lack only their rare functions, which is no cause for a warning.
    assert!(agent.log().lines().any(|line| line.contains("INFO probing") && line.contains("functions in")));
}
