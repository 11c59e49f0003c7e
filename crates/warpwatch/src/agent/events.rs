//! Events on their way out: to the agent's own log, and through a bounded queue to the OTLP receiver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use tracing::{info, warn};
use warpwatch_export::otlp::{Destination, LogExporter};
use warpwatch_model::{Event, Metric, Report, Source, Status};
use warpwatch_terminal::text::without_control_characters;

use super::hub::Hub;

const MOST_WAITING: usize = 1024;
const MOST_LOGGED_AT_ONCE: usize = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct EventQueue {
    waiting: Mutex<VecDeque<Event>>,
    added: Notify,
}

impl EventQueue {
    /// Returns how many found no room. The older ones stay, since the first error of a storm tends to be its cause.
    pub fn add(&self, events: Vec<Event>) -> usize {
        let mut waiting = self.lock();
        let (offered, room) = (events.len(), MOST_WAITING - waiting.len());
        waiting.extend(events.into_iter().take(room));
        if offered > 0 {
            self.added.notify_one();
        }
        offered.saturating_sub(room)
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Event>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn log(events: &[Event]) {
    events.iter().take(MOST_LOGGED_AT_ONCE).for_each(|event| warn!("{}", without_control_characters(&event.message)));
    if events.len() > MOST_LOGGED_AT_ONCE {
        warn!("and {} more within a second", events.len() - MOST_LOGGED_AT_ONCE);
    }
}

/// Sends each event as soon as it has come, and what is left once more when the agent stops.
pub async fn push(hub: Arc<Hub>, destination: Destination, mut stop: oneshot::Receiver<()>) {
    let Some(queue) = &hub.events else { return };
    let (mut exporter, mut status, mut pause) = (LogExporter::new(destination), Status::Up, None);
    let mut stopping = false;
    while !stopping {
        tokio::select! {
            _ = &mut stop => stopping = true,
            () = queue.added.notified(), if pause.is_none() => {}
            () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
        }
        let events = Vec::from(queue.lock().clone());
        if events.is_empty() {
            continue;
        }
        let outcome = exporter.export(&hub.node(), &events).await;
        queue.lock().drain(..events.len() - outcome.failed as usize);
        hub.record(Report { node: outcome.samples(Metric::ExportedLogRecords).into(), ..Report::new(Source::Otlp) });
        let longer = pause.map_or(FIRST_PAUSE, |pause: Duration| LONGEST_PAUSE.min(pause * 2));
        pause = (outcome.failed > 0).then(|| longer.max(outcome.pause));
        // Not the `otlp` source's status: many receivers take metrics and no logs.
        match &outcome.status {
            same if *same == status => {}
            Status::Up => info!("log records are delivered again"),
            Status::Down(reason) => {
                warn!("log records are not delivered: {reason}; OTEL_LOGS_EXPORTER=none sends none")
            }
        }
        status = outcome.status;
    }
}
