//! What the chart renders, as the real API server sees it.

use serde_json::{Value, json};
use warpwatch_testkit::ControlPlane;
use warpwatch_testkit::build::run;

#[test]
fn values_reach_the_pod_and_typos_are_refused() {
    let plane = ControlPlane::start();
    let install = |values: &str| -> Value {
        run(&mut plane.helm(&format!("upgrade --install warpwatch CHART {values}")));
        serde_json::from_str(&plane.kubectl("get daemonset warpwatch -o jsonpath={.spec.template}")).unwrap()
    };
    let variable = |pod: &Value, name: &str| {
        let variables = pod["spec"]["containers"][0]["env"].as_array().unwrap();
        variables.iter().find(|variable| variable["name"] == name).cloned().unwrap_or_default()
    };

    let plain = install("");
    let container = &plain["spec"]["containers"][0];
    assert_eq!([&container["securityContext"]["privileged"], &plain["spec"]["runtimeClassName"]], [&Value::Null; 2]);
    assert_eq!(
        container["volumeMounts"],
        json!([{"name": "pod-resources", "mountPath": "/var/lib/kubelet/pod-resources", "readOnly": true}])
    );
    assert_eq!(variable(&plain, "NVIDIA_VISIBLE_DEVICES")["value"], "all");
    let maps: Value = serde_json::from_str(&plane.kubectl("get configmaps -l grafana_dashboard=1 -o json")).unwrap();
    let files = maps["items"].as_array().unwrap().iter().flat_map(|map| map["data"].as_object().unwrap().values());
    let is_whole =
        |text: &&Value| serde_json::from_str::<Value>(text.as_str().unwrap()).is_ok_and(|it| it["panels"].is_array());
    assert_eq!(files.filter(is_whole).count(), 6);

    plane.create(&json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}));
    let secured = install(
        "--set otlp.headersSecret.name=keys,otlp.tls.secretName=tls,otlp.tls.clientCertificate=true,service.enabled=true \
         --set agent.timing=off,agent.cuda=false,kubeletRoot=/var/lib/k0s/kubelet/,nodeSelector.gpu=true,image.tag=7 \
         --set agent.commandLines=true,agent.hostMetrics=true,nvidia.migMonitor=true,nvidia.restartAfter=90 \
         --set agent.compat={dcgm,ingero},agent.kernelNames=20,agent.cudaApi=driver \
         --set agent.traceWindow=250ms,agent.tracePeriod=30,agent.traceSpans=1000000 \
         --set extraEnv[0].name=WARPWATCH_HOST_ROOT,extraEnv[0].value=/",
    );
    assert_eq!(secured["spec"]["runtimeClassName"], "nvidia");
    assert_eq!(secured["spec"]["volumes"][0]["hostPath"]["path"], "/var/lib/k0s/kubelet/pod-resources");
    assert_eq!([&secured["spec"]["nodeSelector"]["gpu"], &secured["spec"]["affinity"]], [&json!("true"), &Value::Null]);
    assert_eq!(
        variable(&secured, "OTEL_EXPORTER_OTLP_HEADERS")["valueFrom"]["secretKeyRef"],
        json!({"name": "keys", "key": "headers"})
    );
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "/etc/warpwatch/tls/tls.key"),
        ("WARPWATCH_CUDA", "off"),
        ("WARPWATCH_COMMAND_LINES", "on"),
        ("WARPWATCH_HOST_METRICS", "true"),
        ("WARPWATCH_COMPAT", "dcgm,ingero"),
        ("WARPWATCH_KERNEL_NAMES", "20"),
        ("WARPWATCH_CUDA_API", "driver"),
        ("WARPWATCH_TRACE_WINDOW", "250ms"),
        ("WARPWATCH_TRACE_PERIOD", "30"),
        ("WARPWATCH_TRACE_SPANS", "1000000"),
        ("WARPWATCH_EXIT_IF_NVML_FAILS_FOR", "90"),
        ("NVIDIA_MIG_MONITOR_DEVICES", "all"),
        ("WARPWATCH_HOST_ROOT", "/"),
    ] {
        assert_eq!(variable(&secured, name)["value"], value);
    }
    assert_eq!(
        install("--set nvidia.access=cdi")["metadata"]["annotations"]["nvidia.cdi.k8s.io/container.warpwatch"],
        "management.nvidia.com/gpu=all"
    );

    let typed = install(
        r"--set agent.excludeNamespaces={a,b},podAnnotations.scrape=true,podLabels=null,nodeSelector.kubernetes\.io/os=linux --set-json image.tag=20251009 --set extraEnv[0].name=N,extraEnv[0].value=1",
    );
    assert_eq!(
        [&variable(&typed, "WARPWATCH_EXCLUDE_NAMESPACES")["value"], &variable(&typed, "N")["value"]],
        ["a,b", "1"]
    );
    assert_eq!(
        [&typed["spec"]["containers"][0]["image"], &typed["metadata"]["annotations"]["scrape"]],
        ["warpwatch:20251009", "true"]
    );
    assert!(typed["spec"]["affinity"].is_object());

    let render = |values: &str| plane.helm(&format!("template warpwatch CHART {values}"));
    assert!(run(&mut render("--kube-version v1.34.1-gke.100")).contains("privileged: true"));
    assert!(run(&mut render("--api-versions nvidia.com/v1")).contains("runtimeClassName: \"nvidia\""));
    assert!(run(&mut render("--set podMonitor.enabled=true")).contains("podMetricsEndpoints:"));
    assert!(run(&mut render("--set serviceMonitor.enabled=true")).contains("kind: Service\n"));
    let rules = run(&mut render(
        "--set prometheusRule.enabled=true,prometheusRule.disabled={GpuLost} -s templates/prometheusrule.yaml",
    ));
    assert!(
        rules.matches("- alert: ").count() == 10 && !rules.contains("GpuLost") && rules.contains("{{ $labels"),
        "{rules}"
    );
    for (typo, named) in [
        ("agent.compat=dcmg", "compat"),
        ("prometheusRule.enabled=true,prometheusRule.disabled={GpuGone}", "GpuGone"),
        ("otlp.endpont=x", "endpont"),
        ("capabilities=BPF", "capabilities"),
        ("agent.trainingRunId=job", "trainingRunId"),
        ("nvidia.restartAfter=soon", "restartAfter"),
        ("nvidia.migMonitor=true,capabilities=bpf", "sysAdmin"),
    ] {
        let refusal = render(&format!("--set {typo}")).output().unwrap();
        assert!(!refusal.status.success() && String::from_utf8_lossy(&refusal.stderr).contains(named), "{typo}");
    }
}
