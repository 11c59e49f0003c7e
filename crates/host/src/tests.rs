use std::fs;

use warpwatch_model::Metric;

use super::*;

fn write(root: &Path, name: &str, text: &str) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
}

/// Each series as its attributes' values and its own, in order.
fn series(report: &Report, metric: Metric) -> Vec<String> {
    let mut lines = Vec::from_iter(report.node.iter().filter(|sample| sample.metric == metric).map(|sample| {
        let names: String = sample.attributes.iter().map(|(_, value)| format!("{value} ")).collect();
        format!("{names}{}", sample.value.magnitude())
    }));
    lines.sort();
    lines
}

#[test]
fn a_nodes_files_give_base_units_with_nothing_counted_twice() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    let stat = |totals| format!("cpu  {totals}\ncpu0 1\ncpu1 1\nintr 5\n");
    write(root, "stat", &stat("100 0 0 100 9 0 0 0 7 0"));
    write(
        root,
        "meminfo",
        "MemTotal: 1000 kB\nMemFree: 100 kB\nBuffers: 50 kB\nSwapCached: 9 kB\nCached: 300 kB\nSReclaimable: 50 kB\n",
    );
    write(root, "loadavg", "1.25 0.50 0.10 2/300 77\n");
    let disk = |name| format!(" 259 0 {name} 10 0 4 0 20 0 8 0 0 0 0\n");
    write(root, "diskstats", &["nvme0n1", "nvme0n1p1", "loop0"].map(disk).concat());
    write(root, "class/block/nvme0n1p1/partition", "1\n");
    write(root, "my data/file", "");
    let mounts = "/dev/a /var/lib/kubelet/pods/x ext4 rw 0 0\n/dev/a /my\\040data ext4 rw 0 0\nhost:/ / nfs4 rw 0 0\n";
    write(root, "1/mounts", mounts);
    let interface = |name| format!("{name}: 1000 1 2 0 0 0 0 0 3000 1 4 0 0 0 0 0\n");
    write(root, "1/net/dev", &format!("Inter-|\n face |\n{}", ["  eth0", "veth12"].map(interface).concat()));

    let mut host = Host::new(Options { proc_root: root.into(), sys_root: root.into(), host_root: root.into() });
    assert!(series(&host.read().0, Metric::CpuUtilization).is_empty());
    write(root, "stat", &stat("150 0 25 115 8 4 6 0 57 0"));
    let (report, status) = host.read();
    assert_eq!(status, Status::Up);
    assert_eq!(
        series(&report, Metric::CpuUtilization),
        ["idle 0.15", "interrupt 0.1", "iowait 0", "nice 0", "steal 0", "system 0.25", "user 0.5"]
    );
    assert_eq!(series(&report, Metric::LoadAverage), ["1.25"]);
    assert_eq!(series(&report, Metric::CpuCount), ["2"]);
    assert_eq!(series(&report, Metric::MemoryUsage), ["buffers 51200", "cached 358400", "free 102400", "used 512000"]);
    assert_eq!(series(&report, Metric::MemoryUtilization)[3], "used 0.5");
    assert_eq!(series(&report, Metric::DiskIo), ["read nvme0n1 2048", "write nvme0n1 4096"]);
    assert_eq!(series(&report, Metric::DiskOperations), ["read nvme0n1 10", "write nvme0n1 20"]);
    assert_eq!(series(&report, Metric::NetworkIo), ["eth0 receive 1000", "eth0 transmit 3000"]);
    assert_eq!(series(&report, Metric::NetworkErrors), ["eth0 receive 2", "eth0 transmit 4"]);
    let file_systems = series(&report, Metric::FilesystemUtilization);
    assert!(matches!(&file_systems[..], [only] if only.starts_with("/dev/a /my data ext4 0.")), "{file_systems:?}");

    write(root, "meminfo", "MemTotal: lots\n");
    let (report, status) = host.read();
    assert_eq!(status, Status::Down(format!("cannot read {}/meminfo", root.display())));
    assert_eq!((series(&report, Metric::MemoryUsage).len(), series(&report, Metric::DiskIo).len()), (0, 2));
}
