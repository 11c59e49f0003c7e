//! Says whose a process is: from its cgroup to its container, and through the Kubernetes API to its pod.
#![forbid(unsafe_code)]

mod attributor;
mod cgroup;
mod index;
mod pod;
#[cfg(test)]
mod testing;
mod watch;

pub use attributor::Attributor;
pub use index::PodEvent;
pub use watch::{list_pods, watch_pods};
