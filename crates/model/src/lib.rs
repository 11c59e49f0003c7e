//! Plain data and pure logic. Nothing here touches a file, a socket or a device.
#![forbid(unsafe_code)]

mod attributes;
mod catalog;
mod device;
mod event;
mod health;
mod histogram;
mod interval;
pub mod keys;
mod ledger;
mod metric;
mod observation;
mod sample;
mod selection;
pub mod settings;
mod snapshot;
mod time;
mod trace;
mod value;
mod workload;

pub use attributes::{AttributeValue, Attributes};
pub use catalog::Metric;
pub use device::{Device, Usage, User};
pub use event::{DeviceEvent, Event, Severity};
pub use health::{Health, Source, Status, explain};
pub use histogram::{Buckets, Histogram};
pub use interval::{Integral, Interval, Summary};
pub use ledger::{Batch, Ledger, LedgerLimits, OTHER_KERNELS};
pub use metric::{Definition, Group, Kind};
pub use observation::{CgroupStatistics, CpuQuota, Members, Observation};
pub use sample::{Admission, Loss, Process, ProcessSamples, Report, Sample};
pub use selection::{DeviceSelection, Selection};
pub use snapshot::{Resource, Series, Snapshot};
pub use time::Now;
pub use trace::{Category, Span, Trace};
pub use value::{Number, Value};
pub use workload::{Workload, WorkloadKey, is_pod_named};
