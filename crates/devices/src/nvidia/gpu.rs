//! Reads one GPU, round after round. A call that fails costs only its own reading.

use std::cell::Cell;

use nvml_wrapper::Device;
use nvml_wrapper::error::NvmlError;
use warpwatch_model::{Attributes, Metric, keys};

use super::activity::Activity;
use super::gpm::Gpm;
use super::health::Health;
use super::links::Links;
use super::mig::Slices;
use super::processes::Processes;
use super::{Driver, VENDOR, raw, sensors};
use crate::meters::{Stopwatch, Total};
use crate::reading::{Condition, DeviceReading, GpuReading, State};

/// Makes one round's calls, and notes from their errors whether the GPU is still there.
pub struct Asker<'a, 'nvml> {
    pub driver: &'nvml Driver,
    pub device: &'a Device<'nvml>,
    /// Since the previous round.
    pub seconds: f64,
    index: u32,
    lost: Cell<Option<NvmlError>>,
    answered: Cell<bool>,
    internal_error: Cell<bool>,
}

impl Asker<'_, '_> {
    pub fn get<T>(&self, result: Result<T, NvmlError>) -> Option<T> {
        match result {
            Ok(value) => return Some(value),
            Err(error @ (NvmlError::GpuLost | NvmlError::ResetRequired)) => self.lost.set(Some(error)),
            Err(_) => {}
        }
        None
    }

    /// For the readings that every GPU has some of. If all give an internal error, it has failed.
    pub fn get_vital<T>(&self, result: Result<T, NvmlError>) -> Option<T> {
        self.answered.update(|answered| answered || result.is_ok());
        self.internal_error.update(|seen| seen || matches!(result, Err(NvmlError::Unknown)));
        self.get(result)
    }

    /// For the calls that must not overlap with another GPU's.
    pub fn in_turn<T>(&self, call: impl FnOnce() -> Option<T>) -> Option<T> {
        self.driver.turnstile.pass(self.index, call)?
    }

    /// Each by its id and its scope.
    pub fn fields(&self, wanted: &[(u32, u32)]) -> Vec<Option<u64>> {
        let values = self.in_turn(|| self.get(raw::fields(self.device, wanted)));
        values.unwrap_or_else(|| vec![None; wanted.len()])
    }

    pub fn plain_fields<const N: usize>(&self, ids: [u32; N]) -> [Option<u64>; N] {
        self.fields(&ids.map(|id| (id, 0))).try_into().unwrap_or([None; N])
    }

    fn failure(&self) -> Option<NvmlError> {
        self.lost.take().or((self.internal_error.get() && !self.answered.get()).then_some(NvmlError::Unknown))
    }
}

/// One of NVML's indexes. Which GPU has it can change.
pub struct Place<'nvml> {
    driver: &'nvml Driver,
    index: u32,
    gpu: Option<Gpu<'nvml>>,
}

struct Gpu<'nvml> {
    blank: DeviceReading,
    stopwatch: Stopwatch,
    /// For a GPU with no energy meter.
    summed_joules: Total,
    needs_licence: bool,
    activity: Activity,
    gpm: Option<Gpm<'nvml>>,
    health: Health,
    links: Links,
    processes: Processes,
    slices: Slices<'nvml>,
}

impl<'nvml> Place<'nvml> {
    pub fn new(driver: &'nvml Driver, index: u32) -> Self {
        Self { driver, index, gpu: None }
    }

    pub fn read(&mut self) -> Result<GpuReading, NvmlError> {
        let device = self.driver.nvml.device_by_index(self.index)?;
        let uuid = device.uuid()?;
        // What could not be read of a failed GPU is asked for again.
        let known = self.gpu.take().filter(|gpu| gpu.blank.names.uuid == uuid);
        let mut gpu = known.unwrap_or_else(|| Gpu::new(self.driver, &device, self.index, uuid));
        let (lost, answered, internal_error) = Default::default();
        let seconds = gpu.stopwatch.lap();
        let asker =
            Asker { driver: self.driver, device: &device, index: self.index, seconds, lost, answered, internal_error };
        let reading = gpu.read(&asker);
        if let Some(error) = asker.failure() {
            let condition = Condition::new(State::Failed, error);
            return Ok(GpuReading { condition, joules: None, whole: gpu.blank, slices: Vec::new() });
        }
        self.gpu = Some(gpu);
        Ok(reading)
    }
}

