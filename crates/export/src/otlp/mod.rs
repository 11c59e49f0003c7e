//! Pushes snapshots over OTLP.

mod encode;
mod endpoint;
mod retry;
mod settings;
mod stream;
mod tls;
mod transport;

use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;
use warpwatch_model::{Attributes, Metric, Sample, Snapshot, Status, keys};

pub use self::settings::Settings;
use self::stream::Stream;
use self::tls::TlsFiles;
use self::transport::{Failure, Retry, Transport};

/// A receiver that asks for a longer pause gets this one.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);
const LONGEST_MESSAGE: usize = 500;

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
    pub fn samples(&self) -> [Sample; 3] {
        [("accepted", self.accepted), ("rejected", self.rejected), ("failed", self.failed)]
            .map(|(outcome, count)| Sample::new(Metric::ExportedPoints, Attributes::of(keys::OUTCOME, outcome), count))
    }
}

pub struct Exporter {
    settings: Settings,
    stream: Stream,
    transport: Option<Transport>,
    last_warning: String,
}

impl Exporter {
    pub fn new(settings: Settings) -> Self {
        if !settings.endpoint.is_secure() && (settings.tls.authority.is_some() || settings.tls.client.is_some()) {
            warn!("the OTLP certificates are not used, because the endpoint is not https");
        }
        Self { stream: Stream::new(settings.temporality), settings, transport: None, last_warning: String::new() }
    }

    pub async fn export(&mut self, snapshot: &Snapshot) -> Outcome {
        let points = self.stream.points(snapshot);
        let mut outcome = Outcome { status: Status::Up, accepted: 0, rejected: 0, failed: 0, pause: Duration::ZERO };
        match self.transport.take().map_or_else(|| Transport::new(&self.settings), Ok) {
            Ok(transport) => {
                self.send_all(&transport, &points, &mut outcome).await;
                // After a failure, a new connection with freshly read certificates has the better chance.
                self.transport = (outcome.status == Status::Up).then_some(transport);
            }
            Err(reason) => outcome.status = self.down(&reason),
        }
        outcome.failed = points.len() as u64 - outcome.accepted - outcome.rejected;
        outcome
    }

    async fn send_all(&mut self, transport: &Transport, mut points: &[stream::Point], outcome: &mut Outcome) {
        let end_of_export = Instant::now() + self.settings.export_timeout;
        while !points.is_empty() {
            let (request, count) = encode::request(points, self.settings.exponential_histograms);
            let (sent, rest) = points.split_at(count);
            points = rest;
            let deadline = end_of_export.min(Instant::now() + self.settings.request_timeout);
            match retry::until(deadline, || transport.send(&self.settings, &request)).await {
                Ok(response) => {
                    // The specification forbids sending a partly accepted request again.
                    self.stream.confirm(sent);
                    let partial = response.partial_success.unwrap_or_default();
                    let rejected = partial.rejected_data_points.clamp(0, count as i64) as u64;
                    outcome.rejected += rejected;
                    outcome.accepted += count as u64 - rejected;
                    if rejected > 0 || !partial.error_message.is_empty() {
                        self.warn_once(rejected, &partial.error_message);
                    }
                }
                Err(Failure { reason, retry }) => {
                    outcome.status = self.down(&reason);
                    if let Retry::After(pause) = retry {
                        outcome.pause = pause.min(LONGEST_PAUSE);
                    }
                    // A refusal is about this request alone. Anything else would meet the next one too.
                    if retry != Retry::Never {
                        return;
                    }
                    self.stream.confirm(sent);
                    outcome.rejected += count as u64;
                }
            }
        }
    }

    fn warn_once(&mut self, rejected: u64, message: &str) {
        let message = self.printable(&format!("{message:?}"));
        if message != self.last_warning {
            warn!("{} rejected {rejected} points: {message}", self.settings.endpoint);
            self.last_warning = message;
        }
    }

    fn down(&self, reason: &str) -> Status {
        Status::Down(format!("cannot export to {}: {}", self.settings.endpoint, self.printable(reason)))
    }

    /// A receiver's words can be of any length, and can repeat the credentials that it was sent.
    fn printable(&self, text: &str) -> String {
        let values = self.settings.headers.values().filter_map(|value| value.to_str().ok());
        let secrets =
            values.filter_map(|value| value.split_whitespace().next_back()).filter(|secret| secret.len() >= 4);
        secrets
            .fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
            .chars()
            .take(LONGEST_MESSAGE)
            .collect()
    }
}
