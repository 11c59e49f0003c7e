//! Pushes snapshots, events and traces over OTLP.

mod destination;
mod encode;
mod endpoint;
mod logs;
mod retry;
mod sender;
mod settings;
mod stream;
mod tls;
mod traces;
mod transport;

use std::time::Duration;

use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use tokio::time::Instant;
use warpwatch_model::{Attributes, Metric, Sample, Snapshot, Status, keys};

pub use self::destination::Destination;
pub use self::endpoint::Signal;
pub use self::logs::LogExporter;
use self::sender::Sender;
pub use self::settings::Settings;
use self::stream::Stream;
use self::tls::TlsFiles;
pub use self::traces::{Outgoing, TraceExporter};

#[derive(Debug)]
pub struct Outcome {
    /// `Up` if every request succeeded, if only in part.
    pub status: Status,
    pub accepted: u64,
    pub rejected: u64,
    /// They will be part of the next export.
    pub failed: u64,
    /// The receiver wants no request for this long.
    pub pause: Duration,
}

impl Outcome {
    fn new() -> Self {
        Self { status: Status::Up, accepted: 0, rejected: 0, failed: 0, pause: Duration::ZERO }
    }

    pub fn samples(&self, metric: Metric) -> [Sample; 3] {
        [("accepted", self.accepted), ("rejected", self.rejected), ("failed", self.failed)]
            .map(|(outcome, count)| Sample::new(metric, Attributes::of(keys::OUTCOME, outcome), count))
    }
}

pub struct Exporter {
    settings: Settings,
    stream: Stream,
    sender: Sender,
}

impl Exporter {
    pub fn new(settings: Settings) -> Self {
        Self { stream: Stream::new(settings.temporality), sender: Sender::new(settings.destination.clone()), settings }
    }

    /// Sends a request with no points, which a receiver must accept.
    pub async fn knock(&mut self) -> Status {
        let (request, mut outcome) = (ExportMetricsServiceRequest::default(), Outcome::new());
        self.sender.send(&request, 0, None, |_: ExportMetricsServiceResponse| None, &mut outcome).await;
        outcome.status
    }

    pub async fn export(&mut self, snapshot: &Snapshot) -> Outcome {
        let (points, mut outcome) = (self.stream.points(snapshot), Outcome::new());
        let end_of_export = Instant::now() + self.settings.export_timeout;
        let mut unsent = points.as_slice();
        while !unsent.is_empty() {
            let (request, count) = encode::request(unsent, self.settings.exponential_histograms);
            let refusal = |response: ExportMetricsServiceResponse| {
                response.partial_success.map(|partial| (partial.rejected_data_points, partial.error_message))
            };
            if !self.sender.send(&request, count, Some(end_of_export), refusal, &mut outcome).await {
                break;
            }
            self.stream.confirm(&unsent[..count]);
            unsent = &unsent[count..];
        }
        outcome.failed = unsent.len() as u64;
        outcome
    }
}
