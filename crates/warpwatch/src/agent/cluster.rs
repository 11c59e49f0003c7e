//! The sources that Kubernetes provides: this node's pods, its Node object, and the kubelet's allocations.

use std::time::Duration;

use warpwatch_model::{Source, Status};
use warpwatch_pods::{Kubelet, Options, watch_node, watch_pods};

use super::hub::Hub;

const KUBELET_PERIOD: Duration = Duration::from_secs(2);

/// Runs for ever.
pub async fn follow(hub: &Hub, options: &Options, mut kubelet: Kubelet) {
    let pods = watch_pods(options, |event| hub.pod_event(event), |status| hub.set_status(Source::Pods, &status));
    let node =
        watch_node(&options.node_name, |node| hub.set_node(&node), |status| hub.set_status(Source::Node, &status));
    let allocations = async {
        loop {
            let answer = kubelet.list().await.map(|listing| hub.set_listing(listing));
            hub.set_status(Source::PodResources, &answer.map_or_else(Status::Down, |()| Status::Up));
            tokio::time::sleep(KUBELET_PERIOD).await;
        }
    };
    tokio::join!(pods, node, allocations);
}
