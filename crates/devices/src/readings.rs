//! Asks NVML about each GPU, and converts to base units. A call that fails costs only its own reading.

use std::collections::BTreeMap;

use nvml_wrapper::enum_wrappers::device::TemperatureSensor;
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::{Device, Nvml};
use warpwatch_model::{Attributes, Metric, Sample, keys};

/// A process as one GPU lists it.
#[derive(Debug, Default)]
pub struct User {
    pub memory_bytes: Option<u64>,
    pub computes: bool,
}

#[derive(Debug)]
pub struct Gpu {
    pub device: warpwatch_model::Device,
    pub samples: Vec<Sample>,
    pub users: BTreeMap<u32, User>,
}

/// The GPUs that answer, and what is wrong with the others.
pub fn read_all(nvml: &Nvml) -> Result<(Vec<Gpu>, Vec<String>), String> {
    let count = nvml.device_count().map_err(|error| format!("NVML cannot count the GPUs: {error}"))?;
    let driver_version = nvml.sys_driver_version().ok();
    let (mut gpus, mut failures) = (Vec::new(), Vec::new());
    for index in 0..count {
        match nvml.device_by_index(index).and_then(|device| Ok((device.uuid()?, device))) {
            Ok((uuid, device)) => {
                let (minor, pci_address) = (device.minor_number().ok(), pci_address(&device));
                let names = warpwatch_model::Device { uuid, index, minor, pci_address, slice_of: None };
                let identity =
                    identity(&device, &names).with_optional(keys::HW_DRIVER_VERSION, driver_version.as_deref());
                gpus.push(Gpu { device: names, samples: samples(&device, &identity), users: users(&device) });
            }
            Err(error) => failures.push(format!("GPU {index} cannot be read: {error}")),
        }
    }
    if gpus.is_empty() && !failures.is_empty() { Err(failures.join("; ")) } else { Ok((gpus, failures)) }
}

/// NVML pads the domain to eight digits and writes capitals. The kernel does neither.
fn pci_address(device: &Device) -> Option<String> {
    let pci = device.pci_info().ok()?;
    Some(format!("{:04x}:{:02x}:{:02x}.{}", pci.domain, pci.bus, pci.device, pci.bus_id.rsplit('.').next()?))
}

fn identity(device: &Device, names: &warpwatch_model::Device) -> Attributes {
    let name = device.name().ok();
    Attributes::of(keys::HW_ID, names.uuid.as_str())
        .with(keys::HW_VENDOR, "NVIDIA")
        .with(keys::GPU_INDEX, names.index)
        .with_optional(keys::HW_NAME, name.as_deref())
        .with_optional(keys::HW_MODEL, name.as_deref())
        .with_optional(keys::GPU_PCI_ADDRESS, names.pci_address.as_deref())
}

fn samples(device: &Device, identity: &Attributes) -> Vec<Sample> {
    let mut samples = Vec::new();
    let with = |key, value: &str| identity.clone().with(key, value);
    let share = |metric, attributes, percent: u32| {
        (percent <= 100).then(|| Sample::new(metric, attributes, f64::from(percent) / 100.0))
    };
    let busy = |task, percent| share(Metric::GpuUtilization, with(keys::HW_GPU_TASK, task), percent);

    if let Ok(rates) = device.utilization_rates() {
        samples.extend(busy("general", rates.gpu));
        samples.extend(share(Metric::GpuMemoryActivity, identity.clone(), rates.memory));
    }
    samples.extend(device.encoder_utilization().ok().and_then(|rate| busy("encoder", rate.utilization)));
    samples.extend(device.decoder_utilization().ok().and_then(|rate| busy("decoder", rate.utilization)));

    // A GPU that shares the host's memory reports a total of zero.
    if let Some(memory) = device.memory_info().ok().filter(|memory| memory.total > 0) {
        let usage = memory.total.saturating_sub(memory.free).saturating_sub(memory.reserved);
        samples.push(Sample::new(Metric::GpuMemoryUsage, identity.clone(), usage));
        samples.push(Sample::new(Metric::GpuMemoryLimit, identity.clone(), memory.total));
        samples.push(Sample::new(Metric::GpuMemoryReserved, identity.clone(), memory.reserved));
        samples.push(Sample::new(Metric::GpuMemoryUtilization, identity.clone(), usage as f64 / memory.total as f64));
    }
    if let Ok(milliwatts) = device.power_usage() {
        samples.push(Sample::new(Metric::Power, with(keys::HW_TYPE, "gpu"), f64::from(milliwatts) / 1000.0));
    }
    if let Ok(millijoules) = device.total_energy_consumption() {
        samples.push(Sample::new(Metric::Energy, with(keys::HW_TYPE, "gpu"), millijoules as f64 / 1000.0));
    }
    if let Ok(celsius) = device.temperature(TemperatureSensor::Gpu) {
        samples.push(Sample::new(Metric::Temperature, with(keys::HW_SENSOR_LOCATION, "gpu"), f64::from(celsius)));
    }
    samples
}

fn users(device: &Device) -> BTreeMap<u32, User> {
    let compute = device.running_compute_processes().or_else(|_| device.running_compute_processes_v2());
    let graphics = device.running_graphics_processes().or_else(|_| device.running_graphics_processes_v2());
    let mut users: BTreeMap<u32, User> = BTreeMap::new();
    for (computes, listed) in [(true, compute), (false, graphics)] {
        for process in listed.unwrap_or_default() {
            let user = users.entry(process.pid).or_default();
            user.computes |= computes;
            // A process that both computes and draws is listed twice, with the same memory.
            if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory {
                user.memory_bytes = user.memory_bytes.max(Some(bytes));
            }
        }
    }
    users
}
