//! Events on their way out: to the agent's own log, and through a bounded queue to the OTLP receiver.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};
use tracing::warn;
use warpwatch_export::otlp::{Destination, LogExporter, Signal};
use warpwatch_model::{Event, Metric};
use warpwatch_terminal::text::without_control_characters;

use super::delivery::Delivery;
use super::hub::Hub;

const MOST_WAITING: usize = 1024;
const MOST_LOGGED_AT_ONCE: usize = 8;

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
pub async fn push(hub: Arc<Hub>, destination: Destination, stop: oneshot::Receiver<()>) {
    let Some(queue) = &hub.events else { return };
    let mut exporter = LogExporter::new(destination);
    let mut delivery = Delivery::new(Signal::Logs, Metric::ExportedLogRecords, stop);
    while delivery.is_due(&queue.added).await {
        let events = Vec::from(queue.lock().clone());
        if events.is_empty() {
            continue;
        }
        let outcome = exporter.export(&hub.node(), &events).await;
        queue.lock().drain(..events.len() - outcome.failed as usize);
        delivery.book(&hub, outcome);
    }
}
