//! The sources that block, each on a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tokio::sync::oneshot;
use warpwatch_devices::NvidiaGpus;
use warpwatch_model::{Report, Source, Status};
use warpwatch_probe::Capture;

use super::hub::Hub;

const PERIOD: Duration = Duration::from_secs(1);
/// How often within a period capture takes note of new processes.
const GLANCES: u32 = 4;

pub struct SourceThread {
    stop: mpsc::Sender<()>,
    ended: oneshot::Receiver<()>,
}

/// A source's view of the request to stop.
struct Stop(mpsc::Receiver<()>);

impl Stop {
    fn requested_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }
}

impl SourceThread {
    pub fn cuda(hub: Arc<Hub>, options: warpwatch_probe::Options) -> io::Result<Self> {
        Self::spawn("cuda", move |stop| {
            let judge = hub.clone();
            let mut capture = match Capture::start(options, Arc::new(move |process| judge.admission(process))) {
                Ok(capture) => capture,
                Err(error) => return hub.set_status(Source::Cuda, &Status::Down(error.to_string())),
            };
            let mut stopping = false;
            loop {
                match capture.report(hub.hints()) {
                    Ok((report, status)) => hub.report(report, &status),
                    Err(error) => hub.report(Report::new(Source::Cuda), &Status::Down(error.to_string())),
                }
                if stopping {
                    return;
                }
                stopping = (0..GLANCES).any(|_| {
                    // The report that follows meets the same error, and tells of it.
                    let _ = capture.note_new_processes();
                    stop.requested_within(PERIOD / GLANCES)
                });
            }
        })
    }

    pub fn nvml(hub: Arc<Hub>, options: warpwatch_devices::Options) -> io::Result<Self> {
        Self::spawn("nvml", move |stop| {
            let mut gpus = NvidiaGpus::new(options);
            // The agent may be starting in the middle of a driver upgrade, and the first readings need their holders.
            let needed = [Source::Node, Source::Pods, Source::PodResources];
            for _ in 0..3 * GLANCES {
                if needed.iter().any(|&source| hub.is_untried(source)) && stop.requested_within(PERIOD / GLANCES) {
                    return;
                }
            }
            loop {
                let reading = if hub.hints().driver_paused { gpus.step_aside() } else { gpus.read() };
                hub.set_gpu_pids(reading.compute_pids);
                hub.report(reading.report, &reading.status);
                if stop.requested_within(PERIOD) {
                    return;
                }
            }
        })
    }

    /// Asks for a last report at once. The result completes when that has been made.
    pub fn finish(self) -> impl Future {
        drop(self.stop);
        self.ended
    }

    fn spawn(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let ((stop, stopped), (end, ended)) = (mpsc::channel(), oneshot::channel());
        thread::Builder::new().name(name.into()).spawn(move || {
            work(Stop(stopped));
            let _ = end.send(());
        })?;
        Ok(Self { stop, ended })
    }
}
