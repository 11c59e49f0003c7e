//! Exports at each interval, and once more when the agent stops.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::info;
use warpwatch_export::otlp::{Exporter, Settings};

use super::hub::Hub;

pub async fn run(hub: Arc<Hub>, settings: Settings, mut stop: oneshot::Receiver<()>) {
    info!("exporting to {} every {:?}", settings.endpoint, settings.interval);
    let interval = settings.interval;
    let mut exporter = Exporter::new(settings);
    // The first export does not wait an interval, so that a wrong endpoint shows at once.
    let mut due = Instant::now();
    loop {
        let next_turn = async {
            while !hub.is_ready() {
                sleep(Duration::from_millis(50)).await;
            }
            sleep_until(due).await;
        };
        let last = tokio::select! {
            biased;
            _ = &mut stop => true,
            () = next_turn => false,
        };
        let snapshot = hub.snapshot();
        let outcome = exporter.export(&snapshot).await;
        hub.exported(snapshot.taken, &outcome);
        if last {
            return;
        }
        due = (due + interval).max(Instant::now() + outcome.pause);
    }
}
