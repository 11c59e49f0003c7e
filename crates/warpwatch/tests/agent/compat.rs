//! The names that `--compat` adds, in their own tools' units.

use warpwatch_testkit::{SimulatedGpu, eventually, eventually_eq};

use crate::*;

fn values(points: &Points, prefix: &str, names: &str) -> String {
    let value = |name: &str| {
        format!("{name}={}", points.total(&format!("{prefix}{name}")).map_or("none".into(), |it| it.to_string()))
    };
    Vec::from_iter(names.split(' ').map(|entry| value(entry.split('=').next().unwrap()))).join(" ")
}

/// `expected` is `NAME=VALUE NAME=VALUE`.
#[track_caller]
fn expect_values(prefix: &str, expected: &str, read: impl Fn() -> Points) {
    eventually_eq(expected.to_owned(), || values(&read(), prefix, expected));
}

#[test]
fn dcgm_fields_have_its_units_and_labels_and_leave_the_native_ones_alone() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 2);
    gpu.equip(0, 2).set("0.processes", "4000000:1572864");
    let plain = agent().gpu(&gpu).flags("--cuda off").start();
    let agent = agent().gpu(&gpu).flags("--cuda off --compat dcgm").start();
    let of_gpu = |index| agent.scrape().having(&[("gpu", index)]);
    expect_values(
        "DCGM_FI_DEV_",
        "SM_CLOCK=1980 MEM_CLOCK=2619 GPU_TEMP=61 MEMORY_TEMP=70 POWER_USAGE=312.5 TOTAL_ENERGY_CONSUMPTION=9000250 \
         GPU_UTIL=85 MEM_COPY_UTIL=40 ENC_UTIL=3 DEC_UTIL=0 FB_USED=1 FB_FREE=81018 FB_RESERVED=900 XID_ERRORS=0 \
         PCIE_REPLAY_COUNTER=4 CORRECTABLE_REMAPPED_ROWS=2 UNCORRECTABLE_REMAPPED_ROWS=1 ROW_REMAP_FAILURE=0 \
         NVLINK_BANDWIDTH_TOTAL=0 VGPU_LICENSE_STATUS=0 ECC_SBE_VOL_TOTAL=12 ECC_DBE_VOL_TOTAL=0 ECC_SBE_AGG_TOTAL=40 \
         ECC_DBE_AGG_TOTAL=3 POWER_VIOLATION=0 THERMAL_VIOLATION=0",
        || of_gpu("0"),
    );
    gpu.set("0.NVML_FI_DEV_PERF_POLICY_POWER", 5_250_000_000u64);
    agent.wait_for("DCGM_FI_DEV_POWER_VIOLATION", &[], 250e6);
    let profiled = "GR_ENGINE_ACTIVE=0.5 SM_ACTIVE=0.45 SM_OCCUPANCY=0.25 PIPE_TENSOR_ACTIVE=0.375 PIPE_FP64_ACTIVE=0.04 DRAM_ACTIVE=0.2";
    expect_values("DCGM_FI_PROF_", profiled, || of_gpu("0"));
    eventually("the PCIe rate", || {
        of_gpu("0").total("DCGM_FI_PROF_PCIE_RX_BYTES").filter(|rate| (rate / 419_430_400.0 - 1.0).abs() < 0.1)
    });
    expect_values("DCGM_FI_", "DEV_GPU_UTIL=85 DEV_SM_CLOCK=none PROF_SM_ACTIVE=none PROF_PCIE_TX_BYTES=none", || {
        of_gpu("1")
    });

    let labels = of_gpu("1").named("DCGM_FI_DEV_GPU_UTIL").0.remove(0).labels;
    assert_eq!(
        Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(" "),
        format!(
            "DCGM_FI_DRIVER_VERSION=595.45.04 Hostname=n1 UUID={} device=nvidia1 gpu=1 hostname=n1 k8s_node_name=n1 \
             modelName=Simulated GPU pci_bus_id=00000000:3C:00.0",
            SimulatedGpu::uuid(1)
        )
    );
    let native = |agent: &Agent| {
        let all = agent.scrape().filter(|point| !point.name.starts_with("DCGM_"));
        Vec::from_iter(
            all.0.into_iter().map(|point| (point.name, point.labels)).collect::<std::collections::BTreeSet<_>>(),
        )
    };
    eventually_eq(true, || native(&plain) == native(&agent));
    assert_eq!((plain.scrape().total("DCGM_FI_DEV_GPU_UTIL"), agent.get("/health").0), (None, 200));

    drop(plain);
    gpu.raise_xids(1, None, &[31, 79]);
    agent.wait_for_table("DCGM_FI_DEV_XID_ERRORS", &["gpu", "err_code"], "0/0=0 1/79=79");
}

