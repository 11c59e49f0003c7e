//! Views for the tests.

use warpwatch_model::{Attributes, WorkloadKey, keys};

use crate::view::{Call, Calls, Gpu, Pressure, Process, Use, View, Workload};

/// With this many GPUs, each half busy.
pub fn view(gpus: usize, workloads: Vec<Workload>) -> View {
    let gpu = |index| Gpu {
        uuid: format!("GPU-{index}"),
        label: format!("{index}"),
        model: "H100 80GB HBM3".into(),
        busy: Some(0.5),
        memory_used: Some(3e10),
        memory_total: Some(8.5e10),
        watts: Some(312.5),
        celsius: Some(61.0),
        state: "ok".into(),
        ..Gpu::default()
    };
    View { node: "n1".into(), seconds: 5.0, gpus: (0..gpus).map(gpu).collect(), workloads, down: Vec::new() }
}

/// Each call is its function, its rate, and its seconds in each second.
pub fn pod(name: &str, gpu: u32, calls: &[(&str, f64, f64)]) -> Workload {
    let call = |&(function, rate, time): &(&str, _, _)| Call {
        function: function.into(),
        rate,
        time: Some(time),
        ..Call::default()
    };
    let launches = calls.iter().filter(|(function, ..)| function.contains("LaunchKernel")).map(|call| call.1).sum();
    Workload {
        key: WorkloadKey::PodContainer { pod_uid: name.into(), container: "main".into() },
        name: format!("ml/{name}/main"),
        labels: Attributes::of(keys::NAMESPACE_NAME, "ml").with(keys::POD_NAME, name),
        processes: vec![Process { pid: 100 + gpu, devices: vec![format!("GPU-{gpu}")], ..Process::default() }],
        devices: [(format!("GPU-{gpu}"), Use { busy: Some(0.5), launches, has_calls: !calls.is_empty() })].into(),
        memory: Some(1e9),
        calls: Some(Calls {
            functions: calls.iter().map(call).collect(),
            gpus: 1.0,
            launches,
            kernel_launches: launches,
            ..Calls::default()
        }),
        is_uncovered: false,
        pressure: Pressure { cpu: Some(0.0), ..Pressure::default() },
    }
}
