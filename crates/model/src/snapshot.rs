//! Everything that is known at one moment. Every sink reads this and nothing else.

use serde::{Deserialize, Serialize};

use crate::{Attributes, Integral, Metric, Now, Selection, Value, WorkloadKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub taken: Now,
    /// The node first, then the workloads.
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// `None` for the node.
    pub workload: Option<WorkloadKey>,
    pub attributes: Attributes,
    /// To be repeated on every data point.
    pub labels: Attributes,
    /// The workload's time is up, and it is kept only until a push has delivered its last values.
    pub awaiting_delivery: bool,
    /// In the catalog's order.
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub metric: Metric,
    pub attributes: Attributes,
    pub start_unix_nanos: u64,
    /// The total since the start, or the present value.
    pub value: Value,
    /// Of its readings since the start, for a metric that has a [`Summary`](crate::Summary).
    pub integral: Integral,
}

impl Snapshot {
    /// Every resource's series.
    pub fn select(&self) -> Selection<'_> {
        self.resources.iter().flat_map(|resource| &resource.series).collect()
    }
}

impl Resource {
    pub fn select(&self) -> Selection<'_> {
        self.series.iter().collect()
    }

    pub fn add(&mut self, series: Vec<Series>) {
        self.series.extend(series);
        self.series.sort_by_key(|series| series.metric);
    }
}

impl Series {
    pub fn new(metric: Metric, attributes: Attributes, start_unix_nanos: u64, value: impl Into<Value>) -> Self {
        Self { metric, attributes, start_unix_nanos, value: value.into(), integral: Integral::default() }
    }
}
