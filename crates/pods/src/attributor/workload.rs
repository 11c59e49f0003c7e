//! Names the workload that a process belongs to, from whatever is known about it.

use warpwatch_model::{Attributes, Workload, WorkloadKey, keys};

use crate::cgroup::Placement;
use crate::pod::PodInfo;

const ALWAYS_REPEATED: [&str; 8] = [
    keys::SERVICE_NAME,
    keys::NAMESPACE_NAME,
    keys::POD_NAME,
    keys::POD_UID,
    keys::CONTAINER_NAME,
    keys::EXECUTABLE_NAME,
    keys::TRAINING_RUN_ID,
    keys::TRAINING_GROUP_ID,
];

pub fn describe(
    node: &str,
    placement: &Placement,
    executable: &str,
    found: Option<(&PodInfo, Option<&str>)>,
) -> Workload {
    let from_cgroup = Attributes::new()
        .with_optional(keys::POD_UID, placement.pod_uid.as_deref())
        .with_optional(keys::CONTAINER_ID, placement.container_id.as_deref());
    let standalone = |name: &str| {
        from_cgroup.clone().with(keys::SERVICE_NAME, name).with(keys::SERVICE_INSTANCE_ID, format!("{node}.{name}"))
    };
    let (key, attributes) = match (found, &placement.container_id) {
        (Some((pod, Some(container))), _) => {
            (WorkloadKey::PodContainer { pod_uid: pod.uid.clone(), container: container.into() }, from_cgroup)
        }
        (_, Some(id)) => (WorkloadKey::Container { id: id.clone() }, standalone(&id[..12])),
        (_, None) => (
            WorkloadKey::Program { pod_uid: placement.pod_uid.clone(), executable: executable.into() },
            standalone(executable).with(keys::EXECUTABLE_NAME, executable),
        ),
    };
    let attributes = match found {
        Some((pod, container)) => attributes.overlaid(&pod.attributes_of(container)),
        None => attributes,
    };
    // A named container's id changes when it restarts, and its series must not.
    let goes_by_id = matches!(key, WorkloadKey::Container { .. });
    let labels = attributes.filtered(|name| {
        ALWAYS_REPEATED.contains(&name)
            || name.starts_with(keys::POD_LABEL_PREFIX)
            || (goes_by_id && name == keys::CONTAINER_ID)
    });
    Workload { key, attributes, labels }
}
