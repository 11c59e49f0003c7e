//! What the Node object says about where the node runs. No metadata service is ever asked.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use warpwatch_model::{Attributes, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeInfo {
    pub attributes: Attributes,
    /// The GPU Operator wants every client off the driver, to upgrade it or to change the MIG layout.
    pub driver_paused: bool,
}

impl NodeInfo {
    pub(crate) fn of(node: &Node) -> Self {
        let labels = node.labels();
        let label = |keys: &[&str]| keys.iter().find_map(|key| labels.get(*key)).map(String::as_str);
        let has_label_under = |prefix| labels.keys().any(|key| key.starts_with(prefix));
        let provider_id = node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()).unwrap_or_default();
        let kubelet = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        let eks =
            has_label_under("eks.amazonaws.com/") || kubelet.is_some_and(|it| it.kubelet_version.contains("-eks-"));
        let cloud = match provider_id.split(':').next() {
            Some("aws") => Some(("aws", if eks { "aws_eks" } else { "aws_ec2" })),
            Some("gce") if has_label_under("cloud.google.com/gke-") => Some(("gcp", "gcp_kubernetes_engine")),
            Some("gce") => Some(("gcp", "gcp_compute_engine")),
            Some("azure") if has_label_under("kubernetes.azure.com/") => Some(("azure", "azure.aks")),
            Some("azure") => Some(("azure", "azure.vm")),
            _ => None,
        };
        // Without zones, Azure puts the fault domain's number here.
        let zone = label(&["topology.kubernetes.io/zone"]).filter(|zone| zone.parse::<u32>().is_err());
        let cluster =
            label(&["alpha.eksctl.io/cluster-name"]).or_else(|| aks_cluster(label(&["kubernetes.azure.com/cluster"])?));
        let attributes = Attributes::new()
            .with_optional(keys::CLOUD_PROVIDER, cloud.map(|(provider, _)| provider))
            .with_optional(keys::CLOUD_PLATFORM, cloud.map(|(_, platform)| platform))
            .with_optional(keys::CLOUD_REGION, label(&["topology.kubernetes.io/region"]))
            .with_optional(keys::CLOUD_ZONE, zone)
            .with_optional(
                keys::HOST_TYPE,
                label(&["node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"]),
            )
            .with_optional(keys::CLUSTER_NAME, cluster);
        let pauses = |(key, value): (&String, &String)| {
            key.starts_with("nvidia.com/gpu.deploy.") && value.contains("paused-for-")
        };
        Self { attributes, driver_paused: labels.iter().any(pauses) }
    }
}

/// From `MC_<resource group>_<cluster>_<region>`. With more underscores the parts cannot be told apart.
fn aks_cluster(node_resource_group: &str) -> Option<&str> {
    match node_resource_group.split('_').collect::<Vec<_>>()[..] {
        ["MC" | "mc", _, cluster, _] => Some(cluster),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(provider_id: &str, labels: Value) -> NodeInfo {
        let object = json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id}});
        NodeInfo::of(&serde_json::from_value(object).unwrap())
    }

    fn described(provider_id: &str, labels: Value) -> String {
        node(provider_id, labels)
            .attributes
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn eks_gke_and_aks_are_known_by_their_nodes() {
        let eks = json!({
            "eks.amazonaws.com/nodegroup": "gpu",
            "alpha.eksctl.io/cluster-name": "prod",
            "topology.kubernetes.io/region": "us-east-1",
            "topology.kubernetes.io/zone": "us-east-1a",
            "node.kubernetes.io/instance-type": "p5.48xlarge",
        });
        assert_eq!(
            described("aws:///us-east-1a/i-0", eks),
            "cloud.availability_zone=us-east-1a cloud.platform=aws_eks cloud.provider=aws cloud.region=us-east-1 \
             host.type=p5.48xlarge k8s.cluster.name=prod"
        );
        let gke = json!({"cloud.google.com/gke-nodepool": "gpu"});
        assert_eq!(described("gce://p/z/n", gke), "cloud.platform=gcp_kubernetes_engine cloud.provider=gcp");
        let aks = |group| {
            described("azure:///s", json!({"kubernetes.azure.com/cluster": group, "topology.kubernetes.io/zone": "0"}))
        };
        assert_eq!(aks("MC_ml_prod_eastus"), "cloud.platform=azure.aks cloud.provider=azure k8s.cluster.name=prod");
        assert_eq!(aks("MC_ml_team_prod_eastus"), "cloud.platform=azure.aks cloud.provider=azure");
        assert_eq!(described("", json!({})), "");
    }

    #[test]
    fn d12_any_paused_operand_pauses_the_driver() {
        let paused =
            |value| node("", json!({"nvidia.com/gpu.deploy.dcgm": value, "other": "paused-for-x"})).driver_paused;
        assert!(paused("paused-for-driver-upgrade") && paused("paused-for-mig-change") && !paused("true"));
    }
}
