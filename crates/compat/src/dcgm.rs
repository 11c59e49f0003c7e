//! dcgm-exporter's fields, in its units and with its labels.

use std::collections::{BTreeMap, BTreeSet};

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Attributes, DeviceSelection, Report, Series, Snapshot, Source, Value, keys};

use crate::traffic::Traffic;

const MEBIBYTE: f64 = 1024.0 * 1024.0;

#[derive(Clone, Copy)]
enum Unit {
    Same,
    /// Times this, to the nearest whole number.
    Whole(f64),
    WholeMebibytes,
}

/// The field, the metric that it comes from, the attribute that picks one of its series, and the field's unit.
type Field = (Metric, Metric, Option<(&'static str, &'static str)>, Unit);

const CORRECTED: Option<(&str, &str)> = Some((keys::ERROR_TYPE, "corrected"));
const UNCORRECTED: Option<(&str, &str)> = Some((keys::ERROR_TYPE, "uncorrected"));
const COUNT: Unit = Unit::Whole(1.0);
const PERCENT: Unit = Unit::Whole(100.0);

/// Each slice of a board repeats these.
const OF_BOARD: [Field; 19] = [
    (DcgmSmClock, ClockFrequency, Some((keys::CLOCK_TYPE, "processor")), Unit::Whole(1e-6)),
    (DcgmMemoryClock, ClockFrequency, Some((keys::CLOCK_TYPE, "memory")), Unit::Whole(1e-6)),
    (DcgmGpuTemperature, Temperature, Some((keys::HW_SENSOR_LOCATION, "gpu")), COUNT),
    (DcgmMemoryTemperature, Temperature, Some((keys::HW_SENSOR_LOCATION, "memory")), COUNT),
    (DcgmPower, Power, None, Unit::Same),
    (DcgmEnergy, Energy, None, Unit::Whole(1e3)),
    (DcgmGpuUtilization, GpuUtilization, Some((keys::HW_GPU_TASK, "general")), PERCENT),
    (DcgmMemoryUtilization, GpuMemoryActivity, None, PERCENT),
    (DcgmEncoderUtilization, GpuUtilization, Some((keys::HW_GPU_TASK, "encoder")), PERCENT),
    (DcgmDecoderUtilization, GpuUtilization, Some((keys::HW_GPU_TASK, "decoder")), PERCENT),
    (DcgmPcieReplays, PcieReplays, None, COUNT),
    (DcgmCorrectableRows, RemappedRows, CORRECTED, COUNT),
    (DcgmUncorrectableRows, RemappedRows, UNCORRECTED, COUNT),
    (DcgmRemapFailure, RemapFailed, None, COUNT),
    (DcgmVolatileCorrected, HardwareErrors, CORRECTED, COUNT),
    (DcgmVolatileUncorrected, HardwareErrors, UNCORRECTED, COUNT),
    (DcgmLifetimeCorrected, LifetimeErrors, CORRECTED, COUNT),
    (DcgmLifetimeUncorrected, LifetimeErrors, UNCORRECTED, COUNT),
    (DcgmPowerViolation, ThrottledTime, Some((keys::THROTTLE_REASON, "sw_power_cap")), Unit::Whole(1e9)),
];

/// A slice has its own.
const OF_DEVICE: [Field; 10] = [
    (DcgmMemoryUsed, GpuMemoryUsage, None, Unit::WholeMebibytes),
    (DcgmMemoryReserved, GpuMemoryReserved, None, Unit::WholeMebibytes),
    (DcgmGraphicsActive, GraphicsActivity, None, Unit::Same),
    (DcgmSmActive, SmActivity, None, Unit::Same),
    (DcgmSmOccupancy, SmOccupancy, None, Unit::Same),
    (DcgmTensorActive, PipeActivity, Some((keys::GPU_PIPE, "tensor")), Unit::Same),
    (DcgmFp16Active, PipeActivity, Some((keys::GPU_PIPE, "fp16")), Unit::Same),
    (DcgmFp32Active, PipeActivity, Some((keys::GPU_PIPE, "fp32")), Unit::Same),
    (DcgmFp64Active, PipeActivity, Some((keys::GPU_PIPE, "fp64")), Unit::Same),
    (DcgmDramActive, MemoryBandwidth, None, Unit::Same),
];

#[derive(Debug, Default)]
pub struct Dcgm {
    /// Each slice's GPU instance.
    instances: BTreeMap<String, u32>,
    /// By board, the attributes of its latest.
    xids: BTreeMap<String, Attributes>,
}

impl Dcgm {
    pub fn observe(&mut self, report: &Report) {
        if report.source != Source::Nvml {
            return;
        }
        let slices = report.devices.iter().filter_map(|it| Some((it.uuid.clone(), it.slice_of.as_ref()?.1)));
        self.instances = slices.collect();
        for attributes in report.events.iter().map(|it| &it.event.attributes) {
            let board = attributes.text(keys::HW_PARENT).or(attributes.text(keys::HW_ID));
            self.xids.extend(board.map(|board| (board.into(), attributes.clone())));
        }
    }

