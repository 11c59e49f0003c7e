//! Exports at each interval, and once more when the agent stops.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::info;
use warpwatch_export::otlp::{Exporter, Settings};
use warpwatch_model::Interval;

use super::hub::Hub;

/// How long an export that is under way when the agent stops may go on, before the last one takes its place.
const GRACE: Duration = Duration::from_secs(2);

pub async fn run(hub: Arc<Hub>, settings: Settings, mut stop: oneshot::Receiver<()>) {
    info!("exporting to {} every {:?}", settings.destination.endpoint, settings.interval);
    let period = settings.interval;
    let (mut exporter, mut interval) = (Exporter::new(settings), Interval::default());
    // The first export does not wait an interval, so that a wrong endpoint shows at once.
    let mut due = Instant::now();
    loop {
        let next_turn = async {
            while !hub.is_ready() {
                sleep(Duration::from_millis(50)).await;
            }
            sleep_until(due).await;
        };
        tokio::select! {
            _ = &mut stop => break,
            () = next_turn => {}
        }
        let mut exporting = pin!(export(&hub, &mut exporter, &mut interval));
        tokio::select! {
            pause = &mut exporting => due = (due + period).max(Instant::now() + pause),
            _ = &mut stop => {
                let _ = timeout(GRACE, exporting).await;
                break;
            }
        }
    }
    export(&hub, &mut exporter, &mut interval).await;
}

/// Returns the pause that the receiver asked for.
async fn export(hub: &Hub, exporter: &mut Exporter, interval: &mut Interval) -> Duration {
    let mut snapshot = hub.snapshot();
    interval.close(&mut snapshot);
    hub.compat().add_pushed(&mut snapshot);
    let outcome = exporter.export(&snapshot).await;
    hub.exported(snapshot.taken, &outcome);
    outcome.pause
}
