//! Waits for processes to map code, by the cheapest means that the node allows.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use tracing::info;

use crate::kernel::{Error, MmapEvents, TaskPoll};
use crate::{Feature, Options};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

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
    pub fn wait(&self, limit: Duration, also: [BorrowedFd; 2]) {
        let mut sources = Vec::from(also.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)));
        let limit = match self {
            Self::Events(events) => {
                sources.push(PollFd::new(events, PollFlags::IN));
                limit
            }
            Self::Polling(_) => limit.min(POLL_INTERVAL),
        };
        // An interruption only makes the next round come early.
        let _ = rustix::event::poll(&mut sources, Timespec::try_from(limit).ok().as_ref());
    }

    /// The processes that may have mapped code since the last call, or `None` if that could be any.
    pub fn take(&mut self) -> Option<BTreeSet<u32>> {
        match self {
            Self::Events(events) => events.take(),
            Self::Polling(poll) => poll.take().ok(),
        }
    }
}
