use super::*;

#[test]
fn readings_are_in_base_units_and_carry_the_devices_identity() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::new(&workshop, 2);
    gpu.set("1.processes", format!("{}:{}", std::process::id(), 20_480u64 << 20));
    let agent = agent().gpu(&gpu).flags("--cuda off").start();
    let scrape = agent.scrape();
    let second = scrape.having(&[
        ("hw.id", &SimulatedGpu::uuid(1)),
        ("hw.name", "Simulated GPU"),
        ("hw.vendor", "NVIDIA"),
        ("hw.driver_version", "595.45.04"),
        ("gpu.index", "1"),
        ("gpu.pci_address", "0000:3c:00.0"),
        ("k8s.node.name", "n1"),
    ]);
    for (name, expected) in [
        ("hw_gpu_memory_usage_bytes", 20_480.0 * MEBIBYTE),
        ("hw_gpu_memory_limit_bytes", 81_920.0 * MEBIBYTE),
        ("gpu_memory_reserved_bytes", 900.0 * MEBIBYTE),
        ("hw_gpu_memory_utilization_ratio", 0.25),
        ("gpu_memory_activity_ratio", 0.4),
        (POWER, 312.5),
        ("hw_energy_joules_total", 9000.25),
        ("hw_temperature_celsius", 61.0),
    ] {
        assert_eq!(second.total(name), Some(expected), "{name}");
    }
    let tasks = [("decoder".into(), 0.0), ("encoder".into(), 0.03), ("general".into(), 0.85)];
    assert_eq!(second.by("hw_gpu_utilization_ratio", "hw.gpu.task"), tasks.into());
    assert_eq!(scrape.having(&[("gpu.index", "0")]).total("hw_gpu_memory_usage_bytes"), Some(0.0));
    assert_eq!(scrape.by("warpwatch_source_up", "source"), [("drm".into(), 1.0), ("nvml".into(), 1.0)].into());
}

#[test]
fn clocks_limits_fans_links_errors_and_gpm_are_in_base_units() {
    let (_workshop, mut gpu) = gpus(1);
    let agent = reader_of(gpu.equip(0, 2).set("0.licensed", 1)).start();
    let scrape = agent.wait_for("gpu_sm_activity_ratio", &[], 0.45);
    for (name, keys, expected) in [
        ("gpu_sm_occupancy_ratio", &[][..], "=0.25"),
        ("gpu_pipe_activity_ratio", &["gpu.pipe"], "fp16=0.01 fp32=0.02 fp64=0.04 tensor=0.375"),
        ("gpu_graphics_activity_ratio", &[], "=0.5"),
        ("gpu_memory_bandwidth_utilization_ratio", &[], "=0.2"),
        ("gpu_memory_lifetime_errors_total", &["error.type"], "corrected=40 uncorrected=3"),
        ("gpu_memory_remap_pending", &[], "=0"),
        ("gpu_memory_remap_failed", &[], "=0"),
        ("gpu_vgpu_licensed", &[], "=1"),
        ("gpu_power_limit_watts", &[], "=700"),
        ("gpu_clock_frequency_hertz", &["gpu.clock.type"], "memory=2619000000 processor=1980000000"),
        ("hw_temperature_celsius", &["hw.sensor_location"], "gpu=61 memory=70"),
        (
            "hw_temperature_limit_celsius",
            &["hw.sensor_location", "hw.limit_type"],
            "gpu/high.critical=92 gpu/high.degraded=89 memory/high.degraded=95",
        ),
        ("hw_fan_speed_ratio", &["gpu.fan.index"], "0=0.3 1=1.1"),
        ("hw_fan_speed_rpm", &["gpu.fan.index"], "0=1200 1=4400"),
        (
            "gpu_nvlink_io_bytes_total",
            &["gpu.nvlink.index", "network.io.direction"],
            "0/receive=2048000 0/transmit=1024000 1/receive=2049024 1/transmit=1025024",
        ),
        (
            "gpu_nvlink_errors_total",
            &["gpu.nvlink.index", "error.type"],
            "0/crc=30 0/recovery=20 0/replay=10 1/crc=31 1/recovery=21 1/replay=11",
        ),
        ("gpu_pcie_replays_total", &[], "=4"),
        ("hw_errors_total", &["hw.type", "error.type"], "gpu/corrected=12 gpu/uncorrected=0"),
        ("gpu_memory_remapped_rows", &["error.type"], "corrected=2 uncorrected=1"),
        ("hw_status", &["hw.type", "hw.state"], "gpu/degraded=0 gpu/failed=0 gpu/ok=1 gpu/predicted_failure=0"),
    ] {
        assert_eq!(scrape.table(name, keys), expected, "{name}");
    }
    assert_eq!(scrape.total("gpu_clock_throttled"), Some(0.0), "being idle is no throttle");
}

