//! Picks series out of a snapshot, and adds them up.

use std::collections::BTreeMap;

use crate::{AttributeValue, Attributes, Group, Histogram, Metric, Series, Value, keys};

const DEVICE_IDENTITY: [&str; 9] = [
    keys::HW_ID,
    keys::HW_NAME,
    keys::HW_MODEL,
    keys::HW_VENDOR,
    keys::HW_DRIVER_VERSION,
    keys::HW_PARENT,
    keys::GPU_INDEX,
    keys::GPU_PCI_ADDRESS,
    keys::MIG_PROFILE,
];

#[derive(Clone, Debug, Default)]
pub struct Selection<'a>(Vec<&'a Series>);

/// One GPU or slice, whichever resources its readings are under.
#[derive(Clone, Debug)]
pub struct DeviceSelection<'a> {
    pub identity: Attributes,
    pub readings: Selection<'a>,
}

impl<'a> FromIterator<&'a Series> for Selection<'a> {
    fn from_iter<T: IntoIterator<Item = &'a Series>>(series: T) -> Self {
        Self(series.into_iter().collect())
    }
}

impl<'a> Selection<'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'a Series> {
        self.0.iter().copied()
    }

    pub fn first(&self) -> Option<&'a Series> {
        self.0.first().copied()
    }

    #[must_use]
    pub fn filter(&self, keep: impl Fn(&Series) -> bool) -> Self {
        self.iter().filter(|series| keep(series)).collect()
    }

    #[must_use]
    pub fn of(&self, metric: Metric) -> Self {
        self.filter(|series| series.metric == metric)
    }

    #[must_use]
    pub fn having(&self, key: &str, text: &str) -> Self {
        self.filter(|series| series.attributes.text(key) == Some(text))
    }

    /// Series without the attribute are left out.
    pub fn by(&self, key: &str) -> BTreeMap<&'a AttributeValue, Self> {
        let mut groups = BTreeMap::<_, Self>::new();
        for series in self.iter() {
            if let Some(value) = series.attributes.get(key) {
                groups.entry(value).or_default().0.push(series);
            }
        }
        groups
    }

    /// Of the numbers, or of the histograms' counts. `None` with no series.
    pub fn sum(&self) -> Option<f64> {
        self.iter().map(|series| series.value.magnitude()).reduce(|sum, value| sum + value)
    }

    pub fn max(&self) -> Option<f64> {
        self.iter().map(|series| series.value.magnitude()).reduce(f64::max)
    }

    pub fn histogram(&self) -> Histogram {
        let mut all = Histogram::default();
        for series in self.iter() {
            if let Value::Histogram(own) = &series.value {
                all.merge(own);
            }
        }
        all
    }

    /// Those that a source still lists, by UUID.
    pub fn devices(&self) -> BTreeMap<String, DeviceSelection<'a>> {
        let readings = self.filter(|series| series.metric.definition().group == Group::Devices);
        let identify = |(uuid, readings): (&AttributeValue, Self)| {
            let status = readings.of(Metric::HardwareStatus).first()?;
            let identity = status.attributes.filtered(|key| DEVICE_IDENTITY.contains(&key));
            Some((uuid.to_string(), DeviceSelection { identity, readings }))
        };
        readings.by(keys::HW_ID).into_iter().filter_map(identify).collect()
    }
}

impl DeviceSelection<'_> {
    pub fn value(&self, metric: Metric) -> Option<f64> {
        self.readings.of(metric).sum()
    }

    pub fn value_having(&self, metric: Metric, key: &str, text: &str) -> Option<f64> {
        self.readings.of(metric).having(key, text).sum()
    }

    pub fn utilization(&self) -> Option<f64> {
        self.value_having(Metric::GpuUtilization, keys::HW_GPU_TASK, "general")
    }

    pub fn free_memory(&self) -> Option<f64> {
        let taken = self.value(Metric::GpuMemoryUsage)? + self.value(Metric::GpuMemoryReserved).unwrap_or(0.0);
        Some((self.value(Metric::GpuMemoryLimit)? - taken).max(0.0))
    }

    /// A value of `hw.state`.
    pub fn state(&self) -> &str {
        self.raised(Metric::HardwareStatus, keys::HW_STATE).first().unwrap_or(&"ok")
    }

    pub fn throttle_reasons(&self) -> Vec<&str> {
        self.raised(Metric::Throttled, keys::THROTTLE_REASON)
    }

    fn raised(&self, metric: Metric, key: &str) -> Vec<&str> {
        let raised = self.readings.iter().filter(|series| series.metric == metric && series.value.magnitude() > 0.0);
        raised.filter_map(|series| series.attributes.text(key)).collect()
    }
}
