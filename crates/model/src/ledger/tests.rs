use proptest::prelude::*;

use super::*;
use crate::{Metric, Series};

fn at(seconds: u64) -> Now {
    Now::at_seconds(seconds)
}

fn ledger(limits: LedgerLimits) -> Ledger {
    Ledger::new(at(0), Attributes::of(keys::NODE_NAME, "n1").with(keys::SERVICE_NAME, "warpwatch"), limits)
}

fn pod(uid: &str) -> Arc<Workload> {
    let labels = Attributes::of(keys::POD_UID, uid).with(keys::POD_NAME, "train-0").with(keys::SERVICE_NAME, "train");
    let key = WorkloadKey::PodContainer { pod_uid: uid.into(), container: "main".into() };
    Arc::new(Workload { key, attributes: labels.clone(), labels })
}

fn batch(workloads: Vec<(Arc<Workload>, Vec<Sample>)>) -> Batch {
    Batch { source: Source::Cuda, node: Vec::new(), workloads }
}

fn launches(uid: &str, count: u64) -> Batch {
    batch(vec![(pod(uid), vec![Sample::plain(Metric::KernelLaunches, count)])])
}

fn readings(node: Vec<Sample>) -> Batch {
    Batch { source: Source::Nvml, node, workloads: Vec::new() }
}

fn find(ledger: &Ledger, seconds: u64, uid: Option<&str>, metric: Metric) -> Option<Series> {
    let resources = ledger.snapshot(at(seconds)).resources.into_iter();
    let owned = resources.filter(|resource| resource.attributes.text(keys::POD_UID) == uid);
    owned.flat_map(|resource| resource.series).find(|series| series.metric == metric)
}

fn dropped(ledger: &Ledger, loss: Loss) -> f64 {
    let series = ledger.node_totals.series().find(|series| series.attributes == loss.sample(0).attributes);
    series.unwrap().value.magnitude()
}

#[test]
fn a_workload_resource_is_the_nodes_with_its_own_on_top() {
    let mut ledger = ledger(LedgerLimits::default());
    ledger.apply(at(1), launches("a", 1));
    let resource = &ledger.snapshot(at(1)).resources[1];
    assert_eq!(resource.attributes.text(keys::SERVICE_NAME), Some("train"));
    assert_eq!(resource.attributes.text(keys::NODE_NAME), Some("n1"));
    assert_eq!(resource.labels, pod("a").labels.clone().with(keys::NODE_NAME, "n1"));
}

#[test]
fn a12_a_new_pod_of_the_same_name_has_its_own_counters_and_start_time() {
    let mut ledger = ledger(LedgerLimits::default());
    ledger.apply(at(1), launches("old", 10));
    ledger.apply(at(20), batch(vec![]));
    ledger.apply(at(21), launches("new", 3));
    let old = find(&ledger, 21, Some("old"), Metric::KernelLaunches).unwrap();
    let new = find(&ledger, 21, Some("new"), Metric::KernelLaunches).unwrap();
    assert_eq!((old.value, old.start_unix_nanos), (10u64.into(), at(0).unix_nanos));
    assert_eq!((new.value, new.start_unix_nanos), (3u64.into(), at(20).unix_nanos));
}

#[test]
fn present_values_sum_over_processes_and_go_when_no_longer_reported() {
    let mut ledger = ledger(LedgerLimits::default());
    let process = |bytes: u64| (pod("a"), vec![Sample::plain(Metric::LiveBytes, bytes)]);
    ledger.apply(at(1), batch(vec![process(100), process(20)]));
    assert_eq!(find(&ledger, 1, Some("a"), Metric::LiveBytes).unwrap().value, 120u64.into());
    ledger.apply(at(2), batch(vec![process(20)]));
    assert_eq!(find(&ledger, 2, Some("a"), Metric::LiveBytes).unwrap().value, 20u64.into());
    ledger.apply(at(3), batch(vec![]));
    assert_eq!(find(&ledger, 3, Some("a"), Metric::LiveBytes), None);
}

