//! What the catalog says about one metric.

use crate::Buckets;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Samples are increments, which the ledger sums.
    Counter,
    /// Samples are increments, which the ledger merges.
    Histogram(Buckets),
    /// Samples are a running total that something else keeps, such as a GPU's energy meter.
    Meter,
    /// Samples are the present amount of something that adds up across series.
    UpDown,
    /// Samples are the present value.
    Gauge,
}

impl Kind {
    pub fn accumulates(self) -> bool {
        matches!(self, Self::Counter | Self::Histogram(_))
    }
}

/// The section of the metric reference that lists a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Calls,
    Devices,
    Use,
    Host,
    Agent,
    Dcgm,
    Ingero,
    Openlit,
}

#[derive(Debug)]
pub struct Definition {
    pub group: Group,
    pub name: &'static str,
    pub kind: Kind,
    pub unit: &'static str,
    /// Besides those of the resource and, for a device's metrics, of the device.
    pub attributes: &'static [&'static str],
    pub description: &'static str,
}

impl Definition {
    /// The name that Prometheus gives this metric when it receives it over OTLP.
    pub fn prometheus_name(&self) -> String {
        // These exist only in Prometheus, under just these names.
        if matches!(self.group, Group::Dcgm | Group::Ingero) {
            return self.name.into();
        }
        let mut name = self.name.replace('.', "_");
        let suffix = match self.unit {
            "By" => Some("bytes"),
            "s" => Some("seconds"),
            "W" => Some("watts"),
            "J" => Some("joules"),
            "Cel" => Some("celsius"),
            "Hz" => Some("hertz"),
            "rpm" => Some("rpm"),
            "1" if self.kind == Kind::Gauge => Some("ratio"),
            _ => None,
        };
        if let Some(suffix) = suffix.filter(|suffix| name.split('_').all(|word| word != *suffix)) {
            name = format!("{name}_{suffix}");
        }
        if matches!(self.kind, Kind::Counter | Kind::Meter) {
            name.push_str("_total");
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use crate::{Group, Metric};

    #[test]
    fn prometheus_names_follow_the_opentelemetry_translation() {
        for (metric, expected) in [
            (Metric::KernelLaunches, "gpu_cuda_kernel_launch_calls_total"),
            (Metric::Copies, "gpu_cuda_memory_copies_bytes"),
            (Metric::GridSize, "gpu_cuda_kernel_grid_size"),
            (Metric::AllocatedBytes, "gpu_cuda_memory_allocations_bytes_total"),
            (Metric::FreedBytes, "gpu_cuda_memory_free_bytes_total"),
            (Metric::Calls, "gpu_cuda_calls_total"),
            (Metric::CallDuration, "gpu_cuda_call_duration_seconds"),
            (Metric::GpuUtilization, "hw_gpu_utilization_ratio"),
            (Metric::Power, "hw_power_watts"),
            (Metric::Energy, "hw_energy_joules_total"),
            (Metric::Temperature, "hw_temperature_celsius"),
            (Metric::ClockFrequency, "gpu_clock_frequency_hertz"),
            (Metric::FanSpeed, "hw_fan_speed_rpm"),
            (Metric::FanSpeedRatio, "hw_fan_speed_ratio"),
            (Metric::Throttled, "gpu_clock_throttled"),
            (Metric::IdleTime, "gpu_workload_idle_time_seconds_total"),
            (Metric::SourceUp, "warpwatch_source_up"),
            (Metric::DcgmEnergy, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"),
        ] {
            assert_eq!(metric.definition().prometheus_name(), expected);
        }
    }

    #[test]
    fn no_two_metrics_share_a_name() {
        let names: HashSet<_> = Metric::ALL.iter().map(|metric| metric.definition().prometheus_name()).collect();
        assert_eq!(names.len(), Metric::ALL.len());
    }

    #[test]
    fn every_unit_that_is_scraped_has_a_known_translation() {
        for definition in Metric::ALL.iter().map(|it| it.definition()).filter(|it| it.group != Group::Openlit) {
            let known = ["", "1", "By", "s", "W", "J", "Cel", "Hz", "rpm"].contains(&definition.unit);
            assert!(known || definition.unit.starts_with('{'), "{}", definition.name);
        }
    }
}
