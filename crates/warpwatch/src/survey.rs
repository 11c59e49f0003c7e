//! One look at the node and its pods, for the commands that need no running agent.

use warpwatch_model::{Attributes, Now};
use warpwatch_pods::Attributor;

use crate::settings::Settings;

pub const NEEDS_THE_API: &str =
    "the pod's name needs the Kubernetes API: set KUBECONFIG, or run this in the agent's pod";

pub struct Survey {
    pub attributor: Attributor,
    /// The node's resource.
    pub node: Attributes,
    /// Why the pods could not be listed.
    pub failure: Option<String>,
}

impl Survey {
    pub async fn take(settings: &Settings) -> Self {
        let attributor = Attributor::new(settings.pods.node_name.clone(), settings.kubernetes);
        let mut survey = Self { attributor, node: settings.node.clone(), failure: None };
        if settings.kubernetes {
            if let Ok(Some(found)) = warpwatch_pods::read_node(&settings.pods.node_name).await {
                survey.node = found.attributes.overlaid(&survey.node);
            }
            match warpwatch_pods::list_pods(&settings.pods).await {
                Ok(pods) => pods.into_iter().for_each(|pod| survey.attributor.apply(Now::read(), pod)),
                Err(reason) => survey.failure = Some(reason),
            }
        }
        survey
    }
}
