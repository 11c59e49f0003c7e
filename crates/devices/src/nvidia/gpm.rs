//! GPU performance monitoring, from Hopper on: exact means between two snapshots of the hardware's counters.

use std::time::{Duration, Instant};

use nvml_wrapper::GpmSample;
use nvml_wrapper::enums::gpm::GpmMetricId as Id;
use nvml_wrapper::gpm::gpm_metrics_get;
use warpwatch_model::{Metric, keys};

use super::gpu::Asker;
use crate::reading::{DeviceReading, share};

/// The driver refreshes the counters ten times a second.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const MEBIBYTE: f64 = 1024.0 * 1024.0;
const WANTED: [Id; 10] = [
    Id::GraphicsUtil,
    Id::DramBwUtil,
    Id::SmUtil,
    Id::SmOccupancy,
    Id::AnyTensorUtil,
    Id::Fp16Util,
    Id::Fp32Util,
    Id::Fp64Util,
    Id::PcieTxPerSec,
    Id::PcieRxPerSec,
];

#[derive(Clone, Copy)]
pub struct Profile {
    pub utilization: Option<f64>,
    pub memory_bandwidth: Option<f64>,
    activity: Option<f64>,
    occupancy: Option<f64>,
    pipes: [(&'static str, Option<f64>); 4],
    /// Transmitted and received.
    pub pcie_bytes_per_second: [Option<f64>; 2],
}

impl Profile {
    pub fn add_to(&self, reading: &mut DeviceReading) {
        reading.add(Metric::GraphicsActivity, self.utilization);
        reading.add(Metric::MemoryBandwidth, self.memory_bandwidth);
        reading.add(Metric::SmActivity, self.activity);
        reading.add(Metric::SmOccupancy, self.occupancy);
        for (pipe, share) in self.pipes {
            reading.add_with(Metric::PipeActivity, [(keys::GPU_PIPE, pipe.into())], share);
        }
    }
}

#[derive(Default)]
pub struct Gpm<'nvml> {
    earlier: Option<(Instant, GpmSample<'nvml>)>,
    latest: Option<Profile>,
}

impl<'nvml> Gpm<'nvml> {
    /// Of one GPU instance, or of the whole GPU. The first round has nothing.
    pub fn read(&mut self, asker: &Asker<'_, 'nvml>, instance: Option<u32>) -> Option<Profile> {
        if self.earlier.as_ref().is_none_or(|(taken, _)| taken.elapsed() >= SHORTEST_INTERVAL) {
            self.latest = asker.in_turn(|| self.measure(asker, instance));
        }
        self.latest
    }

    fn measure(&mut self, asker: &Asker<'_, 'nvml>, instance: Option<u32>) -> Option<Profile> {
        let earlier = self.earlier.take();
        let now = instance.map_or_else(|| asker.device.gpm_sample(), |instance| asker.device.gpm_mig_sample(instance));
        let (_, now) = self.earlier.insert((Instant::now(), asker.get(now)?));
        let values = asker.get(gpm_metrics_get(&asker.driver.nvml, &earlier?.1, now, &WANTED))?;
        let values = Vec::from_iter(values.into_iter().map(|metric| metric.ok().map(|metric| metric.value)));
        let [graphics, memory, activity, occupancy, tensor, fp16, fp32, fp64, sent, received] =
            values.try_into().ok()?;
        // The counters are not read at one instant, so a full load can come out a little over.
        let part =
            |percent: Option<f64>| percent.and_then(|it| share(if (100.0..=105.0).contains(&it) { 100.0 } else { it }));
        let rate = |mebibytes: Option<f64>| mebibytes.filter(|it| it.is_finite() && *it >= 0.0).map(|it| it * MEBIBYTE);
        Some(Profile {
            utilization: part(graphics),
            memory_bandwidth: part(memory),
            activity: part(activity),
            occupancy: part(occupancy),
            pipes: [("tensor", part(tensor)), ("fp16", part(fp16)), ("fp32", part(fp32)), ("fp64", part(fp64))],
            pcie_bytes_per_second: [rate(sent), rate(received)],
        })
    }
}
