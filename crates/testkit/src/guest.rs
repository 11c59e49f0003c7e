//! A real Kubernetes node in QEMU. kubelet, containerd and CNI change whatever they run on, so they run only there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::build::{Workshop, run, source};
use crate::daemon::{Daemon, free_port};
use crate::{ControlPlane, SimulatedGpu, eventually_within, installed};

/// It has busybox, programs/caller.c, NVIDIA's libcudart 12 and the C library.
pub const WORKLOAD_IMAGE: &str = "localhost/workload:test";
/// Where pods reach the OTLP receiver.
pub const OTLP_ENDPOINT: &str = "http://10.96.0.1:4317";
/// The value of `SIMULATED_GPU` for a pod that has the node's pids.
pub const GPU_SCENARIO: &str = "/proc/1/root/seed/gpu";

pub struct Guest {
    qemu: Daemon,
    _seed: Workshop,
}

impl Guest {
    /// The node `localhost`, with GPU 0 as `nvidia.com/gpu` and four shares of GPU 1 as `nvidia.com/gpu.shared`.
    pub fn boot(plane: &ControlPlane, kernel: &str, cgroup_driver: &str, otlp_port: u16, device_plugin: &Path) -> Self {
        let (seed, kubelet_port) = (Workshop::default(), free_port());
        write_configuration(&seed, plane, cgroup_driver, kubelet_port);
        seed.copy(device_plugin, "disk/device-plugin");
        seed.copy(&installed::path("image/warpwatch.tar"), "disk/images/warpwatch.tar");
        write_workload_image(&seed);
        let gpu = SimulatedGpu::new(&seed, 2);
        seed.copy(&gpu.library, "disk/libnvidia-ml.so.1");
        seed.copy(&gpu.variable().1.join("scenario"), "disk/gpu/scenario");
        run(Command::new("/usr/sbin/mke2fs")
            .args(["-q", "-t", "ext4", "-d"])
            .args([seed.path("disk"), seed.path("seed.img")])
            .arg("400M"));

        let busybox = installed::path("debian/root/bin/busybox");
        let relay = |port, to| format!("guestfwd=tcp:10.0.2.100:{port}-cmd:{} nc 127.0.0.1 {to}", busybox.display());
        let (api, otlp) = (relay(6443, plane.port()), relay(4317, otlp_port));
        let mut qemu = qemu();
        qemu.arg("-kernel").arg(kernel_image(kernel));
        qemu.args([
            "-append",
            "console=ttyS0 quiet panic=-1 net.ifnames=0 root=/dev/nvme0n1 rootwait rw init=/seed-init",
        ]);
        // NVMe is built into these kernels, so the root needs no initramfs.
        let disks =
            [("nvme,serial=root", installed::path("guest/root.img")), ("virtio-blk-pci", seed.path("seed.img"))];
        for (number, (device, disk)) in disks.iter().enumerate() {
            qemu.arg("-drive").arg(format!("file={},if=none,id=disk{number},format=raw,snapshot=on", disk.display()));
            qemu.arg("-device").arg(format!("{device},drive=disk{number}"));
        }
        let kubelet = format!("hostfwd=tcp:127.0.0.1:{kubelet_port}-10.0.2.15:{kubelet_port}");
        qemu.arg("-netdev").arg(format!("user,id=net,restrict=on,{api},{otlp},{kubelet}"));
        let guest =
            Self { qemu: Daemon::start(qemu.args(["-device", "virtio-net-pci,netdev=net,romfile="])), _seed: seed };

        let offered = r"get node localhost -o jsonpath={.status.allocatable.nvidia\.com/gpu},{.status.allocatable.nvidia\.com/gpu\.shared},{.spec.taints}";
        eventually_within(300, "the node and its GPUs", || {
            assert!(!guest.qemu.log().contains("Kernel panic"), "the node did not boot");
            plane.try_kubectl(offered).filter(|found| found == "1,4,")
        });
        guest
    }
}

