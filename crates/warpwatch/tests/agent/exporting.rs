//! The whole agent as an OTLP client. The export crate's own tests cover the protocol.

use std::collections::BTreeSet;

use warpwatch_testkit::{Answer, Receiver, eventually, eventually_eq};

use crate::*;

const PUSHED_LAUNCHES: &str = "gpu.cuda.kernel.launch.calls";

#[test]
fn sigterm_sends_the_calls_made_just_before_it_under_the_containers_resource() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    for protocol in ["grpc", "http/protobuf"] {
        let receiver = Receiver::plain();
        let mut agent = (agent().otlp(&receiver.endpoint, protocol).flags("--cluster-name c1"))
            .env("OTEL_METRIC_EXPORT_INTERVAL", "3600000")
            .env("OTEL_RESOURCE_ATTRIBUTES", "team=ml")
            .start();
        workload.call(10, RUNTIME_LAUNCH);
        assert!(agent.terminate().success());

        let point = receiver.points().latest().named(PUSHED_LAUNCHES).0.remove(0);
        assert_eq!(point.value, 10.0);
        for (key, value) in
            [("container.id", pod.id.as_str()), ("k8s.node.name", "n1"), ("k8s.cluster.name", "c1"), ("team", "ml")]
        {
            assert_eq!(point.resource[key], value);
        }
        assert_eq!(receiver.points().named("warpwatch.info").0[0].resource["service.name"], "warpwatch");
    }
}

#[test]
fn an_export_that_hangs_does_not_cost_the_last_one() {
    let receiver = Receiver::plain();
    receiver.answer(Answer::Silence);
    let mut agent =
        agent().flags("--cuda off").otlp(&receiver.endpoint, "grpc").env("OTEL_EXPORTER_OTLP_TIMEOUT", "0").start();
    eventually_eq(1, || receiver.requests().len());
    receiver.answer(Answer::Accept);
    assert!(agent.terminate().success());
    assert_eq!(receiver.points().total("warpwatch.info"), Some(1.0));
}

#[test]
fn e1_a_wrong_path_is_logged_once_with_its_url() {
    let receiver = Receiver::plain();
    let agent = agent().flags("--cuda off").otlp(&format!("{}/otlp", receiver.endpoint), "http/protobuf").start();
    let line = agent.wait_for_log("otlp is down");
    assert!(line.contains(&format!("{}/otlp/v1/metrics", receiver.endpoint)) && line.contains("404"), "{line}");
    let failed = || agent.scrape().by("warpwatch_otlp_points_total", "outcome")["failed"];
    let at_first = failed();
    eventually("more exports", || (failed() > at_first * 3.0).then_some(()));
    assert_eq!(agent.log().matches("otlp is down").count(), 1);
    assert_eq!(agent.get("/readyz").0, 200);
}

#[test]
fn e4_short_pods_have_their_last_values_exported_and_then_expire() {
    const PODS: u32 = 3_000;
    let node = Node::new();
    let _keeps_the_files_known = node.pod(PODS);
    let receiver = Receiver::plain();
    let agent = agent()
        .flags("--workload-retention 2s")
        .otlp(&receiver.endpoint, "grpc")
        .env("OTEL_METRIC_EXPORT_INTERVAL", "1000")
        .start();

    let (mut exported, mut ended) = (BTreeSet::new(), BTreeSet::new());
    let mut tally = || {
        for point in receiver.take_points().named(PUSHED_LAUNCHES).0 {
            let uid = point.labels["k8s.pod.uid"].clone();
            if point.no_recorded_value {
                ended.insert(uid);
            } else if point.value == 7.0 {
                exported.insert(uid);
            }
        }
        (exported.len(), ended.len())
    };
    for number in 0..PODS {
        node.caller_in(&node.cgroups.pod(number), &node.runtime).call(7, RUNTIME_LAUNCH);
        tally();
    }
    eventually_eq((PODS as usize, PODS as usize), tally);
    let scrape = agent.wait_for("warpwatch_probe_table_entries", &[], 0.0);
    assert!(scrape.0.iter().all(|point| point.label("k8s.pod.uid").is_none()));
    assert_eq!(scrape.total("warpwatch_dropped_total"), Some(0.0));
}

#[test]
fn e5_pushed_deltas_adjoin_while_the_scraped_total_stays_cumulative() {
    let node = Node::new();
    let (pod, mut workload) = node.pod(0);
    let receiver = Receiver::plain();
    let agent = agent()
        .otlp(&receiver.endpoint, "grpc")
        .env("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
        .start();
    for (calls, total) in [(10, 10.0), (5, 15.0)] {
        workload.call(calls, RUNTIME_LAUNCH);
        eventually_eq(Some(total), || receiver.points().total(PUSHED_LAUNCHES));
    }
    eventually("an idle interval", || (receiver.points().named(PUSHED_LAUNCHES).0.last()?.value == 0.0).then_some(()));

    let deltas = receiver.points().named(PUSHED_LAUNCHES).0;
    assert!(deltas.windows(2).all(|pair| pair[1].is_delta && pair[0].unix_nanos == pair[1].start_unix_nanos));
    assert_eq!(receiver.points().total("gpu.cuda.kernel.grid.size"), Some(15.0));
    expect(&agent, &pod, LAUNCHES, 15.0);
}

#[test]
fn e6_after_an_outage_the_totals_are_right_even_for_a_pod_that_ended_during_it() {
    let node = Node::new();
    for temporality in ["cumulative", "delta"] {
        let [(_, mut lasting), (brief, mut ending)] = [0, 1].map(|number| node.pod(number));
        let receiver = Receiver::plain();
        let agent = (agent().flags("--workload-retention 2s").otlp(&receiver.endpoint, "http/protobuf"))
            .env("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
            .start();
        lasting.call(10, RUNTIME_LAUNCH);
        eventually_eq(Some(10.0), || receiver.points().latest().total(PUSHED_LAUNCHES));

        receiver.answer(Answer::Busy(None));
        agent.wait_for("warpwatch_source_up", &[("source", "otlp")], 0.0);
        lasting.call(100, RUNTIME_LAUNCH);
        ending.call(1_000, RUNTIME_LAUNCH);
        expect(&agent, &brief, LAUNCHES, 1_000.0);
        drop(ending);
        agent.wait_for(LAUNCHES, &[], 110.0);

        receiver.answer(Answer::Accept);
        let received = || if temporality == "delta" { receiver.points() } else { receiver.points().latest() };
        eventually_eq(Some(1_110.0), || received().total(PUSHED_LAUNCHES));
        agent.wait_for("warpwatch_source_up", &[("source", "otlp")], 1.0);
    }
}
