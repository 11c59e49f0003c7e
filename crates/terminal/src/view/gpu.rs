//! One GPU or slice over a window.

use warpwatch_model::Metric::*;
use warpwatch_model::{DeviceSelection, Source, keys};

use crate::window::Window;

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    pub uuid: String,
    /// Its index, and for a slice its place in the order of their UUIDs: `0` or `0.2`.
    pub label: String,
    pub model: String,
    pub busy: Option<f64>,
    pub memory_used: Option<f64>,
    pub memory_total: Option<f64>,
    // A slice has its board's.
    pub watts: Option<f64>,
    pub watts_limit: Option<f64>,
    pub celsius: Option<f64>,
    pub hertz: Option<f64>,
    /// Each reason with its share of the time, from the greatest. The power cap comes last.
    pub throttles: Vec<(String, f64)>,
    pub state: String,
    pub is_slice: bool,
}

impl Gpu {
    /// Usual under full load, so it must hide no other reason.
    pub const POWER_CAP: &str = "sw_power_cap";

    pub(super) fn all(window: &Window) -> Vec<Self> {
        let devices = window.snapshot.select().devices();
        let mut boards = Vec::from_iter(devices.iter().filter(|(_, it)| it.identity.get(keys::HW_PARENT).is_none()));
        boards.sort_by_key(|(_, board)| board.identity.integer(keys::GPU_INDEX));
        let mut all = Vec::new();
        for (uuid, board) in boards {
            let index = board.identity.integer(keys::GPU_INDEX).map_or("?".into(), |index| index.to_string());
            all.push(Self::of(uuid, index.clone(), board, board, window));
            let slices = devices.iter().filter(|(_, it)| it.identity.text(keys::HW_PARENT) == Some(uuid));
            all.extend(
                (0..).zip(slices).map(|(at, (uuid, it))| Self::of(uuid, format!("{index}.{at}"), it, board, window)),
            );
        }
        all
    }

    fn of(uuid: &str, label: String, device: &DeviceSelection, board: &DeviceSelection, window: &Window) -> Self {
        let is_nvidias = device.identity.text(keys::HW_VENDOR) == Some("NVIDIA");
        let seconds = window.seconds(if is_nvidias { Source::Nvml } else { Source::Drm });
        let held = board.readings.of(ThrottledTime).by(keys::THROTTLE_REASON);
        let shares =
            held.into_iter().filter_map(|(reason, it)| Some((reason.to_string(), (it.sum()? / seconds?).min(1.0))));
        let mut throttles = Vec::from_iter(shares.filter(|(_, share)| *share > 0.0));
        throttles.sort_by(|a, b| b.1.total_cmp(&a.1));
        throttles.sort_by_key(|(reason, _)| reason == Self::POWER_CAP);
        let model =
            [keys::MIG_PROFILE, keys::HW_MODEL, keys::HW_NAME].into_iter().find_map(|key| device.identity.text(key));
        Self {
            uuid: uuid.into(),
            label,
            model: model.unwrap_or_default().trim_start_matches("NVIDIA ").into(),
            busy: device.utilization(),
            memory_used: device.value(GpuMemoryUsage),
            memory_total: device.value(GpuMemoryLimit),
            watts: board.value(Power),
            watts_limit: board.value(PowerLimit),
            celsius: board.value_having(Temperature, keys::HW_SENSOR_LOCATION, "gpu"),
            hertz: board.value_having(ClockFrequency, keys::CLOCK_TYPE, "processor"),
            throttles,
            state: device.state().into(),
            is_slice: device.identity.get(keys::HW_PARENT).is_some(),
        }
    }
}
