//! `device-plugin RESOURCE ID...` offers devices to the kubelet of the test node, and again when that restarts.

use std::path::Path;
use std::time::Duration;

use warpwatch_testkit::grpc::{self, Reply, field};

const DIRECTORY: &str = "/var/lib/kubelet/device-plugins";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let resource = arguments.next().expect("usage: device-plugin RESOURCE ID...");
    let devices: Vec<u8> = arguments.flat_map(|id| field(1, [field(1, id), field(2, "Healthy")].concat())).collect();
    let endpoint = format!("{}.sock", resource.replace('/', "-"));
    let (socket, kubelet) = (Path::new(DIRECTORY).join(&endpoint), Path::new(DIRECTORY).join("kubelet.sock"));
    let registration = [field(1, "v1beta1"), field(2, &endpoint), field(3, &resource)].concat();

    let mut registered = false;
    loop {
        // A kubelet that starts deletes every plugin's socket.
        if let Ok(listener) = tokio::net::UnixListener::bind(&socket) {
            let devices = devices.clone();
            tokio::spawn(grpc::serve(listener, move |method| match method {
                "ListAndWatch" => Reply::Stream(devices.clone()),
                // The kubelet asks for one container at a time, which needs nothing.
                "Allocate" => Reply::Message(field(1, [])),
                _ => Reply::Message(Vec::new()),
            }));
            registered = false;
        }
        if !registered {
            registered = grpc::call(&kubelet, "/v1beta1.Registration/Register", &registration).await == Some(true);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