    pub fn series(&self, snapshot: &Snapshot, traffic: &Traffic) -> Vec<Series> {
        let mut devices = snapshot.select().devices();
        devices.retain(|_, device| device.identity.text(keys::HW_VENDOR) == Some("NVIDIA"));
        let sliced = BTreeSet::from_iter(devices.values().filter_map(|device| device.identity.text(keys::HW_PARENT)));
        // Of the compute instances of one GPU instance, which have the same labels here, only one has readings.
        let mut listed = Vec::from_iter(devices.iter().filter(|(uuid, _)| !sliced.contains(uuid.as_str())));
        listed.sort_by_key(|(_, device)| device.value(GpuMemoryLimit).is_none());
        let (mut seen, mut series) = (BTreeSet::new(), Vec::new());
        for (uuid, device) in listed {
            let board_uuid = device.identity.text(keys::HW_PARENT).unwrap_or(uuid);
            let instance = self.instances.get(uuid).copied();
            let Some(board) = devices.get(board_uuid).filter(|_| seen.insert((board_uuid, instance))) else { continue };
            let labels = labels(snapshot, board_uuid, device, instance).overlaid(&holder(snapshot, uuid));
            let rate = |metric, direction| traffic.bytes_per_second(snapshot.taken, metric, board_uuid, direction);
            let fields = OF_BOARD.iter().map(|field| read(field, board));
            let fields =
                fields.chain(OF_DEVICE.iter().map(|field| read(field, device))).chain(derive(board, device, rate));
            series.extend(fields.filter_map(|(field, value)| Some(Series::new(field, labels.clone(), 0, value?))));
            series.push(self.xid(board_uuid, labels));
        }
        series
    }

    fn xid(&self, board: &str, labels: Attributes) -> Series {
        let latest = self.xids.get(board);
        let code = latest.and_then(|xid| xid.integer(keys::XID_CODE)).unwrap_or(0);
        let message = latest.and_then(|xid| xid.text(keys::XID_DESCRIPTION)).unwrap_or("No Error");
        Series::new(DcgmXid, labels.with(keys::ERR_CODE, code.to_string()).with(keys::ERR_MSG, message), 0, code as u64)
    }
}

impl Unit {
    fn convert(self, value: f64) -> Value {
        match self {
            Self::Same => value.into(),
            Self::Whole(factor) => ((value * factor).round() as u64).into(),
            Self::WholeMebibytes => ((value / MEBIBYTE) as u64).into(),
        }
    }
}

fn read(&(field, metric, which, unit): &Field, device: &DeviceSelection) -> (Metric, Option<Value>) {
    let value = which.map_or_else(|| device.value(metric), |(key, text)| device.value_having(metric, key, text));
    (field, value.map(|value| unit.convert(value)))
}

/// The fields that are no one series.
fn derive(
    board: &DeviceSelection,
    device: &DeviceSelection,
    rate: impl Fn(Metric, &'static str) -> Option<f64>,
) -> [(Metric, Option<Value>); 6] {
    let on_nvlinks = rate(NvlinkIo, "transmit").zip(rate(NvlinkIo, "receive")).map(|(sent, received)| sent + received);
    // Without the hardware's counters the rate comes from glances, which is not what these fields promise.
    let on_pcie = |direction| board.value(SmActivity).and(rate(GpuIo, direction));
    let held_by = |reason| board.value_having(ThrottledTime, keys::THROTTLE_REASON, reason);
    let by_heat = ["sw_thermal", "hw_thermal"].into_iter().filter_map(held_by).reduce(f64::max);
    [
        (DcgmMemoryFree, device.free_memory(), Unit::WholeMebibytes),
        (DcgmLicense, board.value(VgpuLicensed).or((board.state() != "failed").then_some(0.0)), COUNT),
        (DcgmThermalViolation, by_heat, Unit::Whole(1e9)),
        (DcgmNvlinkBandwidth, on_nvlinks, Unit::Whole(1.0 / 1_024_000.0)),
        (DcgmPcieSent, on_pcie("transmit"), COUNT),
        (DcgmPcieReceived, on_pcie("receive"), COUNT),
    ]
    .map(|(field, value, unit)| (field, value.map(|value| unit.convert(value))))
}

fn labels(snapshot: &Snapshot, board: &str, device: &DeviceSelection, instance: Option<u32>) -> Attributes {
    let (identity, node) = (&device.identity, snapshot.resources[0].attributes.text(keys::NODE_NAME));
    let index = identity.integer(keys::GPU_INDEX);
    let bus = identity.text(keys::GPU_PCI_ADDRESS).map(|address| format!("{:0>16}", address.to_uppercase()));
    // `1c.3g.40gb` is a compute instance within `3g.40gb`.
    let profile = identity.text(keys::MIG_PROFILE).map(|it| it.split_once("c.").map_or(it, |(_, outer)| outer));
    (Attributes::of("UUID", board).with_optional("gpu", index.map(|index| index.to_string())))
        .with_optional("device", index.map(|index| format!("nvidia{index}")))
        .with_optional("pci_bus_id", bus)
        .with_optional("modelName", identity.text(keys::HW_MODEL))
        .with_optional("DCGM_FI_DRIVER_VERSION", identity.text(keys::HW_DRIVER_VERSION))
        .with_optional("Hostname", node)
        .with_optional("hostname", node)
        .with_optional("GPU_I_PROFILE", profile)
        .with_optional("GPU_I_ID", instance)
}

/// One of a shared device's holders stands for all, so that the device still counts once.
fn holder(snapshot: &Snapshot, device: &str) -> Attributes {
    let is_allocation = |it: &Series| it.metric == Allocation && it.attributes.text(keys::HW_ID) == Some(device);
    let found = snapshot.resources.iter().find(|resource| resource.series.iter().any(is_allocation));
    let names = [("pod", keys::POD_NAME), ("namespace", keys::NAMESPACE_NAME), ("container", keys::CONTAINER_NAME)];
    names.into_iter().fold(Attributes::new(), |all, (label, key)| {
        all.with_optional(label, found.and_then(|resource| resource.attributes.text(key)))
    })
}
