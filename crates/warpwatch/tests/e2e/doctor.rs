//! `warpwatch doctor` against a real API server.

use serde_json::{Value, json};
use warpwatch_testkit::build::Workshop;
use warpwatch_testkit::{ControlPlane, PodResources};

use crate::agent;

#[test]
fn missing_permissions_a_wrong_node_and_a_missing_socket_are_each_named() {
    let (workshop, plane) = (Workshop::default(), ControlPlane::with_agent_user());
    let _kubelet = PodResources::listen(&workshop.path("kubelet.sock"));
    plane.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}));
    let examine = |user, flags: &str| {
        let doctor = agent()
            .env("KUBECONFIG", plane.kubeconfig(user))
            .env("POD_RESOURCES_SOCKET", workshop.path("kubelet.sock"));
        let output = doctor.flags(&format!("doctor --json --cuda off {flags}")).command().output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let checks = ["rbac", "node", "kubelet"]
            .map(|name| report["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap());
        (checks.map(|check| check["status"].as_str().unwrap()).join(" "), checks[0]["detail"].to_string())
    };
    assert_eq!(examine("agent", "").0, "ok ok ok");
    assert_eq!(examine("agent", "--node-name n2 --pod-resources-socket /nonexistent").0, "ok failed failed");
    let (statuses, detail) = examine("lister", "");
    assert!(
        statuses == "failed skipped ok" && detail.contains("may not watch pods, list nodes"),
        "{statuses} {detail}"
    );
}
