//! A real kube-apiserver and etcd on loopback. There is no kubelet, so tests write the pods' statuses themselves.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::build::run;
use crate::daemon::{Daemon, free_port};
use crate::{Container, Pki, eventually, installed};

pub struct ControlPlane {
    api_server: Option<Daemon>,
    _etcd: Daemon,
    pki: Pki,
    directory: TempDir,
    etcd_url: String,
    port: u16,
}

impl ControlPlane {
    /// With the namespace `ml`, and a user `agent` who may list and watch pods. A user `lister` may only list them.
    pub fn start() -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let [etcd_url, peer_url] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = Daemon::start(
            Command::new(installed::path("kubernetes/bin/etcd"))
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
                .args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url])
                .args(["--initial-cluster", &format!("default={peer_url}"), "--data-dir"])
                .arg(directory.path().join("etcd")),
        );
        let tokens = "admin,admin,1,system:masters\nagent,agent,2\nlister,lister,3\n";
        fs::write(directory.path().join("tokens.csv"), tokens).expect("a writable directory");
        let mut plane =
            Self { api_server: None, _etcd: etcd, pki: Pki::default(), directory, etcd_url, port: free_port() };
        plane.start_api_server();
        plane.kubectl("create namespace ml");
        for (user, verbs) in [("agent", "list,watch"), ("lister", "list")] {
            plane.kubectl(&format!("create clusterrole {user} --verb={verbs} --resource=pods"));
            plane.kubectl(&format!("create clusterrolebinding {user} --clusterrole={user} --user={user}"));
        }
        plane
    }

    pub fn start_api_server(&mut self) {
        let mut command = Command::new(installed::path("kubernetes/bin/kube-apiserver"));
        command.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]);
        command.args(["--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount"]);
        command.args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.96.0.0/24"]);
        command.args([format!("--secure-port={}", self.port), format!("--etcd-servers={}", self.etcd_url)]);
        for (flag, file) in [
            ("--tls-cert-file", self.pki.file("server.crt")),
            ("--tls-private-key-file", self.pki.file("server.key")),
            ("--service-account-key-file", self.pki.file("client.crt")),
            ("--service-account-signing-key-file", self.pki.file("client.key")),
            ("--token-auth-file", self.directory.path().join("tokens.csv")),
        ] {
            command.arg(flag).arg(file);
        }
        self.api_server = Some(Daemon::start(&mut command));
        eventually("the API server", || {
            self.command("get --raw /readyz").output().ok()?.status.success().then_some(())
        });
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn kubeconfig(&self, user: &str) -> PathBuf {
        let cluster = json!({"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.pki.file("ca.crt")});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
        });
        let path = self.directory.path().join(format!("{user}.kubeconfig"));
        if !path.exists() {
            fs::write(&path, config.to_string()).expect("a writable directory");
        }
        path
    }

    /// A StatefulSet's pod on node `n1` with the containers `main` and `sidecar`. Returns its UID.
    pub fn create_pod(&self, name: &str) -> String {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "train", "uid": "1", "controller": true});
        let containers =
            ["main", "sidecar"].map(|name| json!({"name": name, "image": format!("example.test/{name}:1")}));
        let pod: Value = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"nodeName": "n1", "containers": containers},
        });
        let file = self.directory.path().join("pod.json");
        fs::write(&file, pod.to_string()).expect("a writable directory");
        self.kubectl(&format!("create --validate=false -o jsonpath={{.metadata.uid}} -f {}", file.display()))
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

    fn kubectl(&self, arguments: &str) -> String {
        run(&mut self.command(arguments))
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(installed::path("kubernetes/bin/kubectl"));
        command.env("KUBECONFIG", self.kubeconfig("admin")).env("HOME", self.directory.path());
        command.args(["--namespace", "ml"]).args(arguments.split(' '));
        command
    }
}
