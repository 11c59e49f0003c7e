//! A pod-resources socket that answers as a test tells it to, for what a real kubelet cannot be made to do.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::runtime::Runtime;

use crate::grpc::{self, Reply, field};

#[derive(Default)]
struct Script {
    listing: Vec<u8>,
    refusals_left: u32,
}

pub struct PodResources {
    socket: PathBuf,
    script: Arc<Mutex<Script>>,
    server: Option<Runtime>,
}

impl PodResources {
    pub fn listen(socket: &Path) -> Self {
        let mut server = Self { socket: socket.into(), script: Arc::default(), server: None };
        server.start();
        server
    }

    pub fn start(&mut self) {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        let listener = runtime.block_on(async { tokio::net::UnixListener::bind(&self.socket) }).expect("a free path");
        let script = self.script.clone();
        runtime.spawn(grpc::serve(listener, move |_| {
            let mut script = script.lock().expect("no panic while answering");
            let Some(left) = script.refusals_left.checked_sub(1) else { return Reply::Message(script.listing.clone()) };
            script.refusals_left = left;
            Reply::Failure(tonic::Code::ResourceExhausted)
        }));
        self.server = Some(runtime);
    }

    /// Its socket goes too.
    pub fn stop(&mut self) {
        self.server = None;
        std::fs::remove_file(&self.socket).expect("our own socket");
    }

    pub fn refuse_next(&self, calls: u32) {
        self.script.lock().expect("no panic while answering").refusals_left = calls;
    }

    /// Gives the container `main` of a pod in `ml` devices from a plugin.
    pub fn grant(&self, pod: &str, resource: &str, ids: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let ids: Vec<u8> = ids.into_iter().flat_map(|id| field(2, id)).collect();
        self.add(pod, &field(2, [field(1, resource), ids].concat()));
    }

    /// The same through dynamic resource allocation, from the pool `n1`.
    pub fn grant_claim(&self, pod: &str, device: &str) {
        self.add(pod, &field(5, field(4, [field(2, "gpu.nvidia.com"), field(3, "n1"), field(4, device)].concat())));
    }

    fn add(&self, pod: &str, devices: &[u8]) {
        let container = field(3, [&field(1, "main"), devices].concat());
        let entry = field(1, [field(1, pod), field(2, "ml"), container].concat());
        self.script.lock().expect("no panic while answering").listing.extend(entry);
    }
}
