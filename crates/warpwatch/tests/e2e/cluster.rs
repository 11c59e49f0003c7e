//! `helm install` on a real kubelet and containerd, with the image that the Dockerfile builds.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use warpwatch_testkit::build::run;
use warpwatch_testkit::guest::{GPU_SCENARIO, Guest, OTLP_ENDPOINT, WORKLOAD_IMAGE};
use warpwatch_testkit::{
    Collector, ControlPlane, Points, SimulatedGpu, Span, Terminal, eventually_eq, eventually_within,
};

const LAUNCHES: &str = "gpu.cuda.kernel.launch.calls";
const LOAD: &str = "echo load /lib/libcudart.so.12";

#[test]
fn linux_6_1_with_cgroupfs_and_the_default_capabilities() {
    install_use_and_remove("6.1", "cgroupfs", "");
}

#[test]
fn linux_6_12_with_systemd_and_after_the_upgrade_no_sys_admin() {
    install_use_and_remove("6.12", "systemd", "--set capabilities=bpf");
}

fn pod(script: &str, resource: &str) -> Value {
    let container = json!({
        "name": "main",
        "image": WORKLOAD_IMAGE,
        "command": ["sh", "-c", script],
        "resources": {"limits": {resource: 1}},
        "securityContext": {"runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    json!({"containers": [container], "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1})
}

fn install_use_and_remove(kernel: &str, cgroup_driver: &str, upgrade: &str) {
    let (mut plane, collector) = (ControlPlane::start(), Collector::start(None));
    plane.start_controllers();
    let device_plugin = Path::new(env!("CARGO_BIN_EXE_warpwatch")).with_file_name("device-plugin");
    let _node = Guest::boot(&plane, kernel, cgroup_driver, collector.grpc_port, &device_plugin);
    let values = format!(
        "warpwatch CHART --wait --timeout 5m --set otlp.endpoint={OTLP_ENDPOINT},otlp.intervalSeconds=2 \
         --set image.repository=localhost/warpwatch,image.tag=test,agent.trainingRunId=label:job-name \
         --set extraEnv[0].name=SIMULATED_GPU,extraEnv[0].value={GPU_SCENARIO}"
    );
    run(&mut plane.helm(&format!("install {values}")));

    let labels = json!({"app": "serve"});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(&format!("({LOAD}; sleep 86400) | caller"), "nvidia.com/gpu.shared")});
    let replicas = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    plane.create(
        &json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "serve"}, "spec": replicas}),
    );
    plane.kubectl("rollout status deployment/serve --timeout=5m");
    let names = plane.kubectl("get pods -l app=serve -o jsonpath={.items[*].metadata.name}");
    let [first, second] = names.split(' ').collect::<Vec<_>>()[..] else { panic!("{names}") };

    let in_pod = |pod: &str, command: &str| {
        let mut exec = plane.kubectl_command(&format!("exec {pod} -- sh -c"));
        run(exec.arg(format!("({LOAD}; echo {command}) | caller"))).lines().last().unwrap().to_owned()
    };
    let launch = |pod: &str, count: u32| in_pod(pod, &format!("call {count} cudaLaunchKernel 1 1 1 1 1"));
    let is_probed = || in_pod(first, "is-probed cudaLaunchKernel");
    let by_pod = |name| newest_export(&collector).by(name, "k8s.pod.name");
    let expected =
        |totals: &[(&str, f64)]| BTreeMap::from_iter(totals.iter().map(|&(pod, total)| (pod.to_owned(), total)));
    eventually_eq("1".into(), is_probed);
    launch(first, 100);
    launch(second, 20);

    // Its image's library is probed already: how soon a new one is cannot be shown on an emulated machine.
    let brief = format!("({LOAD}; sleep 1; echo call 7 cudaLaunchKernel 1 1 1 1 1; sleep 1) | caller");
    let mut job = pod(&brief, "nvidia.com/gpu");
    job["restartPolicy"] = "Never".into();
    plane.create(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "brief"}, "spec": {"template": {"spec": job}}}));
    plane.kubectl("wait --for=condition=complete job/brief --timeout=5m");
    let brief = plane.kubectl("get pods -l job-name=brief -o jsonpath={.items[0].metadata.name}");
    eventually_eq(expected(&[(first, 100.0), (second, 20.0), (&brief, 7.0)]), || by_pod(LAUNCHES));
    let received = newest_export(&collector).named(LAUNCHES);
    assert_eq!(received.having(&[("training.run_id", "brief")]).0[0].resource["k8s.job.name"], "brief");
    assert_eq!(received.having(&[("k8s.pod.name", first)]).0[0].resource["k8s.deployment.name"], "serve");

    // The finished Job's GPU goes to a successor.
    plane.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": pod("sleep 86400", "nvidia.com/gpu")}));
    let check_allocations = || {
        let on_gpu = |index, name| {
            newest_export(&collector).having(&[("hw.id", &SimulatedGpu::uuid(index))]).by(name, "k8s.pod.name")
        };
        eventually_eq(expected(&[("train", 1.0)]), || on_gpu(0, "gpu.allocation"));
        eventually_eq(expected(&[(first, 1.0), (second, 1.0)]), || on_gpu(1, "gpu.allocation"));
        eventually_eq(expected(&[("train", 0.4), ("", 0.4)]), || by_pod("gpu.memory.activity"));
        assert_eq!(by_pod("hw.power"), expected(&[("", 625.0)]));
        let all_up = ["cuda", "drm", "node", "nvml", "otlp", "pod_resources", "pods"].map(|source| (source, 1.0));
        eventually_eq(expected(&all_up), || newest_export(&collector).by("warpwatch.source.up", "source"));
    };
    check_allocations();

    let mut restarter = pod("kill -9 $(pidof kubelet); sleep 86400", "cpu");
    restarter["hostPID"] = true.into();
    restarter["containers"][0]["securityContext"] = json!({"privileged": true});
    plane.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "restarter"}, "spec": restarter}));
    let agents_log = || plane.try_kubectl("logs daemonset/warpwatch");
    eventually_within(180, "the kubelet to go and come back", || {
        agents_log().filter(|log| {
            log.rsplit_once("pod_resources is down").is_some_and(|(_, later)| later.contains("pod_resources is up"))
        })
    });
    launch(first, 1);
    eventually_eq(Some(101.0), || by_pod(LAUNCHES).get(first).copied());
    check_allocations();

    run(&mut plane.helm(&format!("upgrade {values} --set agent.clusterName=upgraded {upgrade}")));
    let is_upgraded =
        |points: Points| points.0.first().is_some_and(|point| point.resource.contains_key("k8s.cluster.name"));
    eventually_within(180, "the new agent", || is_upgraded(newest_export(&collector)).then_some(()));
    launch(second, 5);
    eventually_eq(expected(&[(second, 5.0)]), || by_pod(LAUNCHES));
    check_allocations();
    check_commands(&plane, !upgrade.is_empty());
    check_traces(&plane, &collector);
    let capabilities = plane.kubectl("get pods -l app.kubernetes.io/name=warpwatch -o jsonpath={..capabilities.add}");
    assert_eq!(capabilities.contains("SYS_ADMIN"), upgrade.is_empty(), "{capabilities}");

    run(&mut plane.helm("uninstall warpwatch --wait"));
    plane.kubectl("wait --for=delete pods -l app.kubernetes.io/name=warpwatch --timeout=5m");
    eventually_eq("0".into(), is_probed);
    assert_eq!(launch(first, 1), "35");
    assert_eq!(plane.kubectl("get pods -l app=serve -o jsonpath={..restartCount}"), "0 0");
}

