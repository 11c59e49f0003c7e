//! Waits for processes to map code, by the cheapest means that the node allows.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use tracing::info;

use crate::kernel::{Error, MmapEvents, TaskPoll};
use crate::{Feature, Options};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Events wake nobody until there are many. Each look costs the agent about 50 µs, nearly all of it in waking up.
const EVENTS_INTERVAL: Duration = Duration::from_millis(50);

pub enum Watcher {
    Events(MmapEvents),
    Polling(TaskPoll),
}

impl Watcher {
    pub fn open(options: &Options, pid_namespace: u32) -> Result<Self, Error> {
        if options.allows(Feature::MmapEvents) {
            match MmapEvents::open() {
                Ok(events) => return Ok(Self::Events(events)),
                Err(error) => info!("perf events are not available ({error}), so new libraries are found by polling"),
            }
        }
        let mut poll = TaskPoll::open(pid_namespace)?;
        poll.take()?;
        Ok(Self::Polling(poll))
    }

    /// Returns after at most `limit`, or sooner if there may be news or one of `also` is readable.
    pub fn wait(&mut self, limit: Duration, also: [BorrowedFd; 2]) {
        let Self::Events(events) = self else {
            wait_for_any(also, limit.min(POLL_INTERVAL));
            return;
        };
        let began = Instant::now();
        while let Some(left) = limit.checked_sub(began.elapsed()) {
            if events.has_news() || wait_for_any([also[0], also[1], events.as_fd()], left.min(EVENTS_INTERVAL)) {
                return;
            }
        }
    }

    /// The processes that may have mapped code since the last call, or `None` if that could be any.
    pub fn take(&mut self) -> Option<BTreeSet<u32>> {
        match self {
            Self::Events(events) => events.take(),
            Self::Polling(poll) => poll.take().ok(),
        }
    }
}

/// Returns whether the wait ended early. An interruption only makes the next round come early.
fn wait_for_any<const N: usize>(sources: [BorrowedFd; N], limit: Duration) -> bool {
    let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
    rustix::event::poll(&mut sources, Timespec::try_from(limit).ok().as_ref()) != Ok(0)
}
