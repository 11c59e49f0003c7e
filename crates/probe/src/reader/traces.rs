//! Follows each window from its opening until its kernels and devices have been named.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use warpwatch_model::{Attributes, OTHER_KERNELS, Trace};

use super::recording::Recording;
use super::spans::{Names, Speller};
use super::tracked::Tracked;
use super::{ProcessId, id};
use crate::Hints;
use crate::kernel::types::span_kind;
use crate::tracer::{Message, Opened, monotonic_nanos};

struct Window {
    opened: Opened,
    /// The program image that made its first call. A later one has other kernels, and may be another pod's.
    owner: Option<ProcessId>,
    recording: Recording,
    kernels: HashSet<u64>,
    devices: HashSet<u8>,
    closed_at: Option<u64>,
    dropped_calls: u64,
}

#[derive(Default)]
pub struct Traces {
    windows: BTreeMap<u32, Window>,
    pub finished: Vec<Trace>,
}

impl Traces {
    pub fn is_recording(&self) -> bool {
        self.windows.values().any(|window| window.closed_at.is_none())
    }

    pub fn hear(&mut self, message: Message, tracked: &mut HashMap<ProcessId, Tracked>) {
        match message {
            Message::Opened(opened) => {
                let (owner, recording, kernels, devices, closed_at, dropped_calls) = Default::default();
                let window = Window { opened, owner, recording, kernels, devices, closed_at, dropped_calls };
                self.windows.insert(window.opened.window, window);
            }
            Message::Span(news, text) => {
                let Some(window) = self.windows.get_mut(&news.window).filter(|it| it.closed_at.is_none()) else {
                    return;
                };
                if *window.owner.get_or_insert(id(news.process)) != id(news.process) {
                    return;
                }
                let (kind, tracked) = (span_kind(news.kind.into()), tracked.entry(id(news.process)).or_default());
                let is_call =
                    matches!(kind, span_kind::SPAN_CALL | span_kind::SPAN_LAUNCH | span_kind::SPAN_COLLECTIVE);
                if kind == span_kind::SPAN_LAUNCH && window.kernels.insert(news.subject) {
                    tracked.kernels.see(news.subject);
                }
                if is_call && window.devices.insert(news.device) {
                    tracked.placement.see(news.device);
                }
                window.recording.add(news, text);
            }
            Message::Closed { window, monotonic_nanos, dropped_calls } => {
                if let Some(window) = self.windows.get_mut(&window) {
                    (window.closed_at, window.dropped_calls) = (Some(monotonic_nanos), dropped_calls);
                }
            }
        }
    }

    /// Finishes the windows that have closed or whose process has ended, unless a name is still worth waiting for.
    pub fn finish(
        &mut self,
        tracked: &mut HashMap<ProcessId, Tracked>,
        hints: &Hints,
        has_ended: impl Fn(&ProcessId, &Tracked) -> bool,
    ) {
        for (number, mut window) in std::mem::take(&mut self.windows) {
            let owner = window.owner.and_then(|id| Some((id, tracked.get_mut(&id)?)));
            let may_wait = !hints.stopping && !owner.as_ref().is_some_and(|(id, tracked)| has_ended(id, tracked));
            let names = match owner {
                _ if may_wait && window.closed_at.is_none() => None,
                Some((_, tracked)) => {
                    window.opened.process = tracked.identity.clone().unwrap_or(window.opened.process);
                    window.names(tracked, may_wait)
                }
                None => Some(Names::default()),
            };
            match names {
                Some(names) => self.finished.push(window.into_trace(names)),
                None => drop(self.windows.insert(number, window)),
            }
        }
    }
}

impl Window {
    fn names(&self, tracked: &mut Tracked, may_wait: bool) -> Option<Names> {
        let known = |name: &Arc<str>| **name != *OTHER_KERNELS;
        let kernel = |&handle: &u64| Some((handle, Some(tracked.kernels.name(handle, may_wait)?).filter(known)));
        let kernels = self.kernels.iter().map(kernel).collect::<Option<_>>()?;
        let give_up = || (!may_wait || tracked.identity.is_none()).then(Attributes::new);
        let device = |&ordinal: &u8| Some((ordinal, tracked.placement.of(ordinal).or_else(give_up)?));
        Some(Names { kernels, devices: self.devices.iter().map(device).collect::<Option<_>>()? })
    }

    fn into_trace(self, names: Names) -> Trace {
        let end_ns = self.closed_at.unwrap_or_else(monotonic_nanos);
        let (recorded, running) = self.recording.finish(end_ns);
        let mut speller = Speller::new(&self.opened, names);
        let spans = Vec::from_iter((0..).zip(&recorded).map(|(at, it)| speller.span(it, running.contains(&at))));
        Trace {
            start_unix_nanos: self.opened.unix_nanos,
            end_unix_nanos: spans.iter().map(|span| span.end_unix_nanos).fold(speller.unix_nanos(end_ns), u64::max),
            spans,
            dropped_calls: self.dropped_calls,
            process: self.opened.process,
            note: self.opened.note,
        }
    }
}
