//! Who holds a GPU, with a real API server and a kubelet socket that misbehaves on cue.

use serde_json::json;
use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{ControlPlane, PodResources, Receiver, SimulatedGpu, eventually_eq};

use crate::agent;

const ALLOCATION: &str = "gpu_allocation";
const SOURCE_UP: &str = "warpwatch_source_up";

#[test]
fn a7_a8_a9_a10_a_kubelet_that_refuses_restarts_or_lives_elsewhere_changes_nothing() {
    let (workshop, plane, receiver) = (Workshop::default(), ControlPlane::with_agent_user(), Receiver::plain());
    let gpu = SimulatedGpu::new(&workshop, 2);
    drop(std::os::unix::net::UnixListener::bind(workshop.path("var/lib/kubelet/pod-resources/kubelet.sock")).unwrap());
    let mut kubelet = PodResources::listen(&workshop.path("var/lib/k0s/kubelet/pod-resources/kubelet.sock"));
    plane.create_pod("train");
    plane.create_pod("crowded");
    kubelet.grant("train", "nvidia.com/gpu", ["nvidia0"]);
    // More than the 4 MiB that a gRPC client takes by default.
    kubelet.grant(
        "crowded",
        "volcano.sh/vgpu-memory",
        (0..150_000).map(|share| format!("{}-{share}", SimulatedGpu::uuid(0))),
    );

    let agent = (agent().gpu(&gpu).flags("--cuda off").otlp(&receiver.endpoint, "grpc"))
        .env("KUBECONFIG", plane.kubeconfig("agent"))
        .env("WARPWATCH_HOST_ROOT", workshop.path(""))
        .start();
    let scrape = agent.wait_for(ALLOCATION, &[("k8s.pod.name", "train"), ("hw.id", &SimulatedGpu::uuid(1))], 1.0);
    assert_eq!(
        scrape.having(&[("k8s.pod.name", "crowded")]).by(ALLOCATION, "hw.id"),
        [(SimulatedGpu::uuid(0), 1.0)].into()
    );
    let target_labels = ["pod", "namespace", "container", "node", "job", "instance", "service", "endpoint"];
    assert!(scrape.0.iter().all(|point| target_labels.iter().all(|label| point.label(label).is_none())));

    kubelet.refuse_next(3);
    agent.wait_for(SOURCE_UP, &[("source", "pod_resources")], 0.0);
    agent.wait_for(SOURCE_UP, &[("source", "pod_resources")], 1.0);
    kubelet.stop();
    std::thread::sleep(std::time::Duration::from_secs(5));
    kubelet.grant("train", "nvidia.com/gpu", ["a-form-from-the-future"]);
    kubelet.start();
    agent.wait_for("warpwatch_unresolved_devices", &[], 1.0);

    let pushed = receiver.points();
    assert!(pushed.0.iter().all(|point| !point.no_recorded_value), "a series ended or moved");
    assert!(pushed.named("hw.gpu.utilization").0.iter().all(|point| point.label("k8s.pod.name").is_some()));
    assert_eq!(agent.log().matches("a-form-from-the-future").count(), 1);
}

#[test]
fn a4_a_claimed_gpu_looks_like_one_from_a_plugin_and_a_free_one_is_still_exported() {
    let (workshop, plane) = (Workshop::default(), ControlPlane::with_agent_user());
    let gpu = SimulatedGpu::new(&workshop, 3);
    let device = json!({"name": "gpu-7", "attributes": {"uuid": {"string": SimulatedGpu::uuid(0)}}});
    let pool = json!({"name": "n1", "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": "gpu.nvidia.com", "nodeName": "n1", "pool": pool, "devices": [device]});
    plane.create(
        &json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "n1"}, "spec": spec}),
    );
    let kubelet = PodResources::listen(&workshop.path("kubelet.sock"));
    for pod in ["claims", "requests"] {
        plane.create_pod(pod);
    }
    kubelet.grant_claim("claims", "gpu-7");
    kubelet.grant("requests", "nvidia.com/gpu", [SimulatedGpu::uuid(1)]);

    let builder = agent().gpu(&gpu).flags("--cuda off").env("KUBECONFIG", plane.kubeconfig("agent"));
    let agent = builder.env("POD_RESOURCES_SOCKET", workshop.path("kubelet.sock")).start();
    let held = agent.wait_for(ALLOCATION, &[], 2.0).named(ALLOCATION).0;
    assert!(held[0].labels.keys().eq(held[1].labels.keys()));
    for (index, holder) in (0..).zip(["claims", "requests", ""]) {
        let on_gpu = || agent.scrape().having(&[("hw.id", &SimulatedGpu::uuid(index))]);
        eventually_eq([(holder.into(), 0.4)].into(), || on_gpu().by("gpu_memory_activity_ratio", "k8s.pod.name"));
    }
}
