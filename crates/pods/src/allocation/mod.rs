//! Which container the kubelet gave each GPU to. That is never taken for use, nor use for this.

mod device_id;
mod holders;
mod kubelet;
mod protocol;

pub use holders::Holders;
pub use kubelet::{Kubelet, Listing};
#[cfg(test)]
pub use {device_id::DeviceId, kubelet::Grant};
