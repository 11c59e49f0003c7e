//! Dynamic resource allocation names a device only within its pool. The node's ResourceSlices have the UUIDs.

use std::collections::HashMap;
use std::time::Duration;

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use serde_json::Value;
use tokio::time::timeout;

use super::{client, describe, on_node};

/// The kubelet is not asked meanwhile.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// A pool and a device's name in it.
pub type SliceDevice = (String, String);

pub async fn gpus_in_slices(node: &str, driver: &str) -> Result<HashMap<SliceDevice, String>, String> {
    let client = client().await?;
    let selection = ListParams::default().fields(&format!("{},spec.driver={driver}", on_node(node)));
    for version in ["v1", "v1beta2", "v1beta1"] {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("resource.k8s.io", version, "ResourceSlice"));
        let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
        match timeout(ANSWER_WITHIN, api.list(&selection)).await.map_err(|_| "the Kubernetes API did not answer")? {
            Ok(slices) => return Ok(uuids(slices.iter().map(|slice| &slice.data["spec"]).collect())),
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(error) => return Err(describe(&error)),
        }
    }
    Err("the Kubernetes API serves no known version of ResourceSlices".into())
}

fn uuids(mut specs: Vec<&Value>) -> HashMap<SliceDevice, String> {
    // While a pool is being replaced, the newer generation wins.
    specs.sort_by_key(|spec| spec["pool"]["generation"].as_i64());
    let devices = specs
        .into_iter()
        .flat_map(|spec| spec["devices"].as_array().into_iter().flatten().map(move |device| (spec, device)));
    let entries = devices.filter_map(|(spec, device)| {
        // v1beta1 has one more level.
        let attributes = &device.get("basic").unwrap_or(device)["attributes"];
        let uuid = attributes.get("uuid").or_else(|| attributes.get("gpu.nvidia.com/uuid"))?["string"].as_str()?;
        Some(((spec["pool"]["name"].as_str()?.into(), device["name"].as_str()?.into()), uuid.into()))
    });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_api_version_gives_uuids_and_the_newest_generation_wins() {
        let device = |uuid| json!({"name": "gpu-0", "attributes": {"uuid": {"string": uuid}}});
        let new = json!({"pool": {"name": "n1", "generation": 2}, "devices": [device("GPU-new"), {"name": "no-uuid"}]});
        let beta = json!({"name": "gpu-1", "basic": {"attributes": {"uuid": {"string": "GPU-1"}}}});
        let old = json!({"pool": {"name": "n1", "generation": 1}, "devices": [device("GPU-old"), beta]});
        let expected =
            [("gpu-0", "GPU-new"), ("gpu-1", "GPU-1")].map(|(name, uuid)| (("n1".into(), name.into()), uuid.into()));
        assert_eq!(uuids(vec![&new, &old]), expected.into());
    }
}
