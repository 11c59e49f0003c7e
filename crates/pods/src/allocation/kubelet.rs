//! Asks the kubelet's pod-resources socket which containers have GPUs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use http::uri::{PathAndQuery, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::UnixStream;
use tracing::warn;
use warpwatch_model::explain;

use super::device_id::DeviceId;
use super::protocol::{self, ListResponse};
use crate::api::{SliceDevice, gpus_in_slices};

/// The usual root, then those of MicroK8s and k0s.
const KUBELET_ROOTS: [&str; 3] = ["var/lib/kubelet", "var/snap/microk8s/common/var/lib/kubelet", "var/lib/k0s/kubelet"];
const SOCKET: &str = "pod-resources/kubelet.sock";
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
/// Volcano lists a device for each mebibyte of GPU memory.
const LARGEST_ANSWER: usize = 128 << 20;
const DRA_DRIVER: &str = "gpu.nvidia.com";
const SLICES_RETRY: Duration = Duration::from_secs(10);
const SLICES_STAY_FRESH: Duration = Duration::from_secs(60);

/// One container's GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    pub ids: BTreeSet<DeviceId>,
}

/// In the kubelet's order, which within a pod is that of its containers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing(pub(crate) Vec<Grant>);

pub struct Kubelet {
    node: String,
    /// The one that last answered comes first.
    sockets: Vec<PathBuf>,
    slices: HashMap<SliceDevice, String>,
    /// When the slices were last asked for, and which devices were wanted then.
    slices_asked: Option<(Instant, BTreeSet<SliceDevice>)>,
    slices_failure: String,
}

impl Kubelet {
    pub fn new(node: String, socket: Option<PathBuf>, host_root: &Path) -> Self {
        let sockets = socket.map(|socket| vec![socket]).unwrap_or_else(|| {
            // The chart mounts the socket's directory at its usual place.
            let mut known = vec![Path::new("/").join(KUBELET_ROOTS[0])];
            known.extend(KUBELET_ROOTS.map(|root| host_root.join(root)));
            known.dedup();
            known.into_iter().map(|root| root.join(SOCKET)).collect()
        });
        Self { node, sockets, slices: HashMap::new(), slices_asked: None, slices_failure: String::new() }
    }

    pub async fn list(&mut self) -> Result<Listing, String> {
        let mut failures = Vec::new();
        for at in 0..self.sockets.len() {
            let answer = tokio::time::timeout(ANSWER_WITHIN, ask(&self.sockets[at])).await;
            match answer.unwrap_or_else(|_| Err(format!("no answer within {ANSWER_WITHIN:?}"))) {
                Ok(answer) => {
                    self.sockets[..=at].rotate_right(1);
                    self.refresh_slices(&answer).await;
                    return Ok(self.digest(answer));
                }
                Err(failure) => failures.push(format!("{}: {failure}", self.sockets[at].display())),
            }
        }
        Err(format!(
            "the kubelet does not say who holds the GPUs ({}); --pod-resources-socket names its socket",
            failures.join("; ")
        ))
    }

    async fn refresh_slices(&mut self, answer: &ListResponse) {
        let wanted: BTreeSet<_> = answer.pods.iter().flat_map(|pod| &pod.containers).flat_map(claimed_gpus).collect();
        let unknown = wanted.iter().any(|device| !self.slices.contains_key(device));
        let pause = if unknown { SLICES_RETRY } else { SLICES_STAY_FRESH };
        let is_recent = |(at, asked): &(Instant, BTreeSet<_>)| at.elapsed() < pause && wanted.is_subset(asked);
        if wanted.is_empty() || self.slices_asked.as_ref().is_some_and(is_recent) {
            return;
        }
        match gpus_in_slices(&self.node, DRA_DRIVER).await {
            // Added to and never replaced: the slices vanish while their driver restarts, and the claims do not.
            Ok(slices) => self.slices.extend(slices),
            Err(reason) if reason != self.slices_failure => {
                warn!("newly claimed GPUs cannot be identified: {reason}");
                self.slices_failure = reason;
            }
            Err(_) => {}
        }
        self.slices.retain(|device, _| wanted.contains(device));
        self.slices_asked = Some((Instant::now(), wanted));
    }

    fn digest(&self, answer: ListResponse) -> Listing {
        let mut grants = Vec::new();
        for pod in answer.pods {
            for container in pod.containers {
                let plugged = (container.devices.iter())
                    .flat_map(|devices| devices.ids.iter().filter_map(|id| DeviceId::parse(&devices.resource, id)));
                let claimed = claimed_gpus(&container).map(|device| match self.slices.get(&device) {
                    Some(uuid) => DeviceId::Uuid(uuid.clone()),
                    None => DeviceId::Unknown(format!("{DRA_DRIVER} {}/{}", device.0, device.1)),
                });
                let mut ids = BTreeSet::new();
                // One by one, because collecting would first hold every duplicate.
                plugged.chain(claimed).for_each(|id| ids.extend([id]));
                if !ids.is_empty() {
                    grants.push(Grant {
                        namespace: pod.namespace.clone(),
                        pod: pod.name.clone(),
                        container: container.name,
                        ids,
                    });
                }
            }
        }
        Listing(grants)
    }
}

fn claimed_gpus(container: &protocol::Container) -> impl Iterator<Item = SliceDevice> {
    let claimed = container.claims.iter().flat_map(|claim| &claim.devices);
    claimed.filter(|device| device.driver == DRA_DRIVER).map(|device| (device.pool.clone(), device.name.clone()))
}

/// Over a connection of its own, since a kubelet that restarts makes a new socket.
async fn ask(socket: &Path) -> Result<ListResponse, String> {
    let stream = UnixStream::connect(socket).await.map_err(|error| error.to_string())?;
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| explain(&error))?;
    let service = tower::service_fn(move |request| sender.send_request(request));
    let mut client = tonic::client::Grpc::with_origin(service, Uri::from_static("http://localhost"))
        .max_decoding_message_size(LARGEST_ANSWER);
    let call = async move {
        let (method, codec) = (PathAndQuery::from_static(protocol::LIST), tonic_prost::ProstCodec::default());
        client.unary(tonic::Request::new(()), method, codec).await
    };
    // The connection ends when the call has dropped its client.
    let (answer, _) = futures::future::join(call, connection).await;
    answer.map(tonic::Response::into_inner).map_err(|status| format!("{:?} {:?}", status.code(), status.message()))
}
