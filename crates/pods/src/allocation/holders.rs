//! Joins the kubelet's listing with the pods and the devices.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_model::Device;

use super::Listing;
use super::device_id::{DeviceId, leading_uuid};
use super::kubelet::Grant;
use crate::index::PodIndex;
use crate::pod::PodInfo;

/// A container that holds a device. Its pod is `None` if the API has not shown it.
pub type Holder<'a> = (Option<&'a PodInfo>, &'a str);

#[derive(Default)]
pub struct Holders<'a> {
    /// By the device's UUID.
    pub by_device: BTreeMap<String, Vec<Holder<'a>>>,
    pub unresolved: BTreeSet<&'a DeviceId>,
}

impl<'a> Holders<'a> {
    pub fn of(listing: &'a Listing, pods: &'a PodIndex, devices: &[Device]) -> Self {
        let (mut holders, pods) = (Self::default(), pods.by_name());
        for grants in listing.0.chunk_by(|a, b| (&a.namespace, &a.pod) == (&b.namespace, &b.pod)) {
            let pod = match pods.get(&(grants[0].namespace.as_str(), grants[0].pod.as_str())) {
                // The kubelet goes on listing a pod that has ended, beside its successor.
                Some((_, false)) => continue,
                found => found.map(|&(pod, _)| pod),
            };
            let mut annotated = annotated_shares(pod, grants).into_iter();
            for grant in grants {
                let truth = has_shares(grant).then(|| annotated.next()).flatten();
                let mut uuids: BTreeSet<String> = truth.iter().flatten().cloned().collect();
                for id in grant.ids.iter().filter(|id| truth.is_none() || !matches!(id, DeviceId::Share(_))) {
                    match id.uuid(devices) {
                        Some(uuid) => uuids.extend([uuid]),
                        None => holders.unresolved.extend([id]),
                    }
                }
                uuids
                    .into_iter()
                    .for_each(|uuid| holders.by_device.entry(uuid).or_default().push((pod, &grant.container)));
            }
        }
        holders
    }
}

fn has_shares(grant: &Grant) -> bool {
    grant.ids.iter().any(|id| matches!(id, DeviceId::Share(_)))
}

/// The GPUs of each container that has shares, from `<uuid>,<type>,<memory>,<cores>:` with `;` between containers.
fn annotated_shares(pod: Option<&PodInfo>, grants: &[Grant]) -> Vec<Vec<String>> {
    let annotation = pod.and_then(|pod| pod.shared_gpus.as_deref()).unwrap_or_default();
    let uuids =
        |container: &str| Vec::from_iter(container.split(':').filter_map(|share| Some(leading_uuid(share)?.0.into())));
    let mut containers: Vec<Vec<String>> = annotation.split(';').map(uuids).filter(|uuids| !uuids.is_empty()).collect();
    // Init containers come first, and the kubelet does not list them.
    containers.drain(..containers.len().saturating_sub(grants.iter().filter(|grant| has_shares(grant)).count()));
    containers
}