fn qemu() -> Command {
    let root = installed::path("qemu");
    let mut qemu = Command::new(root.join("usr/bin/qemu-system-x86_64"));
    let libraries = ["usr/lib/x86_64-linux-gnu", "lib/x86_64-linux-gnu"].map(|directory| root.join(directory));
    qemu.env("LD_LIBRARY_PATH", std::env::join_paths(&libraries).expect("plain paths"))
        .env("QEMU_MODULE_DIR", libraries[0].join("qemu"));
    qemu.arg("-L").arg(root.join("usr/share/qemu")).arg("-L").arg(root.join("usr/share/seabios"));
    // On one thread: with one for each CPU, the guest kernel now and then locks up.
    qemu.args(
        "-machine q35 -accel tcg,thread=single -smp 2 -m 3072 -nodefaults -display none -serial stdio -no-reboot"
            .split(' '),
    );
    qemu
}

fn kernel_image(version: &str) -> PathBuf {
    let mut files = fs::read_dir(installed::path("kernels/boot")).expect("the kernels").flatten();
    let found = files.find(|file| file.file_name().to_string_lossy().starts_with(&format!("vmlinuz-{version}.")));
    found.unwrap_or_else(|| panic!("no kernel {version} is installed")).path()
}

fn write_configuration(seed: &Workshop, plane: &ControlPlane, cgroup_driver: &str, kubelet_port: u16) {
    let containerd = format!(
        "version = 2\n\
         [plugins.\"io.containerd.grpc.v1.cri\"]\nsandbox_image = \"{WORKLOAD_IMAGE}\"\ncni.bin_dir = \"/usr/lib/cni\"\n\
         [plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.runc]\nruntime_type = \"io.containerd.runc.v2\"\n\
         options.SystemdCgroup = {}\n",
        cgroup_driver == "systemd"
    );
    let addresses = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": addresses}]});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": kubelet_port,
        "cgroupDriver": cgroup_driver,
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "authentication": {"x509": {"clientCAFile": "/seed/ca.crt"}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "makeIPTablesUtilChains": false,
    });
    let shares: Vec<_> = (0..4).map(|share| format!("{}::{share}", SimulatedGpu::uuid(1))).collect();
    for (name, contents) in [
        ("containerd.toml", containerd),
        ("cni.conflist", network.to_string()),
        ("kubelet.json", kubelet.to_string()),
        ("kubeconfig", crate::cluster::kubeconfig("https://10.0.2.100:6443", Path::new("/seed/ca.crt"), "kubelet")),
        ("devices", format!("nvidia.com/gpu {}\nnvidia.com/gpu.shared {}\n", SimulatedGpu::uuid(0), shares.join(" "))),
    ] {
        fs::write(seed.path(format!("disk/{name}")), contents).expect("a writable directory");
    }
    seed.copy(&plane.authority(), "disk/ca.crt");
    for script in ["init.sh", "services.sh"] {
        seed.copy(&source("guest").join(script), format!("disk/{script}"));
    }
}

fn write_workload_image(seed: &Workshop) {
    let (caller, runtime) = (seed.compile("programs/caller.c", "layer/bin/caller", &[]), &installed::runtimes()[0]);
    seed.copy(runtime, "layer/lib/libcudart.so.12");
    seed.copy(&installed::path("debian/root/bin/busybox"), "layer/bin/sh");
    let needed = run(Command::new("ldd").args([&caller, runtime]));
    for library in needed.split_whitespace().filter(|word| word.starts_with("/lib")) {
        seed.copy(Path::new(library), format!("layer{library}"));
    }
    let pack = |archive: &str, directory: &str, members: &[&str]| {
        run(Command::new("tar").arg("-cf").arg(seed.path(archive)).arg("-C").arg(seed.path(directory)).args(members));
    };
    pack("image/layer.tar", "layer", &["."]);
    let digest = format!("sha256:{}", &run(Command::new("sha256sum").arg(seed.path("image/layer.tar")))[..64]);
    // With no command it only waits, which makes it the pods' sandbox image too.
    let process = json!({"Env": ["PATH=/bin"], "Cmd": ["sh", "-c", "trap exit TERM; sleep 86400 & wait"]});
    let config = json!({"architecture": "amd64", "os": "linux", "config": process, "rootfs": {"type": "layers", "diff_ids": [digest]}});
    let manifest = json!([{"Config": "config.json", "RepoTags": [WORKLOAD_IMAGE], "Layers": ["layer.tar"]}]);
    for (name, contents) in [("image/config.json", config), ("image/manifest.json", manifest)] {
        fs::write(seed.path(name), contents.to_string()).expect("a writable directory");
    }
    pack("disk/images/workload.tar", "image", &["layer.tar", "config.json", "manifest.json"]);
}
