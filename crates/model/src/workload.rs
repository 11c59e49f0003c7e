//! Who a series belongs to.

use serde::{Deserialize, Serialize};

use crate::{Attributes, keys};

/// What keeps a workload's totals together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum WorkloadKey {
    /// By name and not by container id, so that totals carry on when the container restarts.
    PodContainer { pod_uid: String, container: String },
    /// A container that the Kubernetes API does not name.
    Container { id: String },
    /// Processes of one program outside any container, though perhaps in a pod's own cgroup.
    Program { pod_uid: Option<String>, executable: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub key: WorkloadKey,
    /// Laid over the node's attributes to make the workload's resource.
    pub attributes: Attributes,
    /// The part of `attributes` that every data point repeats, because backends drop resources.
    pub labels: Attributes,
}

/// Whether these are the attributes of the pod that a person calls `wanted`.
pub fn is_pod_named(attributes: &Attributes, wanted: &str) -> bool {
    let own = |key| attributes.text(key).unwrap_or_default();
    let (namespace, pod) = (own(keys::NAMESPACE_NAME), own(keys::POD_NAME));
    // The second is how kubectl writes it.
    let names = [pod, &format!("pod/{pod}"), &format!("{namespace}/{pod}")];
    (!pod.is_empty() && names.contains(&wanted)) || attributes.text(keys::POD_UID) == Some(wanted)
}
