//! Traces on their way out, through a bounded queue to the OTLP receiver.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, oneshot};
use tracing::warn;
use warpwatch_export::otlp::{Destination, Outgoing, Signal, TraceExporter};
use warpwatch_model::{Loss, Metric};
use warpwatch_probe::Capture;

use super::delivery::Delivery;
use super::hub::Hub;
use crate::settings::MOST_SPANS_AT_ONCE;

const MOST_WARNINGS: usize = 32;
const NO_RECEIVER: &str = "a pod has the label warpwatch.io/trace, but traces have nowhere to go; \
                           set OTEL_EXPORTER_OTLP_ENDPOINT or OTEL_EXPORTER_OTLP_TRACES_ENDPOINT";

#[derive(Default)]
pub struct TraceQueue {
    waiting: Mutex<VecDeque<Outgoing>>,
    added: Notify,
}

/// Tells capture whom to trace, and queues what it has traced.
#[derive(Default)]
pub struct Dispatcher {
    warnings: HashSet<String>,
}

impl Dispatcher {
    /// To be called after each report.
    pub fn dispatch(&mut self, hub: &Hub, capture: &mut Capture) {
        let traced = hub.traced();
        let Some(queue) = &hub.traces else {
            return traced.first().into_iter().for_each(|_| self.warn_once(NO_RECEIVER));
        };
        capture.trace(traced);
        for trace in capture.take_traces() {
            trace.note.iter().for_each(|note| self.warn_once(note));
            hub.lose(Loss::SpanLimit, trace.dropped_calls as usize);
            if let Some(resource) = hub.resource_of(&trace.process).filter(|_| !trace.spans.is_empty()) {
                queue.lock().push_back(Outgoing::new(resource, trace));
                hub.lose(Loss::SpanQueue, queue.make_room());
                queue.added.notify_one();
            }
        }
    }

    fn warn_once(&mut self, warning: &str) {
        if self.warnings.len() < MOST_WARNINGS && self.warnings.insert(warning.into()) {
            warn!("{warning}");
        }
    }
}

impl TraceQueue {
    /// Drops the oldest, and returns how many spans they had. Roots do not count, so that one period's traces all fit.
    fn make_room(&self) -> usize {
        let (mut waiting, mut dropped) = (self.lock(), 0);
        while waiting.iter().map(|trace| trace.unsent() - 1).sum::<usize>() > MOST_SPANS_AT_ONCE as usize {
            dropped += waiting.pop_front().map_or(0, |oldest| oldest.unsent());
        }
        dropped
    }

    fn take_oldest(&self) -> Option<Outgoing> {
        self.lock().pop_front()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Outgoing>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sends each trace as soon as it has come, and what is left once more when the agent stops.
pub async fn push(hub: Arc<Hub>, destination: Destination, stop: oneshot::Receiver<()>) {
    let Some(queue) = &hub.traces else { return };
    let mut exporter = TraceExporter::new(destination);
    let mut delivery = Delivery::new(Signal::Traces, Metric::ExportedSpans, stop);
    while delivery.is_due(&queue.added).await {
        while let Some(mut trace) = queue.take_oldest() {
            delivery.book(&hub, exporter.export(&mut trace).await);
            if trace.unsent() > 0 {
                queue.lock().push_front(trace);
                hub.lose(Loss::SpanQueue, queue.make_room());
                break;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use warpwatch_model::{Attributes, Category, Span, Trace};

    use super::*;

    #[test]
    fn the_oldest_traces_make_room_and_their_spans_are_counted() {
        let (thread, parent, start_unix_nanos, end_unix_nanos, attributes) = Default::default();
        let category = Category::Cuda;
        let span = Span { name: "f".into(), category, thread, parent, start_unix_nanos, end_unix_nanos, attributes };
        let queue = TraceQueue::default();
        let add = |count| {
            let (process, spans) = (Arc::default(), vec![span.clone(); count]);
            let trace = Trace { process, start_unix_nanos, end_unix_nanos, spans, dropped_calls: 0, note: None };
            queue.lock().push_back(Outgoing::new(Attributes::new(), trace));
            queue.make_room()
        };
        assert_eq!([10, 20, 99_970, 11].map(add), [0, 0, 0, 32]);
    }
}
