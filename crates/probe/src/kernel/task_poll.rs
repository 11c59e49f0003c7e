//! Finds the processes that have mapped new code by comparing fingerprints, where perf events are refused.

use std::collections::{BTreeSet, HashMap};
use std::io::Read;

use libbpf_rs::skel::{OpenSkel, SkelBuilder};
use libbpf_rs::{Iter, Link};

use super::Error;
use super::skeletons::storage;
use super::skeletons::task_poll::TaskPollSkelBuilder;
use super::skeletons::task_poll::types::fingerprint;
use super::tables::records;

// SAFETY: it is three integers.
unsafe impl plain::Plain for fingerprint {}

pub struct TaskPoll {
    listing: Link,
    known: HashMap<u32, (u64, u64)>,
}

impl TaskPoll {
    pub fn open(pid_namespace: u32) -> Result<Self, Error> {
        let mut open = TaskPollSkelBuilder::default().open(storage())?;
        open.maps.rodata_data.as_mut().expect("the program has constants").agent_pid_namespace = pid_namespace;
        let listing = open.load().map_err(Error::from_load)?.progs.list_processes.attach()?;
        Ok(Self { listing, known: HashMap::new() })
    }

    /// The processes that are new or changed since the last call.
    pub fn take(&mut self) -> Result<BTreeSet<u32>, Error> {
        let mut bytes = Vec::with_capacity((self.known.len() + 64) * size_of::<fingerprint>());
        Iter::new(&self.listing)?.read_to_end(&mut bytes)?;
        let listed = records::<fingerprint>(&bytes).map(|it| (it.pid as u32, (it.executable_pages, it.stack)));
        let before = std::mem::replace(&mut self.known, listed.collect());
        Ok(self.known.iter().filter(|&(pid, now)| before.get(pid) != Some(now)).map(|(&pid, _)| pid).collect())
    }
}