impl<'nvml> Gpu<'nvml> {
    fn new(driver: &Driver, device: &Device<'nvml>, index: u32, uuid: String) -> Self {
        let (name, pci_address) = (device.name().ok(), pci_address(device));
        let identity = Attributes::of(keys::HW_ID, uuid.as_str())
            .with(keys::HW_VENDOR, VENDOR)
            .with(keys::GPU_INDEX, index)
            .with_optional(keys::HW_NAME, name.as_deref())
            .with_optional(keys::HW_MODEL, name.as_deref())
            .with_optional(keys::HW_DRIVER_VERSION, driver.version.as_deref())
            .with_optional(keys::GPU_PCI_ADDRESS, pci_address.as_deref());
        let minor = device.minor_number().ok();
        let names =
            warpwatch_model::Device { uuid, model: name, index: Some(index), minor, pci_address, ..Default::default() };
        let blank = DeviceReading::new(names, identity);
        let _ = driver.introductions.send((index, blank.clone()));
        Self {
            blank,
            summed_joules: Total::default(),
            stopwatch: Stopwatch::default(),
            needs_licence: raw::is_licensed(device).is_ok_and(|answer| answer.is_some()),
            activity: Activity::default(),
            gpm: device.gpm_support().unwrap_or(false).then(Gpm::default),
            health: Health::default(),
            links: Links::default(),
            processes: Processes::default(),
            slices: Slices::default(),
        }
    }

    fn read(&mut self, asker: &Asker<'_, 'nvml>) -> GpuReading {
        let mut whole = self.blank.clone();
        let slices = self.slices.read(asker, &self.blank, self.gpm.is_some());
        let profile = self.gpm.as_mut().and_then(|gpm| gpm.read(asker, None));
        // Otherwise the slices have these, and a sum over the node counts nothing twice.
        if slices.is_empty() {
            sensors::memory(asker, asker.device, &mut whole);
            self.activity.read(asker, &mut whole);
            profile.iter().for_each(|profile| profile.add_to(&mut whole));
            whole.clients = self.processes.with_utilization(asker);
        }
        let watts = sensors::board(asker, &mut whole);
        let joules = match asker.device.total_energy_consumption() {
            Err(NvmlError::NotSupported) => self.summed_joules.advance(watts, asker.seconds),
            meter => asker.get(meter).filter(|it| *it != u64::MAX).map(|millijoules| millijoules as f64 / 1e3),
        };
        whole.add_typed(Metric::Energy, joules);
        self.links.read(asker, profile.map(|profile| profile.pcie_bytes_per_second), &mut whole);
        if self.needs_licence {
            whole.add(Metric::VgpuLicensed, asker.get(raw::is_licensed(asker.device)).flatten());
        }
        let condition = self.health.read(asker, &mut whole);
        GpuReading { condition, joules, whole, slices }
    }
}

/// NVML pads the domain to eight digits and writes capitals. The kernel does neither.
fn pci_address(device: &Device) -> Option<String> {
    let pci = device.pci_info().ok()?;
    Some(format!("{:04x}:{:02x}:{:02x}.{}", pci.domain, pci.bus, pci.device, pci.bus_id.rsplit('.').next()?))
}

/// Whether this, from a GPU that cannot be opened, says that it is broken.
pub fn is_fault(error: &NvmlError) -> bool {
    use NvmlError::{GpuLost, InsufficientPower, IrqIssue, ResetRequired, Unknown};
    matches!(error, GpuLost | InsufficientPower | IrqIssue | ResetRequired | Unknown)
}

pub fn is_internal_error(condition: &Condition) -> bool {
    condition.state == State::Failed && condition.cause == NvmlError::Unknown.to_string()
}
