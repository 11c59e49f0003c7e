//! What naming pods needs: the API server's permission, the right node, and the kubelet's socket.

use warpwatch_pods::Kubelet;

use super::Check;
use crate::settings::Settings;

pub struct Findings {
    pub checks: [Check; 3],
    pub is_driver_paused: bool,
}

pub async fn check(settings: &Settings) -> Findings {
    if !settings.kubernetes {
        let skipped = |name| Check::skipped(name, "Not in a pod, and no KUBECONFIG; see --kubernetes.");
        return Findings { checks: ["rbac", "node", "kubelet"].map(skipped), is_driver_paused: false };
    }
    let name = &settings.pods.node_name;
    let mut kubelet = Kubelet::new(name.clone(), settings.pod_resources_socket.clone(), &settings.devices.host_root);
    let (missing, node, listing) =
        tokio::join!(warpwatch_pods::missing_permissions(), warpwatch_pods::read_node(name), kubelet.list());
    let is_driver_paused = matches!(&node, Ok(Some(node)) if node.driver_paused);
    let rbac = match missing {
        Ok(missing) if missing.is_empty() => Check::ok("rbac", "The API server allows all that the agent asks for."),
        Ok(missing) => Check::failed(
            "rbac",
            format!("It may not {}.", missing.join(", ")),
            "Bind its service account to the chart's ClusterRole, or add these to its own.",
        ),
        Err(reason) => Check::failed(
            "rbac",
            format!("{reason}."),
            "Check KUBECONFIG or the pod's service account token, and that no network policy keeps it from the API server.",
        ),
    };
    let node = match node {
        Ok(Some(_)) => Check::ok("node", format!("The cluster has a node {name}.")),
        Ok(None) => Check::failed(
            "node",
            format!("The cluster has no node {name}, so no pod gets its name."),
            "Set --node-name or NODE_NAME to what `kubectl get nodes` shows.",
        ),
        Err(_) => Check::skipped("node", "The API server does not show nodes."),
    };
    let kubelet = match listing {
        Ok(_) => Check::ok("kubelet", "Its pod-resources socket answers."),
        Err(reason) => Check::failed(
            "kubelet",
            format!("{reason}."),
            "Set the chart's kubeletRoot to the kubelet's --root-dir. The socket admits only root.",
        ),
    };
    Findings { checks: [rbac, node, kubelet], is_driver_paused }
}