#[test]
fn pcie_rates_become_bytes_from_gpm_or_else_from_the_older_call() {
    let (_workshop, mut gpu) = gpus(2);
    gpu.equip(0, 0);
    // A flag that stays set counts the very seconds by which the rates are multiplied.
    for prefix in ["0.", "1."] {
        gpu.set_all(prefix, "pcie_tx_kb_s 10, pcie_rx_kb_s 30, throttle nvmlClocksEventReasonSwThermalSlowdown");
    }
    let agent = reader_of(&gpu).start();
    let_rounds_pass(&agent, &mut gpu);
    let scrape = agent.scrape();
    for (index, rates) in [("0", [100.0 * MEBIBYTE, 400.0 * MEBIBYTE]), ("1", [10.0 * 1024.0, 30.0 * 1024.0])] {
        let own = scrape.having(&[("gpu.index", index)]);
        let seconds = own.total("gpu_clock_throttled_time_seconds_total").unwrap();
        let bytes = own.by("hw_gpu_io_bytes_total", "network.io.direction");
        for (direction, rate) in ["transmit", "receive"].into_iter().zip(rates) {
            assert!((bytes[direction] / seconds / rate - 1.0).abs() < 1e-3, "{bytes:?} in {seconds} s");
        }
    }
}

#[test]
fn utilization_is_each_readers_own_mean_and_a_short_throttle_shows() {
    let ((_workshop, mut gpu), receiver) = (gpus(1), Receiver::plain());
    gpu.equip(0, 0).set("0.gpu_percent", 0);
    let mut agent = reader_of(&gpu).otlp(&receiver.endpoint, "grpc").env("OTEL_METRIC_EXPORT_INTERVAL", "1h").start();
    let rare_scrape = |agent: &Agent| Points::from_prometheus(&agent.get_as("rare", "/metrics").1);
    let general = [("hw.gpu.task", "general")];
    eventually("the first export", || receiver.points().total("hw.gpu.utilization"));
    rare_scrape(&agent);

    gpu.set_all(
        "0.",
        "gpu_percent 100, throttle nvmlClocksEventReasonSwPowerCap, NVML_FI_DEV_PERF_POLICY_POWER 7500000000",
    );
    agent.wait_for(UTILIZATION, &general, 1.0);
    gpu.set_all("0.", "gpu_percent 0, throttle 0");
    agent.wait_for(UTILIZATION, &general, 0.0);
    let scraped = rare_scrape(&agent);
    assert!(agent.terminate().success());

    let power_cap = [("gpu.clock.throttle.reason", "sw_power_cap")];
    for (points, [utilization, throttled, time]) in [
        (scraped, [UTILIZATION, "gpu_clock_throttled", "gpu_clock_throttled_time_seconds_total"]),
        (receiver.points().latest(), ["hw.gpu.utilization", "gpu.clock.throttled", "gpu.clock.throttled.time"]),
    ] {
        let mean = points.having(&general).total(utilization).unwrap();
        assert!(0.0 < mean && mean < 1.0, "{mean}");
        assert_eq!((points.having(&power_cap).total(throttled), points.total(throttled)), (Some(1.0), Some(1.0)));
        assert!(points.having(&power_cap).total(time).unwrap() >= 2.5);
    }
}

#[test]
fn the_drivers_own_samples_beat_one_glance_and_its_counts_catch_what_falls_between_rounds() {
    let (_workshop, mut gpu) = gpus(1);
    let field = "0.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN";
    let agent = reader_of(gpu.equip(0, 0).set("0.gpu_samples", "100 0 0 0 4000").set(field, 1_000_000_000)).start();
    gpu.set(field, 1_250_000_000);
    agent.wait_for(UTILIZATION, &[("hw.gpu.task", "general")], 0.25);
    agent.wait_for("gpu_clock_throttled_time_seconds_total", &[("gpu.clock.throttle.reason", "hw_power_brake")], 0.25);
}

