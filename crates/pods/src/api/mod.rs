//! Everything that is asked of the Kubernetes API.

mod access;
mod owners;
mod slices;
mod watch;

use std::collections::HashSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::runtime::watcher::Event;
use kube::{Api, Client};
use tokio::time::timeout;
use warpwatch_model::{Status, explain};

pub use self::access::missing_permissions;
pub use self::owners::Owner;
use self::owners::Owners;
#[cfg(test)]
pub use self::owners::chain_from_names;
pub use self::slices::{SliceDevice, gpus_in_slices};
use crate::pod::PodInfo;
use crate::{NodeInfo, Options, PodEvent};

const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Runs for ever. While the API is down, what was known stays.
pub async fn watch_pods(options: &Options, on_event: impl Fn(PodEvent), on_status: impl Fn(Status)) {
    let (mut owners, mut listed) = (Owners::default(), HashSet::new());
    let handle = async |client: &Client, event: Event<Pod>| {
        let deleted = matches!(event, Event::Delete(_));
        match event {
            Event::Init => listed.clear(),
            Event::InitDone => on_event(PodEvent::Listed(std::mem::take(&mut listed))),
            Event::InitApply(pod) => {
                let Some(pod) = PodInfo::of(&pod, &owners.of(client, &pod).await, options) else { return };
                listed.insert(pod.cgroup_uid.clone());
                on_event(PodEvent::Seen(pod));
            }
            Event::Apply(pod) | Event::Delete(pod) => {
                let Some(pod) = PodInfo::of(&pod, &owners.of(client, &pod).await, options) else { return };
                on_event(if deleted { PodEvent::Deleted(pod) } else { PodEvent::Seen(pod) });
            }
        }
    };
    watch::forever(&on_node(&options.node_name), handle, on_status).await;
}

/// Runs for ever.
pub async fn watch_node(name: &str, on_change: impl Fn(NodeInfo), on_status: impl Fn(Status)) {
    let handle = async |_: &Client, event: Event<Node>| {
        if let Event::InitApply(node) | Event::Apply(node) = event {
            on_change(NodeInfo::of(&node));
        }
    };
    watch::forever(&format!("metadata.name={name}"), handle, on_status).await;
}

/// This node's pods as they are now.
pub async fn list_pods(options: &Options) -> Result<Vec<PodEvent>, String> {
    let (client, mut owners, mut events) = (client().await?, Owners::default(), Vec::new());
    let selection = ListParams::default().fields(&on_node(&options.node_name));
    for pod in ask(Api::<Pod>::all(client.clone()).list(&selection)).await? {
        events.extend(PodInfo::of(&pod, &owners.of(&client, &pod).await, options).map(PodEvent::Seen));
    }
    Ok(events)
}

pub async fn read_node(name: &str) -> Result<Option<NodeInfo>, String> {
    let selection = ListParams::default().fields(&format!("metadata.name={name}"));
    Ok(ask(Api::<Node>::all(client().await?).list(&selection)).await?.items.first().map(NodeInfo::of))
}

async fn client() -> Result<Client, String> {
    Client::try_default().await.map_err(|error| format!("no Kubernetes client: {}", explain(&error)))
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    timeout(ANSWER_WITHIN, request).await.map_err(|_| no_answer())?.map_err(|error| describe(&error))
}

fn on_node(node: &str) -> String {
    format!("spec.nodeName={node}")
}

fn no_answer() -> String {
    format!("the Kubernetes API did not answer within {ANSWER_WITHIN:?}")
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 403 => {
            format!("{}; the chart's ClusterRole lists what the agent needs", status.message)
        }
        kube::Error::Api(status) => format!("the Kubernetes API answered {}: {}", status.code, status.message),
        other => format!("the Kubernetes API cannot be reached: {}", explain(other)),
    }
}
