//! The names of OpenLIT's GPU collector that the agent does not already share with it.

use std::collections::BTreeMap;

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Attributes, DeviceSelection, Now, Series, Snapshot, Value, keys};

use crate::traffic::Traffic;

const ALLOCATED_FROM_UTILIZATION: f64 = 0.05;

pub fn add(snapshot: &mut Snapshot, traffic: &Traffic) {
    let all = snapshot.select();
    let (devices, used_memory) = (all.devices(), all.of(ProcessMemory));
    let of_devices = Vec::from_iter(devices.iter().flat_map(|(uuid, device)| {
        let has_users = used_memory.having(keys::HW_ID, uuid).sum() > Some(0.0);
        let series = readings(device, has_users).into_iter().chain(rates(snapshot.taken, uuid, traffic));
        series.map(|own| Series { attributes: with_identity(device, &own.attributes), ..own })
    }));
    let identities = BTreeMap::from_iter(devices.iter().map(|(uuid, device)| {
        (uuid.clone(), device.identity.filtered(|key| [keys::HW_NAME, keys::GPU_INDEX].contains(&key)))
    }));
    for resource in &mut snapshot.resources {
        let renamed = resource.series.iter().filter_map(|series| rename(series, &identities)).collect();
        resource.add(renamed);
    }
    snapshot.resources[0].add(of_devices);
}

fn with_identity(device: &DeviceSelection, own: &Attributes) -> Attributes {
    let vendor = device.identity.text(keys::HW_VENDOR).map(str::to_lowercase);
    device.identity.overlaid(own).with_optional(keys::HW_VENDOR, vendor)
}

/// Without the device's identity.
fn readings(device: &DeviceSelection, has_users: bool) -> Vec<Series> {
    let started = |metric| device.readings.of(metric).first().map_or(0, |series| series.start_unix_nanos);
    let mut series = Vec::new();
    let mut add = |metric, attributes, value: Option<Value>| {
        let start = started(if metric == OpenlitEnergy { Energy } else { HardwareStatus });
        series.extend(value.map(|value| Series::new(metric, attributes, start, value)));
    };
    let (is_up, utilization) = (device.state() != "failed", device.utilization());
    let is_allocated = has_users || utilization >= Some(ALLOCATED_FROM_UTILIZATION);
    let megahertz = |clock| device.value_having(ClockFrequency, keys::CLOCK_TYPE, clock).map(|hertz| hertz / 1e6);
    for (metric, value) in [
        (OpenlitUp, Some(f64::from(is_up))),
        (OpenlitAllocated, is_up.then_some(f64::from(is_allocated))),
        (OpenlitIdle, utilization.map(|busy| ((1.0 - busy) * 1e6).round() / 1e6)),
        (OpenlitFanSpeed, device.readings.of(FanSpeed).first().map(|fan| fan.value.magnitude())),
        (OpenlitPower, device.value(Power)),
        (OpenlitPowerLimit, device.value(PowerLimit)),
        (OpenlitEnergy, device.value(Energy)),
        (OpenlitGraphicsClock, megahertz("processor")),
        (OpenlitMemoryClock, megahertz("memory")),
    ] {
        add(metric, Attributes::new(), value.map(Value::from));
    }
    add(OpenlitMemoryFree, Attributes::new(), device.free_memory().map(|bytes| (bytes as u64).into()));
    for (sensor, location) in [("die", "gpu"), ("memory", "memory")] {
        let celsius = device.value_having(Temperature, keys::HW_SENSOR_LOCATION, location);
        add(OpenlitTemperature, Attributes::of(keys::SENSOR, sensor), celsius.map(Value::from));
    }
    let reasons = Some(device.throttle_reasons().join(",")).filter(|reasons| !reasons.is_empty());
    let throttled = device.value(Throttled).map(|count| count.min(1.0).into());
    add(OpenlitThrottled, Attributes::new().with_optional(keys::THROTTLE_REASONS, reasons), throttled);
    series
}

fn rates(now: Now, device: &str, traffic: &Traffic) -> Vec<Series> {
    let links = [(OpenlitPcieThroughput, GpuIo, None), (OpenlitLinkThroughput, NvlinkIo, Some("nvlink"))];
    let flows = links.into_iter().flat_map(|link| ["transmit", "receive"].map(|direction| (link, direction)));
    Vec::from_iter(flows.filter_map(|((metric, total, kind), direction)| {
        let attributes =
            Attributes::of(keys::NETWORK_DIRECTION, direction).with_optional(keys::INTERCONNECT_TYPE, kind);
        Some(Series::new(metric, attributes, 0, traffic.bytes_per_second(now, total, device, direction)?))
    }))
}

fn rename(series: &Series, identities: &BTreeMap<String, Attributes>) -> Option<Series> {
    let metric: Metric = match series.metric {
        KernelLaunches => OpenlitLaunches,
        GridSize => OpenlitGridSize,
        BlockSize => OpenlitBlockSize,
        SharedMemory => OpenlitSharedMemory,
        AllocatedBytes => OpenlitAllocatedBytes,
        Copies => OpenlitCopies,
        ProcessUtilization => OpenlitProcessActive,
        _ => return None,
    };
    let own = &series.attributes;
    let device = own.text(keys::HW_ID).and_then(|uuid| identities.get(uuid));
    // Not on totals: one whose attributes change when NVML comes or goes would be sent whole again as a delta.
    let device = device.filter(|_| !metric.definition().kind.accumulates()).cloned().unwrap_or_default();
    let attributes = (own.overlaid(&device))
        .with_optional(keys::MEMCPY_KIND, own.text(keys::MEMCPY_KIND).and_then(|kind| kind.strip_prefix("Memcpy")))
        .with_optional(keys::PROCESS_PID, own.get(keys::PROCESS_PID).map(ToString::to_string));
    Some(Series { metric, attributes, ..series.clone() })
}
