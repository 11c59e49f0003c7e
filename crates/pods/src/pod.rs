//! The little that is kept of a pod, and the attributes that follow from it.

use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Pod};
use kube::ResourceExt;
use warpwatch_model::{Attributes, keys};

use crate::cgroup::is_static_pod_hash;

/// The kubelet names a static pod's cgroup by this, while the API shows a mirror pod with another UID.
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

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
    attributes: Attributes,
}

impl PodInfo {
    /// `None` for an object without a UID.
    pub fn of(pod: &Pod) -> Option<Self> {
        let uid = pod.uid()?;
        let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
        let attributes = Attributes::of(keys::POD_UID, uid.as_str())
            .with(keys::POD_NAME, pod.name_any())
            .with_optional(keys::NAMESPACE_NAME, pod.namespace())
            .overlaid(&owners(pod));
        Some(Self {
            cgroup_uid: static_pod_hash(pod).unwrap_or(&uid).clone(),
            uid,
            finished: matches!(phase, Some("Succeeded" | "Failed")),
            containers: containers(pod),
            attributes: attributes.overlaid(&service(pod, &attributes)),
        })
    }

    /// For one of its containers, or for a container that it does not list.
    pub fn attributes(&self, container: Option<&str>) -> Attributes {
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

fn owners(pod: &Pod) -> Attributes {
    let Some(owner) = pod.owner_references().iter().find(|owner| owner.controller == Some(true)) else {
        return Attributes::new();
    };
    // A Deployment names its ReplicaSets after itself and the template's hash.
    let deployment = (pod.labels().get("pod-template-hash"))
        .filter(|_| owner.kind == "ReplicaSet")
        .and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    let (kind, name) = deployment.map_or((owner.kind.as_str(), owner.name.as_str()), |name| ("Deployment", name));
    let attributes = Attributes::of(keys::OWNER_KIND, kind).with(keys::OWNER_NAME, name);
    match kind {
        "Deployment" => attributes.with(keys::DEPLOYMENT_NAME, name),
        "StatefulSet" => attributes.with(keys::STATEFULSET_NAME, name),
        "DaemonSet" => attributes.with(keys::DAEMONSET_NAME, name),
        "Job" => attributes.with(keys::JOB_NAME, name),
        _ => attributes,
    }
}

/// As the semantic conventions derive a service from a pod.
fn service(pod: &Pod, known: &Attributes) -> Attributes {
    let given = |value: Option<&String>| value.filter(|value| !value.is_empty()).cloned();
    let annotated = |key: &str| given(pod.annotations().get(&format!("resource.opentelemetry.io/{key}")));
    let built_in_owner = matches!(
        known.text(keys::OWNER_KIND),
        Some("Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" | "CronJob" | "Job")
    );
    let name = annotated(keys::SERVICE_NAME)
        .or_else(|| given(pod.labels().get("app.kubernetes.io/instance")))
        .or_else(|| given(pod.labels().get("app.kubernetes.io/name")))
        .or_else(|| known.text(keys::OWNER_NAME).filter(|_| built_in_owner).map(String::from))
        .unwrap_or_else(|| pod.name_any());
    // An annotation can be 256 KiB long, and the name is repeated on every data point.
    let bounded = |text: String| text.chars().take(253).collect::<String>();
    Attributes::of(keys::SERVICE_NAME, bounded(name))
        .with_optional(
            keys::SERVICE_NAMESPACE,
            annotated(keys::SERVICE_NAMESPACE).map(bounded).or_else(|| pod.namespace()),
        )
        .with_optional(keys::SERVICE_INSTANCE_ID, annotated(keys::SERVICE_INSTANCE_ID).map(bounded))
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
        pod_with(1, &[("main", 1)], metadata).attributes(Some("main"))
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
    fn image_names_lose_only_tag_and_digest() {
        for image in ["r:5000/a/b", "r:5000/a/b:v1", "r:5000/a/b@sha256:00", "r:5000/a/b:v1@sha256:00"] {
            assert_eq!(image_name(image), "r:5000/a/b");
        }
    }
}
