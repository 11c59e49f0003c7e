//! The scenario that the simulated NVML answers from. simulator/libnvidia-ml.c and simulator/nvml/ have its keys.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};

use crate::build::Workshop;
use crate::eventually;

const GPM: &str = "GRAPHICS_UTIL 50, DRAM_BW_UTIL 20, SM_UTIL 45, SM_OCCUPANCY 25, ANY_TENSOR_UTIL 37.5, FP16_UTIL 1, \
                   FP32_UTIL 2, FP64_UTIL 4";

pub struct SimulatedGpu {
    pub library: PathBuf,
    directory: PathBuf,
    scenario: BTreeMap<String, String>,
}

impl SimulatedGpu {
    pub fn new(workshop: &Workshop, count: u32) -> Self {
        Self::with_options(workshop, count, &[])
    }

    /// `options` are the compiler's.
    pub fn with_options(workshop: &Workshop, count: u32, options: &[&str]) -> Self {
        let options = Vec::from_iter(options.iter().map(|option| option as &dyn AsRef<std::ffi::OsStr>));
        let library = workshop.library("simulator/libnvidia-ml.c", "libnvidia-ml.so.1", &options);
        let directory = workshop.path("gpu");
        fs::create_dir_all(directory.join("processes")).expect("a writable directory");
        let mut gpu = Self { library, directory, scenario: BTreeMap::new() };
        gpu.set_all("", &format!("init 0, driver_version 595.45.04, count {count}"));
        for index in 0..count {
            // Minors need not follow indexes.
            let (uuid, minor, bus) = (Self::uuid(index), count - 1 - index, 0x3b + index);
            let (total, reserved) = (81_920u64 << 20, 900 << 20);
            gpu.set_all(
                &format!("{index}."),
                &format!(
                    "uuid {uuid}, name Simulated GPU, minor {minor}, pci_bus_id 00000000:{bus:02X}:00.0, \
                     total_bytes {total}, reserved_bytes {reserved}, gpu_percent 85, memory_percent 40, \
                     encoder_percent 3, decoder_percent 0, power_mw 312500, energy_mj 9000250, temperature_c 61, \
                     events nvmlEventTypeXidCriticalError"
                ),
            );
        }
        gpu
    }

    pub fn uuid(index: u32) -> String {
        format!("GPU-5eed0000-0000-4000-8000-{index:012x}")
    }

    pub fn slice_uuid(index: u32, instance: u32) -> String {
        format!("MIG-5eed0000-0000-4000-8000-{index:06x}{instance:06x}")
    }

    /// Takes effect within milliseconds.
    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.scenario.insert(key.into(), value.to_string());
        self.save()
    }

    /// Sets `KEY VALUE, KEY VALUE` at one stroke, with `prefix` before each key.
    pub fn set_all(&mut self, prefix: &str, entries: &str) -> &mut Self {
        self.stage(prefix, entries);
        self.save()
    }

    /// Gives a GPU every reading of a Hopper board with two fans, and this many NVLinks.
    pub fn equip(&mut self, index: u32, nvlinks: u32) -> &mut Self {
        let prefix = format!("{index}.");
        for link in 0..nvlinks {
            let fields = [("THROUGHPUT_DATA_TX", 1000), ("THROUGHPUT_DATA_RX", 2000), ("ERROR_DL_REPLAY", 10)];
            for (field, value) in fields.into_iter().chain([("ERROR_DL_RECOVERY", 20), ("ERROR_DL_CRC", 30)]) {
                self.stage(&prefix, &format!("nvlink.{link} 1, NVML_FI_DEV_NVLINK_{field}.{link} {}", value + link));
            }
        }
        self.stage(&format!("{prefix}NVML_GPM_METRIC_"), &format!("{GPM}, PCIE_TX_PER_SEC 100, PCIE_RX_PER_SEC 400"));
        self.stage(
            &format!("{prefix}NVML_FI_DEV_"),
            "MEMORY_TEMP 70, REMAPPED_COR 2, REMAPPED_UNC 1, REMAPPED_PENDING 0, REMAPPED_FAILURE 0, \
             ECC_SBE_AGG_TOTAL 40, ECC_DBE_AGG_TOTAL 3, GET_GPU_RECOVERY_ACTION 0, PERF_POLICY_POWER 5000000000",
        );
        self.set_all(
            &prefix,
            "gpm 1, power_limit_mw 700000, shutdown_c 92, slowdown_c 89, memory_slowdown_c 95, sm_mhz 1980, \
             memory_mhz 2619, fans 2, fan_percent.0 30, fan_percent.1 110, fan_rpm.0 1200, fan_rpm.1 4400, \
             throttle nvmlClocksEventReasonGpuIdle, pcie_replays 4, ecc_corrected 12, ecc_uncorrected 0",
        )
    }

    /// Turns MIG on, with these slices in place of any earlier ones: each a GPU instance and its profile.
    pub fn partition(&mut self, index: u32, slices: &[(u32, &str)]) -> &mut Self {
        self.scenario.retain(|key, _| !key.starts_with(&format!("{index}.mig")));
        for (place, &(instance, profile)) in slices.iter().enumerate() {
            let (prefix, uuid) = (format!("{index}.mig{place}."), Self::slice_uuid(index, instance));
            let gibibytes = profile.rsplit('.').next().and_then(|it| it.strip_suffix("gb")?.parse::<u64>().ok());
            let total = gibibytes.expect("a profile such as 1g.10gb") << 30;
            let names = format!("uuid {uuid}, instance {instance}, name Simulated GPU MIG {profile}");
            self.stage(&prefix, &format!("{names}, total_bytes {total}, reserved_bytes 0"));
            self.stage(&format!("{prefix}NVML_GPM_METRIC_"), GPM);
        }
        self.set_all(
            &format!("{index}."),
            "mig 1, gpu_percent error 3, encoder_percent error 3, decoder_percent error 3",
        )
    }

    /// Waits until someone listens for the GPU's Xids.
    pub fn raise_xids(&self, index: u32, instance: Option<u32>, codes: &[u32]) {
        let path = self.directory.join(format!("xids.{index}"));
        let open = || rustix::fs::open(&path, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()).ok();
        let _listened = eventually("a listener for Xids", open);
        let records = codes.iter().flat_map(|&code| [code, instance.unwrap_or(u32::MAX)]).flat_map(u32::to_ne_bytes);
        fs::write(path, Vec::from_iter(records)).expect("our own FIFO");
    }

    /// What the library has noted since the key `journal` was set.
    pub fn journal(&self) -> Vec<String> {
        fs::read_to_string(self.directory.join("journal")).unwrap_or_default().lines().map(String::from).collect()
    }

    /// For the agent, and for the workloads that NVML is to list.
    pub fn variable(&self) -> (&'static str, PathBuf) {
        ("SIMULATED_GPU", self.directory.clone())
    }

    fn stage(&mut self, prefix: &str, entries: &str) {
        for (key, value) in entries.split(", ").map(|entry| entry.split_once(' ').expect("a key and a value")) {
            self.scenario.insert(format!("{prefix}{key}"), value.into());
        }
    }

    fn save(&mut self) -> &mut Self {
        let text: String = self.scenario.iter().map(|(key, value)| format!("{key} {value}\n")).collect();
        let (draft, scenario) = (self.directory.join("draft"), self.directory.join("scenario"));
        fs::write(&draft, text).expect("a writable directory");
        // The library tells versions apart by this time, and the file system's own clock is too coarse.
        let stamped = fs::File::open(&draft).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        stamped.and_then(|()| fs::rename(draft, scenario)).expect("a writable directory");
        self
    }
}
