//! Snapshots and settings for this crate's tests.

use std::ffi::OsString;

use warpwatch_model::settings::Reader;
use warpwatch_model::{Attributes, Metric, Now, Resource, Series, Snapshot, Value, WorkloadKey, keys};

use crate::otlp::Settings;

pub const SECOND: u64 = 1_000_000_000;

pub fn series(metric: Metric, value: impl Into<Value>) -> Series {
    Series::new(metric, Attributes::new(), SECOND, value)
}

pub fn pod(name: &str, series: Vec<Series>) -> Resource {
    let labels = Attributes::of(keys::POD_NAME, name);
    Resource {
        workload: Some(WorkloadKey::PodContainer { pod_uid: name.into(), container: "main".into() }),
        attributes: labels.clone().with(keys::HOST_NAME, "n1"),
        labels,
        awaiting_delivery: false,
        series,
    }
}

pub fn snapshot(seconds: u64, resources: Vec<Resource>) -> Snapshot {
    Snapshot { taken: Now::at_seconds(seconds), resources }
}

/// Names are taken to follow `OTEL_EXPORTER_OTLP_` unless they start with `OTEL_`.
pub fn settings(variables: &[(&str, &str)]) -> Result<Option<Settings>, String> {
    let environment = |wanted: &str| {
        let found =
            variables.iter().find(|(name, _)| *name == wanted || format!("OTEL_EXPORTER_OTLP_{name}") == wanted);
        found.map(|(_, value)| OsString::from(value))
    };
    let mut reader = Reader::new(&environment);
    let settings = Settings::read(&mut reader);
    reader.finish().map(|()| settings).map_err(|problems| problems.to_string())
}
