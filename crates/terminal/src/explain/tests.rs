use super::*;
use crate::testing::{pod, view};

fn kinds(view: &View) -> Vec<&'static str> {
    diagnose(view, &view.workloads[0]).findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn waiting_for_a_gpu_that_is_fully_busy_is_no_fault_but_a_long_hang_is() {
    let mut node = view(1, vec![pod("a", 0, &[("cudaStreamSynchronize", 20.0, 0.9)])]);
    node.workloads[0].pressure.io = Some(0.8);
    assert_eq!(kinds(&node), ["io_stall", "synchronization"]);
    node.gpus[0].busy = Some(0.97);
    node.workloads[0].calls.as_mut().unwrap().pending = 20.0;
    assert_eq!(kinds(&node), [""; 0]);
    node.workloads[0].calls.as_mut().unwrap().pending = 90.0;
    assert_eq!(kinds(&node), ["hung_call"]);
}

#[test]
fn a_small_blocking_copy_is_a_wait_and_a_large_one_is_a_copy() {
    let mut node = view(1, vec![pod("a", 0, &[("cudaMemcpy", 100.0, 0.7)])]);
    for (size, kind) in [(4.0, "synchronization"), (4e6, "copies")] {
        let calls = node.workloads[0].calls.as_mut().unwrap();
        (calls.copies, calls.copied_bytes) = (100.0, 100.0 * size);
        assert_eq!(kinds(&node), [kind]);
    }
}

#[test]
fn thresholds_are_for_each_gpu() {
    let calls = [("cudaLaunchKernel", 32_000.0, 0.1), ("cudaEventSynchronize", 8.0, 0.8), ("cudaFree", 200.0, 0.0)];
    let mut node = view(1, vec![pod("a", 0, &calls)]);
    assert_eq!(kinds(&node), ["synchronization", "tiny_launches", "allocation_churn"]);
    node.workloads[0].calls.as_mut().unwrap().gpus = 8.0;
    assert_eq!(kinds(&node), [""; 0]);
}

#[test]
fn allocating_from_a_pool_is_no_churn_and_being_throttled_is_not_starving() {
    let mut node = view(1, vec![pod("a", 0, &[("cudaMallocAsync", 5000.0, 0.01)])]);
    (node.workloads[0].pressure.quota, node.workloads[0].pressure.cpu) = (Some((0.5, 0.9)), Some(0.6));
    assert_eq!(kinds(&node), ["cpu_throttled"]);
}

#[test]
fn a_neighbour_shows_by_its_launches_where_the_driver_does_not_measure_it() {
    let launching = [("cudaLaunchKernel", 500.0, 0.0)];
    let mut node = view(2, vec![pod("a", 0, &launching), pod("b", 0, &launching), pod("elsewhere", 1, &launching)]);
    for (busy, expected) in [(Some(0.4), "used it for 40%"), (None, "launched 500 kernels")] {
        node.workloads[1].devices.get_mut("GPU-0").unwrap().busy = busy;
        let found = diagnose(&node, &node.workloads[0]).findings.remove(0).evidence;
        assert!(found.contains(&format!("shared with ml/b/main, which {expected}")), "{found}");
    }
    node.workloads[1].devices.get_mut("GPU-0").unwrap().busy = Some(0.02);
    assert_eq!(kinds(&node), [""; 0]);
}

#[test]
fn a_pod_is_found_as_people_write_it() {
    let node = view(2, vec![pod("a", 0, &[]), pod("ab", 1, &[])]);
    let choose = |pod: Option<&str>, pid| {
        let options = Options { pod: pod.map(String::from), pid, duration: Duration::ZERO, json: false };
        options.choose(&node).map(|found| found.len())
    };
    for name in ["a", "ml/a", "pod/a", "ml/a/main"] {
        assert_eq!(choose(Some(name), None), Ok(1));
    }
    assert_eq!([choose(None, None), choose(None, Some(101))], [Ok(2), Ok(1)]);
    assert_eq!(choose(Some("b"), None), Err("no pod b uses a GPU on node n1; it has ml/a/main, ml/ab/main".into()));
}

#[test]
fn an_asynchronous_copy_counts_if_it_blocks_and_is_noted_if_it_was_not_timed() {
    let mut node = view(1, vec![pod("a", 0, &[("cudaMemcpyAsync", 100.0, 0.7)])]);
    node.workloads[0].calls.as_mut().unwrap().copies = 100.0;
    assert_eq!(kinds(&node), ["synchronization"]);
    node.workloads[0].calls.as_mut().unwrap().functions[0].time = None;
    node.gpus[0].busy = Some(0.2);
    let notes = diagnose(&node, &node.workloads[0]).notes.join(" ");
    assert!(notes.contains("mostly idle") && notes.contains("copies were not timed"), "{notes}");
}

#[test]
fn the_least_busy_gpu_that_it_works_on_decides() {
    let waits = [("cudaStreamSynchronize", 20.0, 0.9)];
    let mut node = view(2, vec![pod("a", 0, &waits)]);
    node.workloads[0].devices.insert("GPU-1".into(), Default::default());
    (node.gpus[0].busy, node.gpus[1].busy) = (Some(1.0), Some(0.85));
    assert_eq!(kinds(&node), [""; 0]);
    assert_eq!(diagnose(&node, &node.workloads[0]).notes, ["It did nothing on GPU 1."]);
    node.workloads[0].devices.get_mut("GPU-1").unwrap().has_calls = true;
    node.workloads[0].pressure.io = Some(0.8);
    assert_eq!(kinds(&node), ["io_stall"]);
    assert!(diagnose(&node, &node.workloads[0]).notes[0].contains("waiting for the least busy"));
    node.gpus[0].busy = Some(0.85);
    assert_eq!(kinds(&node), ["io_stall", "synchronization"]);
}

#[test]
fn the_power_cap_hides_no_other_throttle() {
    let mut node = view(1, vec![pod("a", 0, &[])]);
    for (heat, reason) in [(0.4, "hw_thermal"), (0.01, "sw_power_cap")] {
        node.gpus[0].throttles = vec![("hw_thermal".into(), heat), ("sw_power_cap".into(), 0.9)];
        assert!(diagnose(&node, &node.workloads[0]).findings[0].evidence.contains(reason));
    }
}