#[test]
fn dcgm_lists_a_boards_slices_in_its_place() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 1);
    gpu.equip(0, 0).partition(0, &[(1, "3g.40gb"), (9, "1g.10gb")]);
    let agent = agent().gpu(&gpu).flags("--cuda off --compat dcgm").start();
    let slice = ["GPU_I_ID", "GPU_I_PROFILE"];
    let scrape = agent.wait_for_table("DCGM_FI_PROF_GR_ENGINE_ACTIVE", &slice, "1/3g.40gb=0.5 9/1g.10gb=0.5");
    let scrape = scrape.having(&[("UUID", &SimulatedGpu::uuid(0))]);
    assert_eq!(scrape.table("DCGM_FI_DEV_FB_FREE", &slice), "1/3g.40gb=40960 9/1g.10gb=10240");
    assert_eq!(scrape.table("DCGM_FI_DEV_GPU_TEMP", &slice), "1/3g.40gb=61 9/1g.10gb=61");
    assert_eq!(scrape.total("DCGM_FI_DEV_GPU_UTIL"), None);
}

#[test]
fn ingeros_totals_are_the_nodes_and_outlast_a_workload() {
    let node = Node::new();
    let mut gpu = SimulatedGpu::new(&node.workshop, 1);
    gpu.equip(0, 0);
    let nccl = node.workshop.library("simulator/libnccl.c", "libnccl.so.2", &[&node.driver]);
    let [(pod, mut first), (_, mut second)] = [0, 1].map(|number| node.pod(number));
    first.load(&nccl);
    gpu.set("0.processes", format!("{}:4096", first.pid()));
    let agent = agent().gpu(&gpu).flags("--compat ingero --workload-retention 2s").start();
    second.call(5, RUNTIME_LAUNCH);
    first.call(10, RUNTIME_LAUNCH);
    first.call(2, "ncclAllReduce 0 0 100 7 0 0 0");
    first.call(1, "simulated_wait_for 20000");
    first.call(3, "cudaStreamSynchronize 0");
    first.call(1, "cudaMemcpy 0 0 4096 1");

    let operations = "cuda/cudaLaunchKernel=15 cuda/cudaMemcpy=1 cuda/cudaStreamSync=3 driver/cuLaunchKernel=2";
    let scrape = agent.wait_for_table("gpu_cuda_operation_count", &["source", "operation"], operations);
    let percentiles = |scrape: &Points, name| {
        scrape.having(&[("operation", name)]).by("gpu_cuda_operation_duration_microseconds", "percentile")
    };
    assert_eq!(Vec::from_iter(percentiles(&scrape, "cudaLaunchKernel").into_keys()), ["p50", "p95", "p99"]);
    assert!(percentiles(&scrape, "cudaStreamSync")["p50"] >= 19_000.0);
    agent.wait_for_table("gpu_memcpy_duration_ms_count", &["direction"], "h2d=1");
    agent.wait_for("gpu_memcpy_duration_ms_bucket", &[("le", "10")], 0.0);
    expect_values(
        "gpu_",
        "cuda_operation_count_total=21 memcpy_bytes_total=4096 nccl_collective_count=2 nccl_collective_bytes_total=800 \
         nccl_collective_barrier_events=1 nccl_processes_total=1 memory_used_bytes=4096 memory_total_bytes=85899345920 \
         memory_free_bytes=84955623424 memory_fragmentation_estimate=0.010986328125 throttle_hw_active=0",
        || agent.scrape(),
    );
    let own = || agent.scrape().having(&[("pid", &first.pid().to_string())]);
    expect_values(
        "gpu_",
        "kernel_launch_count=12 kernel_launch_threads_per_block_sum=322 memory_process_allocated_bytes=4096",
        own,
    );
    agent.wait_for_table("gpu_nccl_process_loaded", &["comm", "libnccl_version"], "caller/2.99.1=1");
    for name in
        ["system_cpu_utilization", "system_memory_utilization", "system_cpu_load_average_1m", "ingero_anomaly_count"]
    {
        eventually(name, || agent.scrape().total(name));
    }

    for (reasons, flags, rises) in [
        ("nvmlClocksThrottleReasonHwThermalSlowdown", 1, 1),
        ("0", 0, 1),
        ("nvmlClocksThrottleReasonHwThermalSlowdown", 1, 2),
    ] {
        gpu.set("0.throttle", reasons);
        let expected = format!(
            "thermal_active={flags} hw_active={flags} power_active=0 thermal_event_total={rises} sw_event_total=0"
        );
        expect_values("gpu_throttle_", &expected, || agent.scrape());
    }
    drop(first);
    gpu.set("0.processes", "");
    eventually_eq(0, || agent.scrape().having(&[("k8s.pod.uid", &pod.pod_uid)]).0.len());
    assert_eq!(agent.scrape().table("gpu_cuda_operation_count", &["source", "operation"]), operations);
}