#[test]
fn the_state_follows_what_the_gpu_says_of_itself() {
    let (_workshop, mut gpu) = gpus(7);
    for (index, finding) in (0..).zip([
        "ecc_corrected 900",
        "ecc_uncorrected 1",
        "NVML_FI_DEV_REMAPPED_PENDING 1",
        "throttle nvmlClocksThrottleReasonHwThermalSlowdown",
        "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION NVML_GPU_RECOVERY_ACTION_DRAIN_P2P",
        "NVML_FI_DEV_REMAPPED_FAILURE 1, ecc_uncorrected 1",
        "NVML_FI_DEV_GET_GPU_RECOVERY_ACTION NVML_GPU_RECOVERY_ACTION_GPU_RESET",
    ]) {
        gpu.equip(index, 0).set_all(&format!("{index}."), finding);
    }
    let agent = reader_of(&gpu).start();
    let scrape =
        wait_for_states(&agent, "0=ok 1=degraded 2=degraded 3=degraded 4=degraded 5=predicted_failure 6=failed");
    assert_eq!(scrape.total(POWER), Some(7.0 * 312.5));
    assert!(agent.wait_for_log("is failed").contains("needs a reset"));
}

#[test]
fn a_gpu_with_no_energy_meter_sums_its_power() {
    let (_workshop, mut gpu) = gpus(1);
    let agent = reader_of(gpu.set_all("0.", "energy_mj error 3, throttle nvmlClocksEventReasonSwPowerCap")).start();
    let scrape = eventually("a second round", || {
        Some(agent.scrape()).filter(|it| it.total("hw_energy_joules_total") > Some(0.0))
    });
    let [joules, seconds] =
        ["hw_energy_joules_total", "gpu_clock_throttled_time_seconds_total"].map(|it| scrape.total(it).unwrap());
    assert!((joules / seconds - 312.5).abs() < 1e-6);
}

#[test]
fn driver_470_gives_all_that_it_has() {
    let workshop = Workshop::default();
    let mut gpu = SimulatedGpu::with_options(&workshop, 1, &["-DDRIVER_470"]);
    gpu.set("driver_version", "470.256.02").set("0.processes", format!("{}:{}", std::process::id(), 100 << 20));
    gpu.set_all("0.", "fan_percent.0 30, nvlink.3 1, nvlink_replays.3 5, nvlink_crc.3 6, throttle 4");
    // In this driver the number means something else.
    gpu.set("0.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN", "error 15");
    let agent = reader_of(&gpu).start();
    let scrape = agent.wait_for(WORKLOAD_MEMORY, &[], 100.0 * MEBIBYTE);
    assert_eq!(
        (scrape.total(MEMORY_USAGE), scrape.total("gpu_memory_reserved_bytes")),
        (Some(1000.0 * MEBIBYTE), None)
    );
    assert_eq!((scrape.total("hw_fan_speed_ratio"), scrape.total("gpu_clock_throttled")), (Some(0.3), Some(1.0)));
    assert_eq!(scrape.table("gpu_nvlink_errors_total", &["gpu.nvlink.index", "error.type"]), "3/crc=6 3/replay=5");
    assert_eq!(states(&scrape), "0=ok");
}

#[test]
fn what_is_newer_than_the_bindings_costs_only_its_own_reading() {
    let (_workshop, mut gpu) = gpus(1);
    gpu.equip(0, 0).set_all("0.", "throttle 0x4000|nvmlClocksEventReasonSwPowerCap, memory_temperature_type 77");
    gpu.set_all("0.", "sm_mhz error 4242, nvlink.0 1, NVML_FI_DEV_NVLINK_COUNT_XMIT_BYTES.0 5, NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS.0 9");
    let scrape = reader_of(&gpu).start().wait_for(POWER, &[], 312.5);
    let active = scrape.filter(|point| point.value > 0.0);
    assert_eq!(active.table("gpu_clock_throttled", &["gpu.clock.throttle.reason"]), "other=1 sw_power_cap=1");
    assert_eq!(scrape.table("hw_temperature_celsius", &["hw.sensor_location"]), "gpu=61");
    assert_eq!(scrape.table("gpu_clock_frequency_hertz", &["gpu.clock.type"]), "memory=2619000000");
    assert_eq!(scrape.table("gpu_nvlink_io_bytes_total", &["network.io.direction"]), "transmit=5");
    assert_eq!(scrape.table("gpu_nvlink_errors_total", &["error.type"]), "symbol=9");
    assert_eq!((scrape.total("gpu_memory_remapped_rows"), states(&scrape)), (Some(3.0), "0=ok".into()));
}

