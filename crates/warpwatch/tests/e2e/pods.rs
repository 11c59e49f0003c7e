//! Attribution against a real API server, as pods come late, restart, go and are replaced.

use serde_json::Value;
use warpwatch_testkit::build::{Workshop, run};
use warpwatch_testkit::{Cgroups, Collector, Container, ControlPlane, Workload, eventually_eq, installed};

use crate::agent;

const LAUNCHES: &str = "gpu_cuda_kernel_launch_calls_total";

#[test]
fn counts_follow_their_pod_through_its_life_and_through_an_outage_of_the_api() {
    let (workshop, cgroups, mut plane) = (Workshop::default(), Cgroups::default(), ControlPlane::with_agent_user());
    let caller = workshop.caller();
    let start = |container: &Container| {
        let mut workload = Workload::start(&mut container.command(&caller));
        workload.load(&installed::runtimes()[0]);
        workload
    };
    let launch = |container: &Container, count| start(container).call(count, "cudaLaunchKernel 1 1 1 1 1");
    let _keeps_the_file_known = start(&cgroups.pod(99));
    let collector = Collector::start(None);
    let agent = agent().otlp(&collector.endpoint("grpc"), "grpc").env("KUBECONFIG", plane.kubeconfig("agent")).start();
    let expect = |uid: &str, total| {
        agent.wait_for(
            LAUNCHES,
            &[("k8s.pod.uid", uid), ("k8s.pod.name", "train-0"), ("k8s.container.name", "main")],
            total,
        )
    };

    // The process is gone, and its counts have been read, before the API shows its container.
    let old = plane.create_pod("train-0");
    let first_run = cgroups.container(&old, 0);
    launch(&first_run, 10);
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(agent.scrape().total(LAUNCHES), None);
    plane.report_container("train-0", &first_run);
    expect(&old, 10.0);

    let restarted = cgroups.container(&old, 1);
    plane.report_container("train-0", &restarted);
    launch(&restarted, 5);
    expect(&old, 15.0);

    plane.kill_api_server();
    agent.wait_for("warpwatch_source_up", &[("source", "pods")], 0.0);
    launch(&restarted, 1);
    expect(&old, 16.0);
    plane.start_api_server();
    agent.wait_for("warpwatch_source_up", &[("source", "pods")], 1.0);

    // A12: the old pod's last calls come after it was deleted, and a new one takes its name.
    plane.delete_pod("train-0");
    let new = plane.create_pod("train-0");
    let successor = cgroups.container(&new, 2);
    plane.report_container("train-0", &successor);
    launch(&restarted, 4);
    launch(&successor, 3);
    let pushed = || collector.points().latest().named("gpu.cuda.kernel.launch.calls");
    eventually_eq([(old.clone(), 20.0), (new.clone(), 3.0)].into(), || {
        pushed().by("gpu.cuda.kernel.launch.calls", "k8s.pod.uid")
    });
    let started = |uid: &str| pushed().having(&[("k8s.pod.uid", uid)]).0[0].start_unix_nanos;
    assert!(started(&new) > started(&old));

    let running = start(&successor);
    let inspect =
        crate::agent().flags(&format!("inspect {} --json", running.pid())).env("KUBECONFIG", plane.kubeconfig("agent"));
    let attributes = &serde_json::from_str::<Value>(&run(&mut inspect.command())).unwrap()["attributes"];
    assert_eq!(
        [&attributes["k8s.pod.name"], &attributes["k8s.container.name"], &attributes["k8s.pod.uid"]],
        ["train-0", "main", &new]
    );

    let forbidden = crate::agent().flags("--cuda off").env("KUBECONFIG", plane.kubeconfig("lister")).start();
    assert!(forbidden.wait_for_log("pods is down").contains("cannot watch resource"));
    assert!(!forbidden.log().contains("pods is up"));
}
