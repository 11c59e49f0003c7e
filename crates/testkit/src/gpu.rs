//! The scenario that the simulated NVML answers from. simulator/libnvidia-ml.c lists its keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use crate::build::Workshop;

pub struct SimulatedGpu {
    pub library: PathBuf,
    directory: PathBuf,
    scenario: BTreeMap<String, String>,
}

impl SimulatedGpu {
    pub fn new(workshop: &Workshop, count: u32) -> Self {
        let library = workshop.library("simulator/libnvidia-ml.c", "libnvidia-ml.so.1", &[]);
        let directory = workshop.path("gpu");
        fs::create_dir_all(directory.join("processes")).expect("a writable directory");
        let mut gpu = Self { library, directory, scenario: BTreeMap::new() };
        gpu.set("init", 0).set("driver_version", "595.45.04").set("count", count);
        for index in 0..count {
            let key = |name| format!("{index}.{name}");
            gpu.set(&key("uuid"), Self::uuid(index)).set(&key("name"), "Simulated GPU");
            // Minors need not follow indexes.
            gpu.set(&key("minor"), count - 1 - index);
            gpu.set(&key("pci_bus_id"), format!("00000000:{:02X}:00.0", 0x3b + index));
            for (name, value) in [
                ("total_bytes", 81_920u64 << 20),
                ("reserved_bytes", 900 << 20),
                ("gpu_percent", 85),
                ("memory_percent", 40),
                ("encoder_percent", 3),
                ("decoder_percent", 0),
                ("power_mw", 312_500),
                ("energy_mj", 9_000_250),
                ("temperature_c", 61),
            ] {
                gpu.set(&key(name), value);
            }
        }
        gpu
    }

    pub fn uuid(index: u32) -> String {
        format!("GPU-5eed0000-0000-4000-8000-{index:012x}")
    }

    /// Takes effect at the next NVML call.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.scenario.insert(key.into(), value.to_string());
        let text: String = self.scenario.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        let (draft, scenario) = (self.directory.join("draft"), self.directory.join("scenario"));
        fs::write(&draft, text).and_then(|()| fs::rename(draft, scenario)).expect("a writable directory");
        self
    }

    /// For the agent, and for the workloads that NVML is to list.
    pub fn variable(&self) -> (&'static str, PathBuf) {
        ("SIMULATED_GPU", self.directory.clone())
    }
}