#[test]
fn openlits_names_go_out_over_grpc_with_the_hosts_metrics() {
    let (node, receiver) = (Node::new(), Receiver::plain());
    let (mut gpu, (_, mut workload)) = (SimulatedGpu::new(&node.workshop, 1), node.pod(0));
    gpu.equip(0, 2).set_all("0.", &format!("processes {0}:4096, process_samples {0}:60", workload.pid()));
    let agent = agent().gpu(&gpu).otlp(&receiver.endpoint, "").flags("--compat openlit").start();
    workload.call(7, RUNTIME_LAUNCH);
    workload.call(1, "cudaMalloc out 1000");
    workload.call(2, "cudaMemcpy 0 0 64 2");

    let latest = || receiver.points().latest();
    expect_values(
        "hw.gpu.",
        "up=1 allocated=1 idle=0.15 throttled=0 memory.free=84955623424 fan_speed=1200 power.draw=312.5 power.limit=700 \
         energy.consumed=9000.25 clock.graphics=1980 clock.memory=2619 interconnect.throughput=0",
        latest,
    );
    expect_values(
        "",
        "gpu.kernel.launch.calls=7 gpu.kernel.grid.size=7 gpu.memory.allocations=1000 process.gpu.sm_active=0.6",
        latest,
    );
    expect_values("", "gpu.memory.copies=2 gpu.cuda.memory.copies=2 gpu.cuda.kernel.launch.calls=7", latest);
    assert_eq!(latest().table("hw.gpu.temperature", &["sensor", "hw.vendor"]), "die/nvidia=61 memory/nvidia=70");
    assert_eq!(latest().table("gpu.memory.copies", &["cuda.memcpy.kind"]), "DeviceToHost=2");
    assert_eq!(latest().table("gpu.cuda.memory.copies", &["cuda.memcpy.kind"]), "MemcpyDeviceToHost=2");
    eventually("the host's metrics", || {
        latest().total("system.memory.usage").and(latest().total("hw.gpu.pcie.throughput"))
    });
    assert_eq!(receiver.requests()[0]["content-type"], "application/grpc");
    assert_eq!(agent.scrape().total("hw_gpu_up_ratio"), None);
}
