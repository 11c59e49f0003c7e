//! Calls reach the right workload from the kernel's own view of the process. `make e2e` adds the Kubernetes API.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use crate::*;

const UID: &str = "0f3c9a1e-5b7d-4e2a-8c6f-1d2e3f4a5b6c";

#[test]
fn a15_a16_processes_that_are_gone_before_the_agent_looks_are_attributed_from_inside_a_cgroup_namespace() {
    let node = Node::new();
    let _keeps_the_files_known = node.pod(0);
    let own_pod = node.cgroups.pod(1);
    let agent = agent().under(["unshare", "--cgroup"]).under(own_pod.prefix()).start();

    let slice = format!("pod{}.slice", UID.replace('-', "_"));
    let kind =
        format!("docker/{}/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice", "f".repeat(64));
    let forged = format!("pod11111111-2222-3333-4444-555555555555/{}", "e".repeat(64));
    let layouts = [
        format!("kubepods/pod{UID}/CID"),
        format!("kubepods.slice/kubepods-burstable.slice/kubepods-burstable-{slice}/crio-CID.scope/container"),
        format!("system.slice/containerd.service/kubepods-besteffort-{slice}:cri-containerd:CID"),
        format!("{kind}/kubelet-kubepods-besteffort-{slice}/cri-containerd-CID.scope"),
        format!("kubepods/pod{UID}/CID/{}{forged}", "deep/".repeat(20)),
    ];
    let id = |number: usize| number.to_string().repeat(64);
    agent.while_stopped(|| {
        for (number, layout) in layouts.iter().enumerate() {
            let container = node.cgroups.at(&layout.replace("CID", &id(number)), UID, &id(number));
            node.caller_in(&container, &node.runtime).call(10, RUNTIME_LAUNCH);
        }
    });
    let by_container = agent.wait_for(LAUNCHES, &[("k8s.pod.uid", UID)], 50.0).by(LAUNCHES, "container.id");
    assert_eq!(by_container, (0..5).map(|number| (id(number), 10.0)).collect());
}

#[test]
fn a_containers_totals_carry_on_when_one_of_its_processes_exits() {
    let node = Node::new();
    let (pod, mut first) = node.pod(0);
    let agent = agent().start();
    first.call(10, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 10.0);
    drop(first);
    agent.wait_for("warpwatch_probe_table_entries", &[], 0.0);
    node.caller_in(&pod, &node.runtime).call(5, RUNTIME_LAUNCH);
    expect(&agent, &pod, LAUNCHES, 15.0);
}

#[test]
fn outside_any_container_each_program_is_a_workload_and_its_name_stays_text() {
    let node = Node::new();
    let hostile = node.workshop.copy(&node.caller, OsStr::from_bytes(b"a\"} 1\nup{x=\"\\\xff"));
    let successor = node.workshop.copy(&node.caller, "successor");
    let mut workload = Workload::start(&mut node.cgroups.at("user.slice", "", "").command(&hostile));
    workload.load(&node.runtime);
    let agent = agent().start();

    workload.call(3, "cudaMalloc out 100");
    workload.ask(format!("exec {}", successor.display()));
    workload.load(&node.runtime);
    workload.call(4, "cudaMalloc out 1");
    let scrape = agent.wait_for("gpu_cuda_memory_usage_bytes", &[], 4.0);
    let expected = [("a\"} 1\nup{x=\"\\\u{fffd}".to_owned(), 3.0), ("successor".to_owned(), 4.0)];
    assert_eq!(scrape.by(CALLS, "process.executable.name"), expected.into());
    assert_eq!(scrape.total("up"), None);
}

#[test]
fn more_new_processes_than_the_ring_holds_are_identified_if_they_live_and_counted_as_lost_if_not() {
    let node = Node::new();
    let (survivors, mut survivor) = node.pod(0);
    let short_lived = node.cgroups.pod(1);
    let agent = agent().start();
    agent.while_stopped(|| {
        let script =
            format!("for i in $(seq 700); do printf 'load %s\\ncall 1 {DRIVER_LAUNCH}\\n' \"$1\" | \"$0\"; done");
        let mut command: Command = short_lived.command("sh");
        warpwatch_testkit::build::run(command.args(["-c", &script]).args([&node.caller, &node.driver]));
        survivor.call(10, RUNTIME_LAUNCH);
    });
    expect(&agent, &survivors, LAUNCHES, 10.0);
    let scrape = agent.wait_for("warpwatch_probe_table_entries", &[("table", "processes")], 1.0);
    let lost = scrape.by("warpwatch_dropped_total", "reason")["unidentified_process"];
    assert!((1.0..200.0).contains(&lost), "{lost}");
    expect(&agent, &short_lived, LAUNCHES, 700.0 - lost);
}
