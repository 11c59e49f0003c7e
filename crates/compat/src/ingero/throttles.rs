//! Ingero's four groups of throttle reasons, and how often each has begun.

use std::collections::BTreeMap;

use warpwatch_model::Metric::{self, *};
use warpwatch_model::{Attributes, DeviceSelection, Report, Series, keys};

/// The flag, the count of its rises, and the reasons.
const GROUPS: [(Metric, Metric, &[&str]); 4] = [
    (IngeroPowerThrottled, IngeroPowerThrottles, &["sw_power_cap", "hw_power_brake"]),
    (IngeroThermalThrottled, IngeroThermalThrottles, &["sw_thermal", "hw_thermal"]),
    (
        IngeroSwThrottled,
        IngeroSwThrottles,
        &["applications_clocks", "sw_power_cap", "sync_boost", "sw_thermal", "display_clocks"],
    ),
    (IngeroHwThrottled, IngeroHwThrottles, &["hw_slowdown", "hw_thermal", "hw_power_brake"]),
];

#[derive(Clone, Copy, Debug, Default)]
struct Edge {
    is_high: bool,
    rises: u64,
}

/// By device.
#[derive(Debug, Default)]
pub struct Throttles(BTreeMap<String, [Edge; GROUPS.len()]>);

impl Throttles {
    pub fn observe(&mut self, report: &Report) {
        let mut present = BTreeMap::<_, Vec<_>>::new();
        for sample in report.node.iter().filter(|sample| sample.metric == Throttled) {
            let reason = sample.attributes.text(keys::THROTTLE_REASON).filter(|_| sample.value.magnitude() > 0.0);
            present.entry(sample.attributes.text(keys::HW_ID).unwrap_or_default()).or_default().extend(reason);
        }
        for (device, reasons) in present {
            for (edge, (.., group)) in self.0.entry(device.into()).or_default().iter_mut().zip(GROUPS) {
                let is_high = reasons.iter().any(|reason| group.contains(reason));
                *edge = Edge { is_high, rises: edge.rises + u64::from(is_high && !edge.is_high) };
            }
        }
    }

    pub fn series(&self, uuid: &str, device: &DeviceSelection, labels: &Attributes) -> Vec<Series> {
        let (reasons, mut series) = (device.throttle_reasons(), Vec::new());
        for (edge, (flag, rises, group)) in self.0.get(uuid).into_iter().flatten().zip(GROUPS) {
            let is_high = device.value(Throttled).map(|_| reasons.iter().any(|reason| group.contains(reason)));
            series.extend(is_high.map(|is_high| Series::new(flag, labels.clone(), 0, is_high)));
            series.push(Series::new(rises, labels.clone(), 0, edge.rises));
        }
        series
    }
}
