//! Climbs from a pod to the controller that a person made.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use tokio::time::timeout;

const MOST_LEVELS: usize = 4;
const ATTEMPTS: u32 = 3;
const REMEMBERED: usize = 4096;
/// Pods wait behind each lookup.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

/// The controller of each controller that was asked about, by UID. It is asked once, so that attributes never flap.
#[derive(Default)]
pub struct Owners(HashMap<String, Option<OwnerReference>>);

impl Owners {
    /// From the pod's own controller upwards. Only built-in kinds are looked up, so the first custom one is the last.
    pub async fn of(&mut self, client: &Client, pod: &Pod) -> Vec<Owner> {
        let mut chain = Vec::new();
        let mut next = controller(pod.owner_references());
        while let Some(current) = next.filter(|_| chain.len() < MOST_LEVELS) {
            next = match self.0.get(&current.uid) {
                Some(known) => known.clone(),
                None => self.look_up(client, pod, &current).await,
            };
            chain.push(Owner { kind: current.kind, name: current.name });
        }
        if chain.len() > 1 { chain } else { chain_from_names(pod) }
    }

    async fn look_up(&mut self, client: &Client, pod: &Pod, owner: &OwnerReference) -> Option<OwnerReference> {
        let group = match (owner.api_version.as_str(), owner.kind.as_str()) {
            ("apps/v1", "ReplicaSet" | "StatefulSet" | "Deployment") => "apps",
            ("batch/v1", "Job") => "batch",
            _ => return None,
        };
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", &owner.kind));
        let api = Api::<DynamicObject>::namespaced_with(client.clone(), &pod.namespace()?, &resource);
        let mut found = None;
        // Whatever comes of it stays, since a later answer would change the labels of running series.
        for _ in 0..ATTEMPTS {
            match timeout(ANSWER_WITHIN, api.get_metadata(&owner.name)).await {
                Ok(Ok(object)) if object.uid().as_ref() == Some(&owner.uid) => {
                    found = controller(object.owner_references())
                }
                Ok(Ok(_)) => {}
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 403 | 404) => {}
                _ => continue,
            }
            break;
        }
        if self.0.len() >= REMEMBERED {
            self.0.clear();
        }
        self.0.insert(owner.uid.clone(), found.clone());
        found
    }
}

/// What the pod alone tells. A Deployment names its ReplicaSets after itself and the template's hash.
pub fn chain_from_names(pod: &Pod) -> Vec<Owner> {
    let Some(OwnerReference { kind, name, .. }) = controller(pod.owner_references()) else { return Vec::new() };
    let deployment = (pod.labels().get("pod-template-hash"))
        .filter(|_| kind == "ReplicaSet")
        .and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'))
        .map(|name| Owner { kind: "Deployment".into(), name: name.into() });
    [Owner { kind, name }].into_iter().chain(deployment).collect()
}

fn controller(owners: &[OwnerReference]) -> Option<OwnerReference> {
    owners.iter().find(|owner| owner.controller == Some(true)).cloned()
}
