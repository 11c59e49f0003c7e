//! When a queue of log records or of spans is sent, and what is said of the outcome.

use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use tracing::{info, warn};
use warpwatch_export::otlp::{Outcome, Signal};
use warpwatch_model::{Metric, Report, Source, Status};

use super::hub::Hub;

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Delivery {
    signal: Signal,
    metric: Metric,
    /// `None` once it has been heard.
    stop: Option<oneshot::Receiver<()>>,
    /// Not the `otlp` source's status: many receivers take only metrics.
    status: Status,
    pause: Option<Duration>,
}

impl Delivery {
    pub fn new(signal: Signal, metric: Metric, stop: oneshot::Receiver<()>) -> Self {
        Self { signal, metric, stop: Some(stop), status: Status::Up, pause: None }
    }

    /// Waits for something new, or after a failure for a pause. It is due once more when the agent stops.
    pub async fn is_due(&mut self, added: &Notify) -> bool {
        let Some(stop) = &mut self.stop else { return false };
        tokio::select! {
            _ = stop => self.stop = None,
            () = added.notified(), if self.pause.is_none() => {}
            () = sleep(self.pause.unwrap_or_default()), if self.pause.is_some() => {}
        }
        true
    }

    pub fn book(&mut self, hub: &Hub, outcome: Outcome) {
        hub.record(Report { node: outcome.samples(self.metric).into(), ..Report::new(Source::Otlp) });
        let longer = self.pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause * 2));
        self.pause = (outcome.failed > 0).then(|| longer.max(outcome.pause));
        let (items, signal) = (self.signal.items(), self.signal.name().to_uppercase());
        match &outcome.status {
            same if *same == self.status => {}
            Status::Up => info!("{items} are delivered again"),
            Status::Down(reason) => {
                warn!("{items} are not delivered: {reason}; OTEL_{signal}_EXPORTER=none sends none")
            }
        }
        self.status = outcome.status;
    }
}