#[test]
fn d1_unified_memory_leaves_only_the_devices_memory_out() {
    let (_workshop, mut gpu) = gpus(2);
    gpu.set("0.total_bytes", "error 3").set_all("1.", "total_bytes 0, reserved_bytes 0");
    for index in 0..2 {
        gpu.set(&format!("{index}.processes"), format!("{}:100", std::process::id()));
    }
    let agent = reader_of(&gpu).start();
    agent.wait_for_log("nvml is up");
    agent.wait_for_log("drm is up");
    let lines = agent.log().lines().count();
    let_rounds_pass(&agent, &mut gpu);
    let scrape = agent.wait_for(WORKLOAD_MEMORY, &[], 200.0);
    assert!(scrape.0.iter().all(|point| point.value.is_finite() && !point.name.starts_with("hw_gpu_memory")));
    assert_eq!((scrape.total("gpu_memory_reserved_bytes"), states(&scrape)), (None, "0=ok 1=ok".into()));
    assert_eq!(agent.log().lines().count(), lines, "{}", agent.log());
}

#[test]
fn d2_d11_markers_for_no_value_are_absent_and_reserved_memory_is_not_usage() {
    let (_workshop, mut gpu) = gpus(2);
    gpu.equip(0, 0)
        .set("0.NVML_FI_DEV_REMAPPED_COR", "error 3")
        .set("0.processes", format!("{}:{}", std::process::id(), u64::MAX));
    gpu.equip(1, 0).partition(1, &[(1, "1g.10gb")]).set("1.mig0.instance", u32::MAX);
    let agent = reader_of(&gpu).start();
    let_rounds_pass(&agent, &mut gpu);
    let (scrape, whole) = (agent.scrape(), [("gpu.index", "0")]);
    assert_eq!(scrape.having(&whole).table("gpu_memory_remapped_rows", &["error.type"]), "uncorrected=1");
    assert_eq!(scrape.having(&whole).total("hw_temperature_celsius"), Some(61.0 + 70.0));
    assert_eq!((scrape.total("process_gpu_info"), scrape.total("process_gpu_memory_usage_bytes")), (Some(1.0), None));
    assert_eq!((scrape.having(&whole).total(MEMORY_USAGE), scrape.total(WORKLOAD_MEMORY)), (Some(0.0), None));
    let slice = scrape.having(&[("gpu.mig.profile", "1g.10gb")]);
    assert_eq!((slice.total(MEMORY_LIMIT), slice.total(UTILIZATION)), (Some(10_240.0 * MEBIBYTE), None));
}

#[test]
fn host_metrics_come_only_on_request() {
    let is_the_hosts =
        |point: &warpwatch_testkit::Point| ["system_", "process_"].iter().any(|it| point.name.starts_with(it));
    assert!(agent().flags("--cuda off").start().scrape().filter(is_the_hosts).0.is_empty());
    let agent = agent().flags("--cuda off").env("OPENLIT_HOST_METRICS", "True").start();
    let scrape = eventually("CPU readings", || {
        Some(agent.scrape()).filter(|it| it.total("system_cpu_utilization_ratio").is_some())
    });
    for name in ["system_cpu_utilization_ratio", "system_memory_utilization_ratio"] {
        assert!((scrape.total(name).unwrap() - 1.0).abs() < 1e-3, "{name}");
    }
    for name in [
        "system_cpu_logical_count",
        "process_memory_usage_bytes",
        "process_thread_count",
        "process_unix_file_descriptor_count",
    ] {
        assert!(scrape.total(name) > Some(0.0), "{name}");
    }
    assert!(scrape.having(&[("network.interface.name", "lo")]).total("system_network_io_bytes_total") > Some(0.0));
    assert_eq!(scrape.having(&[("source", "host")]).total(SOURCE_UP), Some(1.0));
}
