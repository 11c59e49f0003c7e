//! Gives the traced processes their windows, on a thread of its own, and passes on what the kernel sends in them.

mod schedule;
mod torch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use tracing::{debug, warn};
use warpwatch_model::{Now, Process};
use warpwatch_process::ProcRoot;

use self::schedule::Schedule;
use self::torch::{Probed, Torch};
use crate::Tracing;
use crate::kernel::types::{limit, span_kind, span_news};
use crate::kernel::{Error, SpanRing, Windows};
use crate::library::Operator;

pub const MOST_TRACED: usize = limit::MAX_WINDOWS.0 as usize;
const DRAIN_EVERY: Duration = Duration::from_millis(10);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// By pid.
type Wanted = BTreeMap<u32, Arc<Process>>;

pub struct Opened {
    pub window: u32,
    pub process: Arc<Process>,
    pub operators: Arc<[Operator]>,
    pub note: Option<String>,
    /// One moment, on the kernel's monotonic clock and in Unix time.
    pub monotonic_nanos: u64,
    pub unix_nanos: u64,
}

/// A window's messages come in this order.
pub enum Message {
    Opened(Opened),
    /// With a backward node's type name.
    Span(span_news, Vec<u8>),
    Closed {
        window: u32,
        monotonic_nanos: u64,
        dropped_calls: u64,
    },
}

pub struct Tracer {
    wanted: Wanted,
    orders: Sender<Wanted>,
    ring: Arc<SpanRing>,
    messages: Receiver<Message>,
}

struct Worker {
    options: Tracing,
    windows: Arc<Windows>,
    ring: Arc<SpanRing>,
    torch: Torch,
    wanted: Wanted,
    orders: Receiver<Wanted>,
    messages: Sender<Message>,
    last_window: u32,
}

impl Tracer {
    pub fn start(windows: Windows, proc: ProcRoot, options: Tracing) -> Result<Self, Error> {
        let ((orders, ordered), (sent, messages)) = (mpsc::channel(), mpsc::channel());
        let spans = sent.clone();
        let ring = Arc::new(windows.ring(move |news, text| {
            let is_node = span_kind(news.kind.into()) == span_kind::SPAN_BACKWARD_NODE;
            let _ = spans.send(Message::Span(news, if is_node { text.into() } else { Vec::new() }));
        })?);
        let windows = Arc::new(windows);
        let worker = Worker {
            options,
            torch: Torch::start(proc, windows.clone())?,
            windows,
            ring: ring.clone(),
            wanted: Wanted::new(),
            orders: ordered,
            messages: sent,
            last_window: 0,
        };
        thread::Builder::new().name("tracer".into()).spawn(move || worker.run())?;
        Ok(Self { wanted: Wanted::new(), orders, ring, messages })
    }

    /// A process that is new here gets a window at once, and one that is missing has its window cut short.
    pub fn trace(&mut self, processes: Vec<Arc<Process>>) {
        let mut wanted: Wanted = processes.into_iter().map(|process| (process.pid, process)).collect();
        let asked = wanted.len();
        // Those that are traced already stay so.
        let (old, new): (Vec<_>, Vec<_>) = wanted.keys().copied().partition(|pid| self.wanted.contains_key(pid));
        old.iter().chain(&new).skip(MOST_TRACED).for_each(|pid| drop(wanted.remove(pid)));
        if wanted != self.wanted {
            if asked > MOST_TRACED {
                warn!("{asked} processes are to be traced, and only {MOST_TRACED} can be");
            }
            self.wanted = wanted;
            let _ = self.orders.send(self.wanted.clone());
        }
    }

    /// Up to the last call that has been made.
    pub fn messages(&self) -> Result<impl Iterator<Item = Message>, Error> {
        if !self.wanted.is_empty() {
            self.ring.drain()?;
        }
        Ok(self.messages.try_iter())
    }
}

impl Worker {
    fn run(mut self) -> Option<()> {
        let mut schedule = Schedule::new(self.options.period);
        loop {
            let (due, pause) = schedule.take_due(Now::read(), self.wanted.keys().copied().collect());
            if due.is_empty() {
                self.torch.drop_latecomers();
                self.take_orders(pause.map_or(IDLE_PAUSE, |pause| pause.min(IDLE_PAUSE)))?;
            } else {
                self.record(&due)?;
            }
        }
    }

    /// `None` once nobody is left to give any.
    fn take_orders(&mut self, patience: Duration) -> Option<()> {
        match self.orders.recv_timeout(patience) {
            Ok(wanted) => self.wanted = wanted,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return None,
        }
        Some(())
    }

    fn record(&mut self, pids: &[u32]) -> Option<()> {
        let began = Instant::now();
        let probed = self.torch.probe(pids);
        debug!("probed the operators of {} processes in {:?}", pids.len(), began.elapsed());
        let most_spans = self.options.most_spans.min(self.options.most_spans_at_once / pids.len() as u32);
        let (mut open, mut all_probes) = (BTreeMap::new(), BTreeMap::new());
        for (&pid, Probed { operators, probes, note }) in pids.iter().zip(probed) {
            all_probes.extend(probes.map(|probes| (pid, probes)));
            self.last_window = self.last_window % u32::MAX + 1;
            let (window, process) = (self.last_window, self.wanted[&pid].clone());
            let (monotonic_nanos, unix_nanos) = (monotonic_nanos(), Now::read().unix_nanos);
            let opened = Opened { window, process, operators, note, monotonic_nanos, unix_nanos };
            self.messages.send(Message::Opened(opened)).ok()?;
            open.insert(pid, window);
            if let Err(error) = self.windows.open(pid, window, most_spans) {
                warn!("process {pid} cannot be traced: {error}");
            }
        }
        let end = Instant::now() + self.options.window;
        while !open.is_empty() {
            self.take_orders(end.saturating_duration_since(Instant::now()).min(DRAIN_EVERY))?;
            let over = open.extract_if(.., |pid, _| Instant::now() >= end || !self.wanted.contains_key(pid));
            let dropped = Vec::from_iter(over.map(|(pid, window)| (window, self.windows.close(pid).unwrap_or(0))));
            // The reader meets the same error, and tells of it.
            let _ = self.ring.drain();
            for (window, dropped_calls) in dropped {
                self.messages
                    .send(Message::Closed { window, monotonic_nanos: monotonic_nanos(), dropped_calls })
                    .ok()?;
            }
            let useless = all_probes.extract_if(.., |&pid, _| !self.windows.has_room(pid));
            useless.for_each(|(_, probes)| probes.detach_in_background());
        }
        self.windows.forget_threads();
        Some(())
    }
}

/// The clock that the probes read.
pub fn monotonic_nanos() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
