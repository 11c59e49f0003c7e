//! A window's series, gathered into the things that people ask about: GPUs, workloads, processes and calls.

mod calls;
mod gpu;
mod workload;

use warpwatch_model::{Observation, Source, Status, keys};

pub use self::calls::{Call, Calls, Family};
pub use self::gpu::Gpu;
#[cfg(test)]
pub use self::workload::Process;
pub use self::workload::{Pressure, Use, Workload, name_of};
use crate::window::Window;

#[derive(Clone, Debug, Default)]
pub struct View {
    pub node: String,
    pub seconds: f64,
    /// Each board, and then its slices.
    pub gpus: Vec<Gpu>,
    /// Those that run a GPU process, hold a device or made a call.
    pub workloads: Vec<Workload>,
    /// Each source that does not work, and why.
    pub down: Vec<(Source, String)>,
}

impl View {
    /// An observation with itself has the readings, and no rates.
    pub fn between(earlier: &Observation, later: &Observation) -> Self {
        let window = Window::between(earlier, later);
        let (node, others) = window.snapshot.resources.split_at(window.snapshot.resources.len().min(1));
        let mut workloads = Vec::from_iter(others.iter().filter_map(|it| Workload::of(it, &window, earlier, later)));
        workloads.sort_by(|a, b| a.name.cmp(&b.name));
        let down = later.sources.iter().filter_map(|(source, status)| match status {
            Some(Status::Down(reason)) => Some((*source, reason.clone())),
            _ => None,
        });
        Self {
            node: node.first().and_then(|node| node.attributes.text(keys::NODE_NAME)).unwrap_or_default().into(),
            seconds: later.snapshot.taken.since(earlier.snapshot.taken).as_secs_f64(),
            gpus: Gpu::all(&window),
            workloads,
            down: down.collect(),
        }
    }

    pub fn gpu(&self, uuid: &str) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.uuid == uuid)
    }

    pub fn gpus_of<'a>(&'a self, workload: &'a Workload) -> impl Iterator<Item = &'a Gpu> {
        self.gpus.iter().filter(|gpu| workload.devices.contains_key(&gpu.uuid))
    }

    pub fn workloads_on<'a>(&'a self, gpu: &'a Gpu) -> impl Iterator<Item = &'a Workload> {
        self.workloads.iter().filter(|workload| workload.devices.contains_key(&gpu.uuid))
    }
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}