/// Through `kubectl exec`, in an image that has no shell.
fn check_commands(plane: &ControlPlane, with_limits: bool) {
    let exec = |flags: &str, command: &str| {
        plane.kubectl_command(&format!("exec {flags} daemonset/warpwatch -- warpwatch {command}"))
    };
    let terminal = Terminal::running(&exec("-it", "top"));
    assert!(terminal.wait_for("ml/train/main").contains("Simulated GPU"));
    terminal.press("q");
    terminal.wait_for("status 0");
    if !with_limits {
        let report = run(&mut exec("", "doctor"));
        return assert!(report.matches("\nok ").count() == 10 && report.contains("warning probes"), "{report}");
    }
    let thrash = "dd if=/dev/zero of=/data/set bs=1M count=48 conv=fsync; while :; do cat /data/set >/dev/null; done";
    for (kind, limits, work) in [
        ("cpu_throttled", json!({"cpu": "200m"}), "while :; do :; done"),
        ("memory_stall", json!({"memory": "24Mi"}), thrash),
    ] {
        let name = kind.replace('_', "-");
        let mut spec = pod(
            &format!("({LOAD}; echo pace 200000 cudaLaunchKernel 1 1 1 1 1; sleep 86400) | caller & {work}"),
            "cpu",
        );
        spec["containers"][0]["resources"] = json!({"limits": limits});
        spec["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
        spec["volumes"] = json!([{"name": "data", "emptyDir": {}}]);
        plane.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}));
        eventually_within(180, kind, || {
            let output = exec("", &format!("explain --json --duration 3s --pod ml/{name}")).output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            text.contains(&format!(r#""kind": "{kind}""#)).then_some(())
        });
        plane.kubectl(&format!("delete pod {name}"));
    }
}

fn check_traces(plane: &ControlPlane, collector: &Collector) {
    let spec = pod(&format!("({LOAD}; echo pace 100000 cudaMalloc out 7; sleep 86400) | caller"), "cpu");
    let mut paced = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "paced"}, "spec": spec});
    paced["spec"]["containers"][0]["resources"] = json!({});
    plane.create(&paced);
    plane.kubectl("wait --for=condition=ready pod/paced --timeout=5m");
    plane.kubectl("label pod paced warpwatch.io/trace=calls");
    let call = eventually_within(180, "a trace", || collector.spans().into_iter().find(|span| span.failed));
    assert_eq!([&call.path, &call.resource["k8s.pod.name"]], ["warpwatch.window > cudaMalloc", "paced"]);

    let file = plane.kubectl("exec daemonset/warpwatch -- warpwatch trace --pod ml/paced --duration 3s -o -");
    let spans = Span::from_chrome(&serde_json::from_str(&file).unwrap());
    assert_eq!([&spans[0].path, &spans[0].attributes["cuda.bytes"]], ["cudaMalloc", "7"]);
    plane.kubectl("delete pod paced");
}

fn newest_export(collector: &Collector) -> Points {
    let points = collector.points();
    let newest = points.0.last().map(|point| point.unix_nanos);
    points.filter(|point| Some(point.unix_nanos) == newest && !point.no_recorded_value)
}
