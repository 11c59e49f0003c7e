//! Runs a capture of its own for one window. An interrupt ends the window early, and keeps what it has.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::bail;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use warpwatch_devices::NvidiaGpus;
use warpwatch_model::{Admission, Process, Report, Trace};
use warpwatch_probe::{Capture, Gpus, Hints, MOST_TRACED, Timing, Tracing};
use warpwatch_process::ProcRoot;
use warpwatch_terminal::progress::Progress;

use super::target::Chosen;
use crate::settings::Settings;

/// For all processes together. The command may share the agent's limit on memory.
const DEFAULT_SPANS: u32 = 200_000;
const DETACH_LIMIT: Duration = Duration::from_secs(60);
const GLANCE: Duration = Duration::from_millis(100);
const GLANCES_IN_A_ROUND: u32 = 5;
/// For which a pod's processes are watched after the first has made a call, to see which others do.
const ROUNDS_OF_LOOKING: u32 = 2;

pub struct Recorder {
    capture: Capture,
    proc: ProcRoot,
    chosen: Arc<Chosen>,
    duration: Duration,
    gpus: NvidiaGpus,
    hints: Hints,
    signals: [Signal; 2],
    interrupted: bool,
    progress: Progress,
    recording_since: Option<Instant>,
}

impl Recorder {
    pub fn start(settings: &Settings, chosen: Arc<Chosen>, duration: Duration) -> anyhow::Result<Self> {
        let mut progress = Progress::default();
        progress.show("Attaching", None);
        crate::agent::raise_descriptor_limit();
        let most_spans = settings.trace_spans.unwrap_or(DEFAULT_SPANS);
        let options = warpwatch_probe::Options {
            timing: if settings.probe.timing == Timing::Off { Timing::Off } else { Timing::All },
            tracing: Some(Tracing {
                window: duration,
                period: None,
                most_spans,
                most_spans_at_once: most_spans.max(DEFAULT_SPANS),
            }),
            ..settings.probe.clone()
        };
        let judge = chosen.clone();
        let admit = move |it: &Process| if judge.includes(it) { Admission::Admitted } else { Admission::Excluded };
        let (capture, gpus) = (Capture::start(options, Arc::new(admit))?, NvidiaGpus::new(settings.devices.clone()));
        // Only now, since until here nothing listens and nothing is worth keeping.
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let hints = Hints::default();
        Ok(Self {
            capture,
            proc: settings.probe.proc.clone(),
            chosen,
            duration,
            gpus,
            hints,
            signals,
            interrupted: false,
            progress,
            recording_since: None,
        })
    }

    pub async fn record(&mut self) -> anyhow::Result<Vec<Trace>> {
        let traces = self.record_all().await;
        self.progress.clear();
        traces
    }

    /// Waits until no probe is left, which the end of the process would do more slowly.
    pub async fn finish(mut self) {
        self.progress.show("Removing the probes", None);
        let (farewell, detached) = oneshot::channel::<()>();
        self.capture.detach(farewell);
        let [interrupt, terminate] = &mut self.signals;
        tokio::select! {
            _ = timeout(DETACH_LIMIT, detached) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    async fn record_all(&mut self) -> anyhow::Result<Vec<Trace>> {
        let processes = match self.chosen.process.clone() {
            Some(process) => vec![process.into()],
            None => self.find_callers().await?,
        };
        let (expected, mut traces) = (processes.len().min(MOST_TRACED), Vec::new());
        let mut running = Vec::from_iter(processes.iter().map(|it| (self.proc.start_time(it.pid), it.clone())));
        self.capture.trace(processes);
        while traces.len() < expected {
            self.round().await?;
            traces.extend(self.capture.take_traces());
            // One that ends before its first call is unknown to the probes.
            if self.recording_since.is_some() && !self.interrupted {
                running.retain(|(start, it)| start.is_some() && self.proc.start_time(it.pid) == *start);
                self.capture.trace(running.iter().map(|(_, process)| process.clone()).collect());
            }
        }
        Ok(traces)
    }

    /// Most of a pod's processes only load data, and probing their operators would take long and show nothing.
    async fn find_callers(&mut self) -> anyhow::Result<Vec<Arc<Process>>> {
        self.progress.show("Waiting for a call", None);
        let (began, mut rounds) = (Instant::now(), 0);
        loop {
            let report = self.round().await?;
            let callers = Vec::from_iter(report.callers().filter(|process| self.chosen.includes(process)).cloned());
            rounds += u32::from(!callers.is_empty());
            if rounds >= ROUNDS_OF_LOOKING || (callers.is_empty() && began.elapsed() > self.duration.max(GLANCE * 20)) {
                return Ok(callers);
            }
        }
    }

    async fn round(&mut self) -> anyhow::Result<Report> {
        for _ in 0..GLANCES_IN_A_ROUND {
            self.glance().await?;
        }
        let round = self.gpus.read();
        let (version, devices, by_pid) = (self.hints.gpus.version + 1, round.report.devices, round.cuda_pids);
        self.hints.gpus = Gpus { version, were_asked: true, devices, by_pid }.into();
        Ok(self.capture.report(self.hints.clone())?.0)
    }

    async fn glance(&mut self) -> anyhow::Result<()> {
        let [interrupt, terminate] = &mut self.signals;
        self.interrupted |= tokio::select! {
            _ = interrupt.recv() => true,
            _ = terminate.recv() => true,
            () = sleep(GLANCE) => false,
        };
        self.capture.note_new_processes()?;
        if self.capture.is_recording() {
            let elapsed = self.recording_since.get_or_insert_with(Instant::now).elapsed();
            self.progress.show("Recording", Some(elapsed.div_duration_f64(self.duration)));
        }
        if self.interrupted {
            if self.recording_since.is_none() {
                bail!("interrupted before anything was recorded");
            }
            self.capture.trace(Vec::new());
        }
        Ok(())
    }
}