#[test]
fn a_silent_sources_readings_are_absent_not_stale() {
    let mut ledger = ledger(LedgerLimits::default());
    ledger.apply(at(1), readings(vec![Sample::plain(Metric::Power, 60.0)]));
    assert!(find(&ledger, 2, None, Metric::Power).is_some());
    assert!(!ledger.is_stalled(at(2), Source::Nvml));
    assert_eq!(find(&ledger, 7, None, Metric::Power), None);
    assert!(ledger.is_stalled(at(7), Source::Nvml));
}

#[test]
fn a_meter_that_falls_gets_a_new_start_time() {
    let mut ledger = ledger(LedgerLimits::default());
    let mut start_after = |seconds, joules: f64| {
        ledger.apply(at(seconds), readings(vec![Sample::plain(Metric::Energy, joules)]));
        find(&ledger, seconds, None, Metric::Energy).unwrap().start_unix_nanos
    };
    assert_eq!(start_after(1, 500.0), at(1).unix_nanos);
    assert_eq!(start_after(2, 600.0), at(1).unix_nanos);
    assert_eq!(start_after(3, 4.0), at(3).unix_nanos);
}

#[test]
fn an_idle_pod_keeps_its_totals_until_it_is_gone() {
    let mut ledger = ledger(LedgerLimits::default());
    ledger.apply(at(1), launches("a", 10));
    ledger.expire(at(9_000), |_| true);
    ledger.expire(at(9_300), |_| false);
    assert!(find(&ledger, 9_300, Some("a"), Metric::KernelLaunches).is_some());
    ledger.expire(at(9_301), |_| false);
    assert_eq!(find(&ledger, 9_301, Some("a"), Metric::KernelLaunches), None);
}

#[test]
fn last_values_wait_for_delivery() {
    let mut ledger = ledger(LedgerLimits::default());
    ledger.mark_delivered(at(0));
    ledger.apply(at(1), launches("a", 10));
    ledger.expire(at(3_600), |_| false);
    assert!(ledger.snapshot(at(3_600)).resources[1].awaiting_delivery);
    ledger.mark_delivered(at(3_600));
    ledger.expire(at(3_601), |_| false);
    assert!(ledger.accounts.is_empty());
}

#[test]
fn a_full_ledger_gives_up_ended_workloads_but_never_running_ones() {
    let mut ledger = ledger(LedgerLimits { workloads: 2, ..LedgerLimits::default() });
    ledger.mark_delivered(at(0));
    ledger.apply(at(1), launches("ended", 1));
    ledger.apply(at(10), launches("running", 1));
    ledger.apply(at(11), launches("third", 1));
    assert_eq!(dropped(&ledger, Loss::WorkloadLimit), 1.0);
    ledger.apply(at(12), launches("fourth", 1));
    assert_eq!(dropped(&ledger, Loss::WorkloadLimit), 2.0);
    assert_eq!(ledger.accounts.keys().collect::<Vec<_>>(), [&pod("running").key, &pod("third").key]);
}

#[test]
fn one_metrics_series_are_capped_and_the_excess_is_counted() {
    let mut ledger = ledger(LedgerLimits { series_per_metric: 3, ..LedgerLimits::default() });
    let errors = (0..10).map(|code| Sample::new(Metric::CallErrors, Attributes::of(keys::ERROR_TYPE, code), 1u64));
    ledger.apply(at(1), batch(vec![(pod("noisy"), errors.collect())]));
    ledger.apply(at(2), launches("noisy", 1));
    assert_eq!(ledger.accounts[&pod("noisy").key].totals.series().count(), 4);
    assert_eq!(dropped(&ledger, Loss::SeriesLimit), 7.0);
    assert!(find(&ledger, 2, Some("noisy"), Metric::KernelLaunches).is_some());
}

proptest! {
    #[test]
    fn totals_are_the_sum_of_their_increments(rounds in prop::collection::vec((0..3usize, 0..1_000_000u64), 1..60)) {
        let uids = ["a", "b", "c"];
        let mut ledger = ledger(LedgerLimits::default());
        let mut expected = [0; 3];
        for (second, &(owner, count)) in (1..).zip(&rounds) {
            ledger.apply(at(second), launches(uids[owner], count));
            ledger.expire(at(second), |_| false);
            expected[owner] += count;
            let total = find(&ledger, second, Some(uids[owner]), Metric::KernelLaunches).unwrap().value;
            prop_assert_eq!(total, expected[owner].into());
        }
    }
}
