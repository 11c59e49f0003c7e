//! A real Prometheus 3 with two nodes' agents: both ways in, every dashboard, and the alerts.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use warpwatch_testkit::build::{Workshop, run};
use warpwatch_testkit::daemon::{Daemon, free_port};
use warpwatch_testkit::{
    Agent, Cgroups, ControlPlane, PodResources, Points, Prometheus, SimulatedGpu, Workload, eventually_eq,
};

use crate::agent;

const STEP: &str = "cudaMemcpy 0 0 4096 1 / cudaLaunchKernel 1 0x100000004 1 0x100000020 1 / cudaGraphLaunch 0 0 / \
                    cudaMalloc out 64 / cudaFree 0 / cudaStreamSynchronize 0";

fn chart(part: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/helm/warpwatch").join(part)
}

/// A PID namespace stands for a machine: its agent sees no other's processes.
struct Node {
    // When this ends, so does all that runs in it.
    _namespace: Daemon,
    agent: Agent,
    _workloads: Vec<Workload>,
    _kubelet: PodResources,
    _workshop: Workshop,
}

impl Node {
    /// With a pod that is one rank of a job. The second node has all that can go wrong.
    fn start(rank: u32, port: u16, plane: &ControlPlane, cgroups: &Cgroups, prometheus: &Prometheus) -> Self {
        let (workshop, name, pod) = (Workshop::default(), format!("n{}", rank + 1), format!("train-{rank}"));
        // In a PID namespace the agent believes NVML's pids only of processes that have the driver's device open.
        let script = "mount -t tmpfs none /proc/driver && mkdir /proc/driver/nvidia && echo ready && exec sleep 86400";
        let device = workshop.path("nvidiactl");
        fs::write(&device, "").unwrap();
        let namespace =
            Daemon::start(Command::new("unshare").args(["--pid", "--kill-child", "--mount-proc", "sh", "-c", script]));
        namespace.wait_for_log("ready");
        let inside = [
            "nsenter".into(),
            format!("--pid=/proc/{}/ns/pid_for_children", namespace.pid()),
            format!("--mount=/proc/{}/ns/mnt", namespace.pid()),
        ];

        let (mut gpu, uuid) = (SimulatedGpu::new(&workshop, 1), SimulatedGpu::uuid(rank));
        gpu.equip(0, 2).set_all("0.", &format!("uuid {uuid}, energy_runs 1"));
        let mut kubelet = PodResources::listen(&workshop.path("kubelet.sock"));
        kubelet.grant(&pod, "nvidia.com/gpu", [&uuid]);
        let container =
            cgroups.container(&plane.create_pod_on(&name, &json!({"name": pod, "labels": {"run": "r1"}})), rank);
        plane.report_container(&pod, &container);

        let [runtime, driver] = workshop.simulated_cuda();
        let nccl = workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&driver]);
        let (caller, ranked) = (workshop.caller(), workshop.compile("programs/nccl_calls.c", "rank", &[&nccl]));
        let start = |program: &Path, arguments: &[&str]| {
            let (variable, directory) = gpu.variable();
            let mut command = container.command(&inside[0]);
            command.env_remove("CUDA_VISIBLE_DEVICES").env(variable, directory);
            command.args(&inside[1..]).args(["sh", "-c", r#"exec "$@" 9<"$0""#]).arg(&device);
            Workload::start(command.arg(program).args(arguments))
        };
        let [mut stepping, mut collective, mut uncovered] =
            [start(&caller, &[]), start(&ranked, &[&rank.to_string(), "job"]), start(&caller, &[])];
        stepping.load(&runtime);
        gpu.set("0.process_samples", format!("{}:85", stepping.call(1, "getpid")));

        let agent = (agent().gpu(&gpu).otlp(&prometheus.otlp_endpoint(), "http/protobuf").under(&inside))
            .flags(&format!(
                "--listen {port} --node-name {name} --training-run-id label:run --kernel-names 5 --host-metrics"
            ))
            .flags("--compat dcgm,ingero")
            .env("OTEL_METRIC_EXPORT_INTERVAL", "1000")
            .env("OTEL_LOGS_EXPORTER", "none")
            .env("KUBECONFIG", plane.kubeconfig("agent"))
            .env("POD_RESOURCES_SOCKET", workshop.path("kubelet.sock"))
            .start();
        assert_eq!(collective.ask("go"), "done");
        stepping.call(1, "cudaMalloc out 64");
        stepping.call(1, "cudaFree last");
        stepping.call(1, "cudaMalloc out 0xffffffffffff");
        stepping.pace(10_000, STEP);
        if rank == 1 {
            agent.wait_for("gpu_allocation", &[], 1.0);
            kubelet.stop();
            gpu.set_all(
                "0.",
                &format!(
                    "throttle nvmlClocksThrottleReasonHwThermalSlowdown, processes {}:1",
                    uncovered.call(1, "getpid")
                ),
            );
            gpu.raise_xids(0, None, &[31]);
        }
        Self {
            _namespace: namespace,
            agent,
            _workloads: vec![stepping, collective, uncovered],
            _kubelet: kubelet,
            _workshop: workshop,
        }
    }
}

