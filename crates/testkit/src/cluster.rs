//! A real Kubernetes control plane on loopback. Without a [`crate::guest`], tests write the pods' statuses themselves.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::build::{Workshop, run, source};
use crate::daemon::{Daemon, free_port};
use crate::{Container, Pki, eventually, installed};

const TOKENS: &str = "admin,admin,1,system:masters\nagent,system:serviceaccount:ml:warpwatch,2\nlister,lister,3\n\
                      kubelet,system:node:localhost,4,system:nodes\n";

pub struct ControlPlane {
    controllers: Vec<Daemon>,
    api_server: Option<Daemon>,
    _etcd: Daemon,
    pki: Pki,
    files: Workshop,
    etcd_url: String,
    port: u16,
}

impl ControlPlane {
    /// With the namespace `ml`, and a user `lister` who may list pods but not watch them.
    pub fn start() -> Self {
        let files = Workshop::default();
        let [etcd_url, peer_url] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Daemon::start(
            binary("etcd")
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
                .args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url])
                .args(["--initial-cluster", &format!("default={peer_url}"), "--data-dir"])
                .arg(files.path("etcd")),
        );
        fs::write(files.path("tokens.csv"), TOKENS).expect("a writable directory");
        let (controllers, pki, port) = (Vec::new(), Pki::default(), free_port());
        let mut plane = Self { controllers, api_server: None, _etcd: etcd, pki, files, etcd_url, port };
        plane.start_api_server();
        plane.kubectl("create namespace ml");
        plane.kubectl("create serviceaccount default");
        plane.kubectl("create clusterrole lister --verb=list --resource=pods");
        plane.kubectl("create clusterrolebinding lister --clusterrole=lister --user=lister");
        plane
    }

    /// Also with the chart installed, so that the user `agent` has its permissions and no others.
    pub fn with_agent_user() -> Self {
        let plane = Self::start();
        run(&mut plane.helm("install warpwatch CHART"));
        plane
    }

    pub fn start_api_server(&mut self) {
        let mut command = binary("kube-apiserver");
        command.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        command.args([
            "--authorization-mode=Node,RBAC",
            "--allow-privileged=true",
            "--kubelet-preferred-address-types=Hostname",
        ]);
        command.args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.96.0.0/24"]);
        command.args([format!("--secure-port={}", self.port), format!("--etcd-servers={}", self.etcd_url)]);
        for (flag, file) in [
            ("--tls-cert-file", "server.crt"),
            ("--tls-private-key-file", "server.key"),
            ("--service-account-key-file", "client.crt"),
            ("--service-account-signing-key-file", "client.key"),
            ("--kubelet-client-certificate", "client.crt"),
            ("--kubelet-client-key", "client.key"),
        ] {
            command.arg(flag).arg(self.pki.file(file));
        }
        self.api_server = Some(Daemon::start(command.arg("--token-auth-file").arg(self.files.path("tokens.csv"))));
        eventually("the API server", || self.try_kubectl("get --raw /readyz"));
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn start_controllers(&mut self) {
        let [mut manager, scheduler] = ["kube-controller-manager", "kube-scheduler"].map(binary);
        manager
            .arg("--root-ca-file")
            .arg(self.authority())
            .arg("--flex-volume-plugin-dir")
            .arg(self.files.path("flex"));
        // An emulated node can be slow to report.
        manager.arg("--node-monitor-grace-period=10m");
        for mut command in [manager, scheduler] {
            command.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]).arg(self.kubeconfig("admin"));
            self.controllers.push(Daemon::start(&mut command));
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn authority(&self) -> PathBuf {
        self.pki.file("ca.crt")
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        let path = self.files.path(format!("{user}.kubeconfig"));
        if !path.exists() {
            let config = kubeconfig(&format!("https://127.0.0.1:{}", self.port), &self.authority(), user);
            fs::write(&path, config).expect("a writable directory");
        }
        path
    }

    /// Returns the new object's UID.
    #[track_caller]
    pub fn create(&self, object: &Value) -> String {
        let file = self.files.path("object.json");
        fs::write(&file, object.to_string()).expect("a writable directory");
        self.kubectl(&format!("create --validate=false -o jsonpath={{.metadata.uid}} -f {}", file.display()))
    }

    /// A pod on node `n1` with the containers `main` and `sidecar`. Returns its UID.
    pub fn create_pod_with(&self, metadata: &Value) -> String {
        self.create_pod_on("n1", metadata)
    }

    pub fn create_pod_on(&self, node: &str, metadata: &Value) -> String {
        let containers =
            ["main", "sidecar"].map(|name| json!({"name": name, "image": format!("example.test/{name}:1")}));
        self.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": containers}}))
    }

    /// One of a StatefulSet's.
    pub fn create_pod(&self, name: &str) -> String {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "train", "uid": "1", "controller": true});
        self.create_pod_with(&json!({"name": name, "ownerReferences": [owner]}))
    }

    /// Reports `container` as the pod's `main`, as a kubelet would.
    pub fn report_container(&self, pod: &str, container: &Container) {
        let id = format!("containerd://{}", container.id);
        let status =
            json!({"name": "main", "containerID": id, "image": "i", "imageID": "i", "ready": true, "restartCount": 0});
        let patch = json!({"status": {"phase": "Running", "containerStatuses": [status]}});
        self.kubectl(&format!("patch pod {pod} --subresource=status --type=merge -p {patch}"));
    }

    pub fn delete_pod(&self, name: &str) {
        self.kubectl(&format!("delete pod {name} --force --grace-period=0"));
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        run(&mut self.kubectl_command(arguments))
    }

    pub fn try_kubectl(&self, arguments: &str) -> Option<String> {
        let output = self.kubectl_command(arguments).output().ok().filter(|output| output.status.success())?;
        String::from_utf8(output.stdout).ok()
    }

    pub fn kubectl_command(&self, arguments: &str) -> Command {
        self.as_admin(binary("kubectl"), arguments)
    }

    /// The word `CHART` stands for the chart's directory.
    pub fn helm(&self, arguments: &str) -> Command {
        let chart = source("../../deploy/helm/warpwatch").display().to_string();
        self.as_admin(Command::new(installed::path("helm/bin/helm")), &arguments.replace("CHART", &chart))
    }

    fn as_admin(&self, mut command: Command, arguments: &str) -> Command {
        command.env("KUBECONFIG", self.kubeconfig("admin")).env("HOME", self.files.path("home"));
        command.args(["--namespace", "ml"]).args(arguments.split_whitespace());
        command
    }
}

/// Each user's token is its name.
pub(crate) fn kubeconfig(server: &str, authority: &Path, user: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": user, "user": {"token": user}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
    });
    config.to_string()
}

fn binary(name: &str) -> Command {
    Command::new(installed::path("kubernetes/bin").join(name))
}
