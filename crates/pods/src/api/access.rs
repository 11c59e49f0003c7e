//! Asks the API server which of the agent's requests it would refuse.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::Api;

use super::{ask, client};

/// What the chart's ClusterRole grants: the verb, the group and the resource.
const NEEDED: [(&str, &str, &str); 9] = [
    ("list", "", "pods"),
    ("watch", "", "pods"),
    ("list", "", "nodes"),
    ("watch", "", "nodes"),
    ("get", "apps", "replicasets"),
    ("get", "apps", "statefulsets"),
    ("get", "apps", "deployments"),
    ("get", "batch", "jobs"),
    ("list", "resource.k8s.io", "resourceslices"),
];

/// Each as its verb and its resource.
pub async fn missing_permissions() -> Result<Vec<String>, String> {
    let (reviews, mut missing) = (Api::<SelfSubjectAccessReview>::all(client().await?), Vec::new());
    for (verb, group, resource) in NEEDED {
        let request = ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: Some(resource.into()),
            ..Default::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(request), ..Default::default() };
        let question = SelfSubjectAccessReview { spec, ..Default::default() };
        if !ask(reviews.create(&Default::default(), &question)).await?.status.is_some_and(|status| status.allowed) {
            missing.push(format!("{verb} {resource}"));
        }
    }
    Ok(missing)
}