#[test]
fn two_nodes_fill_every_dashboard_under_the_same_names_scraped_and_pushed() {
    let (cgroups, plane, ports) = (Cgroups::default(), ControlPlane::with_agent_user(), [free_port(), free_port()]);
    let prometheus = Prometheus::start(&ports);
    let nodes = [0, 1].map(|rank| Node::start(rank, ports[rank as usize], &plane, &cgroups, &prometheus));

    let queries = dashboard_queries();
    let has_data = |query: &&String| prometheus.query(query).0.iter().any(|point| point.value.is_finite());
    eventually_eq(Vec::<&String>::new(), || queries.iter().filter(|query| !has_data(query)).collect());

    let behind = queries.iter().find(|query| query.contains("- on (nccl_communicator)")).unwrap();
    let scraped_only = behind.replace("_total{", &format!("_total{{job=\"{}\", ", Prometheus::JOB));
    let lagging = prometheus.query(&scraped_only).filter(|point| point.value > 0.0);
    assert_eq!(lagging.table("", &["k8s.node.name", "nccl.rank"]), "n2/1=1");
    assert_eq!(
        prometheus.query("DCGM_FI_DEV_GPU_UTIL").table("DCGM_FI_DEV_GPU_UTIL", &["namespace", "pod", "container"]),
        "ml/train-0/main=85 ml/train-1/main=85"
    );

    // Rules that name a metric or a label which does not exist would pass their own tests.
    let rules = fs::read_to_string(chart("rules/alerts.yaml")).unwrap();
    let everything = prometheus.query(r#"{k8s_node_name!=""}"#);
    let known = BTreeSet::from_iter(
        everything.0.iter().flat_map(|point| point.labels.keys().chain([&point.name])).map(String::as_str),
    );
    let words = rules.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let is_ours = |word: &&str| {
        ["gpu_", "hw_", "k8s_", "nccl_", "process_", "warpwatch_"].iter().any(|prefix| word.starts_with(prefix))
    };
    assert_eq!(
        BTreeSet::from_iter(words.filter(is_ours).filter(|word| !known.contains(word))),
        ["hw_parent", "hw_thermal"].into()
    );

    let series = |matcher| {
        native_series(&prometheus.query(&format!(r#"{{k8s_node_name!="", job{matcher}"{}"}}"#, Prometheus::JOB)))
    };
    eventually_eq(Vec::<String>::new(), || series("=").symmetric_difference(&series("!=")).cloned().collect());
    assert!(series("=").len() > 300);

    nodes.iter().for_each(|node| assert_eq!(complaints_about(&node.agent.get("/metrics").1), [""; 0]));
}

/// Every panel's and every variable's, as Grafana would send them with each variable set to one real value and to all.
fn dashboard_queries() -> Vec<String> {
    let mut queries = BTreeSet::new();
    let files = Vec::from_iter(fs::read_dir(chart("dashboards")).unwrap().flatten());
    assert_eq!(files.len(), 6);
    for file in files {
        let dashboard: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
        let (panels, variables) =
            (dashboard["panels"].as_array().unwrap(), dashboard["templating"]["list"].as_array().unwrap());
        let of_panels = panels
            .iter()
            .flat_map(|panel| panel["targets"].as_array().unwrap())
            .map(|it| it["expr"].as_str().unwrap().into());
        let of_variables = variables.iter().filter(|variable| variable["type"] == "query").map(|variable| {
            let (series, label) =
                variable["query"].as_str().unwrap()["label_values(".len()..].rsplit_once(", ").unwrap();
            let label = label.trim_end_matches(')');
            format!(r#"count by ({label}) ({series}) unless on ({label}) vector(1)"#)
        });
        for query in of_panels.chain(of_variables) {
            let query: String = query.replace("$__rate_interval", "30s").replace("$__range", "1m");
            for values in [[".*"; 4], ["n2", "ml", "train-1", "train-1"]] {
                let named =
                    ["node", "namespace", "workload", "pod"].into_iter().zip(values).chain([("communicator", ".*")]);
                let defined = named.filter(|(name, _)| variables.iter().any(|variable| variable["name"] == *name));
                queries.insert(
                    defined.fold(query.clone(), |query, (name, value)| query.replace(&format!("${name}"), value)),
                );
            }
        }
    }
    queries.into_iter().collect()
}

/// Each series by its name and labels. The profiles' own are only scraped, and a bound may be written in two ways.
fn native_series(points: &Points) -> BTreeSet<String> {
    let is_native = |name: &str| name != "target_info" && !is_inherited(name);
    let describe = |point: &warpwatch_testkit::Point| {
        let labels = point.labels.iter().filter(|(key, _)| !["job", "instance"].contains(&key.as_str()));
        let labels = labels.map(|(key, value)| {
            (key, if key == "le" { value.parse::<f64>().unwrap().to_string() } else { value.clone() })
        });
        format!("{} {:?}", point.name, Vec::from_iter(labels))
    };
    points.0.iter().filter(|point| is_native(&point.name)).map(describe).collect()
}

fn is_inherited(name: &str) -> bool {
    use warpwatch_model::{Group, Kind, Metric};
    let inherited = Metric::ALL
        .iter()
        .map(|metric| metric.definition())
        .filter(|it| matches!(it.group, Group::Dcgm | Group::Ingero));
    inherited
        .into_iter()
        .any(|it| name == it.name || matches!(it.kind, Kind::Histogram(_)) && name.starts_with(it.name))
}

fn complaints_about(page: &str) -> Vec<String> {
    let workshop = Workshop::default();
    fs::write(workshop.path("page"), page).unwrap();
    let output = Prometheus::promtool()
        .args(["check", "metrics"])
        .stdin(fs::File::open(workshop.path("page")).unwrap())
        .output()
        .unwrap();
    // With --host-metrics, the semantic conventions fix these.
    let conventional = ["system_cpu_logical_count", "process_thread_count", "process_unix_file_descriptor_count"];
    let is_excused =
        |line: &&str| line.split(' ').next().is_some_and(|name| is_inherited(name) || conventional.contains(&name));
    String::from_utf8_lossy(&output.stderr).lines().filter(|line| !is_excused(line)).map(String::from).collect()
}

#[test]
fn each_alert_fires_and_clears_and_says_what_to_do() {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/alerts.test.yaml");
    run(Prometheus::promtool().args(["check", "rules", "--lint=all"]).arg(chart("rules/alerts.yaml")));
    run(Prometheus::promtool().args(["test", "rules"]).arg(&tests));
    let (rules, tests) = (fs::read_to_string(chart("rules/alerts.yaml")).unwrap(), fs::read_to_string(tests).unwrap());
    let alerts = Vec::from_iter(rules.split("- alert: ").skip(1));
    assert_eq!(alerts.len(), 11);
    for alert in alerts {
        let name = alert.lines().next().unwrap();
        assert!(
            alert.contains("action: ") && tests.contains(&format!("labels: 'ALERTS{{alertname=\"{name}\"")),
            "{name}"
        );
    }
}
