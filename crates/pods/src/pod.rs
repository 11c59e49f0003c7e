//! The little that is kept of a pod, and the attributes that follow from it.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};
use kube::ResourceExt;
use tracing::warn;
use warpwatch_model::settings::boolean;
use warpwatch_model::{Attributes, keys};

use crate::Options;
use crate::api::Owner;
use crate::cgroup::is_static_pod_hash;

/// The kubelet names a static pod's cgroup by this, while the API shows a mirror pod with another UID.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const OPT_OUT_LABEL: &str = "warpwatch.io/collect";
const TRACE_LABEL: &str = "warpwatch.io/trace";
const SHARED_GPU_ANNOTATIONS: [&str; 2] = ["hami.io/vgpu-devices-allocated", "volcano.sh/vgpu-ids-new"];
const MOST_LABELS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    pub name: String,
    pub image: Option<String>,
    /// Of its present run and of the one before, as far as the kubelet has reported them.
    pub ids: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodInfo {
    pub uid: String,
    pub cgroup_uid: String,
    pub finished: bool,
    pub containers: Vec<Container>,
    pub excluded: bool,
    pub traced: bool,
    /// The GPUs that HAMi or Volcano really gave it.
    pub shared_gpus: Option<String>,
    pub attributes: Attributes,
}

impl PodInfo {
    /// `None` for an object without a UID.
    pub fn of(pod: &Pod, owners: &[Owner], options: &Options) -> Option<Self> {
        let uid = pod.uid()?;
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let attributes = Attributes::of(keys::POD_UID, uid.as_str())
            .with(keys::POD_NAME, pod.name_any())
            .with_optional(keys::NAMESPACE_NAME, pod.namespace())
            .overlaid(&owner_attributes(owners))
            .overlaid(&chosen(pod, options));
        let opted_out = pod.labels().get(OPT_OUT_LABEL).is_some_and(|value| boolean(value) == Ok(false));
        let namespace = pod.namespace().unwrap_or_default();
        Some(Self {
            cgroup_uid: static_pod_hash(pod).unwrap_or(&uid).clone(),
            uid,
            finished: matches!(phase, Some("Succeeded" | "Failed")),
            containers: containers(pod),
            excluded: opted_out
                || options.exclude_namespaces.as_ref().is_some_and(|pattern| pattern.matches(&namespace)),
            traced: asks_for_traces(pod),
            shared_gpus: SHARED_GPU_ANNOTATIONS.iter().find_map(|key| pod.annotations().get(*key)).cloned(),
            attributes: attributes.overlaid(&service(pod, owners)),
        })
    }

    /// For one of its containers, or for a container that it does not list.
    pub fn attributes_of(&self, container: Option<&str>) -> Attributes {
        let Some(container) = self.containers.iter().find(|known| Some(known.name.as_str()) == container) else {
            return self.attributes.clone();
        };
        let own = |key| self.attributes.text(key).unwrap_or_default();
        let instance = format!("{}.{}.{}", own(keys::NAMESPACE_NAME), own(keys::POD_NAME), container.name);
        Attributes::of(keys::SERVICE_INSTANCE_ID, instance)
            .with(keys::CONTAINER_NAME, container.name.as_str())
            .with_optional(keys::CONTAINER_IMAGE_NAME, container.image.as_deref().map(image_name))
            .overlaid(&self.attributes)
    }
}

fn asks_for_traces(pod: &Pod) -> bool {
    let Some(value) = pod.labels().get(TRACE_LABEL).filter(|value| !value.is_empty()) else { return false };
    let names_a_level = ["calls", "gpu"].iter().any(|level| value.eq_ignore_ascii_case(level));
    names_a_level
        || boolean(value).unwrap_or_else(|_| {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            warn!("pod {namespace}/{name} is not traced: its label {TRACE_LABEL} is {value:?}, and not calls");
            false
        })
}

/// Only a hash is believed, so that the annotation cannot claim an ordinary pod's cgroup.
fn static_pod_hash(pod: &Pod) -> Option<&String> {
    let owned_by_a_node = pod.owner_references().iter().any(|owner| owner.kind == "Node");
    pod.annotations().get(MIRROR_ANNOTATION).filter(|hash| owned_by_a_node && is_static_pod_hash(hash))
}

fn containers(pod: &Pod) -> Vec<Container> {
    let statuses: Vec<&ContainerStatus> = (pod.status.iter())
        .flat_map(|status| {
            [&status.container_statuses, &status.init_container_statuses, &status.ephemeral_container_statuses]
        })
        .flatten()
        .flatten()
        .collect();
    let Some(spec) = &pod.spec else { return Vec::new() };
    let regular = spec.containers.iter().chain(spec.init_containers.iter().flatten()).map(|it| (&it.name, &it.image));
    let ephemeral = spec.ephemeral_containers.iter().flatten().map(|it| (&it.name, &it.image));
    let describe = |(name, image): (&String, &Option<String>)| {
        let ids = statuses.iter().filter(|status| status.name == *name).flat_map(|status| ids(status)).collect();
        Container { name: name.clone(), image: image.clone(), ids }
    };
    regular.chain(ephemeral).map(describe).collect()
}

fn ids(status: &ContainerStatus) -> impl Iterator<Item = String> {
    let ended = |state: &Option<ContainerState>| state.as_ref()?.terminated.as_ref()?.container_id.clone();
    let with_runtime = [ended(&status.last_state), ended(&status.state), status.container_id.clone()];
    with_runtime.into_iter().flatten().map(|id| id.rsplit('/').next().unwrap_or_default().into())
}

