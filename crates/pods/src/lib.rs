//! Says whose a process is, from its cgroup and the Kubernetes API, and who holds each GPU, from the kubelet.
#![forbid(unsafe_code)]

mod allocation;
mod api;
mod attributor;
mod cgroup;
mod index;
mod node;
mod options;
mod pod;
#[cfg(test)]
mod testing;

pub use allocation::{Kubelet, Listing};
pub use api::{list_pods, missing_permissions, read_node, watch_node, watch_pods};
pub use attributor::Attributor;
pub use index::PodEvent;
pub use node::NodeInfo;
pub use options::{MetadataKey, Options, Pattern};
