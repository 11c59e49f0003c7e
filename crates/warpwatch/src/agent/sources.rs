//! The sources that block, each on a thread of its own.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use warpwatch_devices::{DrmGpus, NvidiaGpus};
use warpwatch_host::Host;
use warpwatch_model::{Report, Source, Status};
use warpwatch_probe::{Capture, Hints};

use super::hub::Hub;
use super::traces::Dispatcher;

const PERIOD: Duration = Duration::from_secs(1);
/// How often within a period capture takes note of new processes.
const GLANCES: u32 = 4;

pub struct SourceThread {
    stop: mpsc::Sender<()>,
    ended: watch::Receiver<bool>,
}

/// A source's view of the request to stop.
struct Stop(mpsc::Receiver<()>);

impl Stop {
    fn requested_within(&self, time: Duration) -> bool {
        self.0.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }

    /// Once in each period and once more on request to stop, for as long as `round` returns true.
    fn repeat(&self, mut round: impl FnMut() -> bool) {
        let (mut start, mut stopping) = (Instant::now(), false);
        while round() && !stopping {
            stopping = self.requested_within(PERIOD.saturating_sub(start.elapsed()).max(PERIOD / GLANCES));
            start = Instant::now();
        }
    }

    /// The agent may be starting in the middle of a driver upgrade, and the first readings need their holders.
    fn repeat_once_cluster_is_known(&self, hub: &Hub, round: impl FnMut() -> bool) {
        let is_unknown = || [Source::Node, Source::Pods, Source::PodResources].into_iter().any(|it| hub.is_untried(it));
        if !(0..3 * GLANCES).any(|_| is_unknown() && self.requested_within(PERIOD / GLANCES)) {
            self.repeat(round);
        }
    }
}

impl SourceThread {
    /// `farewell` is dropped once no probe is left.
    pub fn cuda(hub: Arc<Hub>, options: warpwatch_probe::Options, farewell: impl Send + 'static) -> io::Result<Self> {
        Self::spawn("cuda", move |stop| {
            let judge = hub.clone();
            let mut capture = match Capture::start(options, Arc::new(move |process| judge.admission(process))) {
                Ok(capture) => capture,
                Err(error) => return hub.set_status(Source::Cuda, &Status::Down(error.to_string())),
            };
            let (mut stopping, mut dispatcher) = (false, Dispatcher::default());
            loop {
                match capture.report(Hints { stopping, ..hub.hints() }) {
                    Ok((report, status)) => hub.report(report, &status),
                    Err(error) => hub.report(Report::new(Source::Cuda), &Status::Down(error.to_string())),
                }
                dispatcher.dispatch(&hub, &mut capture);
                if stopping {
                    return capture.detach(farewell);
                }
                stopping = (0..GLANCES).any(|_| {
                    // The report that follows meets the same error, and tells of it.
                    let _ = capture.note_new_processes();
                    stop.requested_within(PERIOD / GLANCES)
                });
            }
        })
    }

    /// It ends by itself only when NVML has failed for `give_up_after`.
    pub fn nvml(
        hub: Arc<Hub>,
        options: warpwatch_devices::Options,
        give_up_after: Option<Duration>,
    ) -> io::Result<Self> {
        Self::spawn("nvml", move |stop| {
            let mut gpus = NvidiaGpus::new(options);
            stop.repeat_once_cluster_is_known(&hub, || {
                let round = if hub.hints().driver_paused { gpus.step_aside() } else { gpus.read() };
                hub.set_gpus(&round.report.devices, round.cuda_pids);
                hub.report(round.report, &round.status);
                gpus.failing_for().zip(give_up_after).is_none_or(|(failing, limit)| failing < limit)
            });
        })
    }

    pub fn drm(hub: Arc<Hub>, options: warpwatch_devices::Options) -> io::Result<Self> {
        Self::spawn("drm", move |stop| {
            let mut gpus = DrmGpus::new(options);
            stop.repeat_once_cluster_is_known(&hub, || {
                let round = gpus.read();
                hub.report(round.report, &round.status);
                true
            });
        })
    }

    pub fn host(hub: Arc<Hub>, options: warpwatch_host::Options) -> io::Result<Self> {
        Self::spawn("host", move |stop| {
            let mut host = Host::new(options);
            stop.repeat(|| {
                let (report, status) = host.read();
                hub.report(report, &status);
                true
            });
        })
    }

    /// Completes if it ends without having been asked to.
    pub async fn gives_up(&mut self) {
        let _ = self.ended.wait_for(|&ended| ended).await;
    }

    /// Asks for a last report at once. The result completes when that has been made.
    pub fn finish(self) -> impl Future {
        let mut ended = self.ended;
        drop(self.stop);
        async move { drop(ended.wait_for(|&ended| ended).await) }
    }

    fn spawn(name: &str, work: impl FnOnce(Stop) + Send + 'static) -> io::Result<Self> {
        let ((stop, stopped), (end, ended)) = (mpsc::channel(), watch::channel(false));
        thread::Builder::new().name(name.into()).spawn(move || {
            work(Stop(stopped));
            let _ = end.send(true);
        })?;
        Ok(Self { stop, ended })
    }
}