/// The topmost owner is the one that a person made.
fn owner_attributes(owners: &[Owner]) -> Attributes {
    owners.iter().fold(Attributes::new(), |attributes, Owner { kind, name }| {
        let attributes = attributes.with(keys::OWNER_KIND, kind.as_str()).with(keys::OWNER_NAME, name.as_str());
        let key = match kind.as_str() {
            "Deployment" => keys::DEPLOYMENT_NAME,
            "StatefulSet" => keys::STATEFULSET_NAME,
            "DaemonSet" => keys::DAEMONSET_NAME,
            "Job" => keys::JOB_NAME,
            "CronJob" => keys::CRONJOB_NAME,
            _ => return attributes,
        };
        attributes.with(key, name.as_str())
    })
}

/// The labels and training ids that the user asked for.
fn chosen(pod: &Pod, options: &Options) -> Attributes {
    let id = |key: &Option<crate::MetadataKey>| given(key.as_ref()?.value_in(pod));
    let ids = Attributes::new()
        .with_optional(keys::TRAINING_RUN_ID, id(&options.training_run_id))
        .with_optional(keys::TRAINING_GROUP_ID, id(&options.training_group_id));
    let labels =
        pod.labels().iter().filter(|(key, _)| options.pod_labels.as_ref().is_some_and(|pattern| pattern.matches(key)));
    labels
        .take(MOST_LABELS)
        .fold(ids, |all, (key, value)| all.with(format!("{}{key}", keys::POD_LABEL_PREFIX), value.as_str()))
}

/// An annotation can be 256 KiB long, and these values are repeated on every data point.
fn given(value: Option<&String>) -> Option<String> {
    value.filter(|value| !value.is_empty()).map(|value| value.chars().take(253).collect())
}

/// As the semantic conventions derive a service from a pod.
fn service(pod: &Pod, owners: &[Owner]) -> Attributes {
    let annotated = |key: &str| given(pod.annotations().get(&format!("resource.opentelemetry.io/{key}")));
    let owner = ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "CronJob", "Job"]
        .iter()
        .find_map(|kind| owners.iter().find(|owner| owner.kind == *kind));
    let name = annotated(keys::SERVICE_NAME)
        .or_else(|| given(pod.labels().get("app.kubernetes.io/instance")))
        .or_else(|| given(pod.labels().get("app.kubernetes.io/name")))
        .unwrap_or_else(|| owner.map_or_else(|| pod.name_any(), |owner| owner.name.clone()));
    Attributes::of(keys::SERVICE_NAME, name)
        .with_optional(keys::SERVICE_NAMESPACE, annotated(keys::SERVICE_NAMESPACE).or_else(|| pod.namespace()))
        .with_optional(keys::SERVICE_INSTANCE_ID, annotated(keys::SERVICE_INSTANCE_ID))
}

/// Without its tag or digest. A colon before the last slash is a registry's port.
fn image_name(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or(image);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(image, |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::pod_with;

    fn attributes(metadata: serde_json::Value) -> Attributes {
        pod_with(1, &[("main", 1)], metadata).attributes_of(Some("main"))
    }

    #[test]
    fn a_deployments_pod_is_named_after_the_deployment() {
        let found = attributes(json!({
            "labels": {"pod-template-hash": "5d4f"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "serve-5d4f", "uid": "u", "controller": true}],
        }));
        for (key, expected) in [
            (keys::DEPLOYMENT_NAME, "serve"),
            (keys::OWNER_KIND, "Deployment"),
            (keys::SERVICE_NAME, "serve"),
            (keys::SERVICE_NAMESPACE, "ml"),
            (keys::SERVICE_INSTANCE_ID, "ml.train-0.main"),
            (keys::CONTAINER_IMAGE_NAME, "example.test:5000/main"),
        ] {
            assert_eq!(found.text(key), Some(expected), "{key}");
        }
    }

    #[test]
    fn an_annotation_beats_a_label_which_beats_the_pods_name() {
        let name = |metadata| attributes(metadata).text(keys::SERVICE_NAME).unwrap().to_owned();
        let labels = json!({"app.kubernetes.io/name": "labelled"});
        let annotated =
            |name: &str| json!({"labels": labels, "annotations": {"resource.opentelemetry.io/service.name": name}});
        assert_eq!(name(json!({})), "train-0");
        assert_eq!(name(annotated("")), "labelled");
        assert_eq!(name(annotated("annotated")), "annotated");
        assert_eq!(name(annotated(&"é".repeat(9_000))).chars().count(), 253);
    }

    #[test]
    fn the_trace_label_takes_a_level_or_a_switch() {
        let traced = |value| pod_with(1, &[], json!({"labels": {TRACE_LABEL: value}})).traced;
        assert_eq!(["calls", "Calls", "gpu", "true"].map(traced), [true; 4]);
        assert_eq!(["", "off", "false", "cals"].map(traced), [false; 4]);
    }

    #[test]
    fn image_names_lose_only_tag_and_digest() {
        for image in ["r:5000/a/b", "r:5000/a/b:v1", "r:5000/a/b@sha256:00", "r:5000/a/b:v1@sha256:00"] {
            assert_eq!(image_name(image), "r:5000/a/b");
        }
    }
}
