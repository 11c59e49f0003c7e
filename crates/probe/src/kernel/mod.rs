//! Everything that talks to the kernel's BPF and perf interfaces. All of this crate's unsafe code is here.
#![allow(unsafe_code)]

mod attach;
mod backing_inode;
mod canary;
mod error;
mod mmap_events;
mod perf_uprobe;
mod programs;
mod tables;
mod task_poll;
mod windows;

pub use attach::{Attachment, Gap};
pub use backing_inode::{FileId, FileIdentifier};
pub use error::Error;
pub use mmap_events::MmapEvents;
pub use programs::Programs;
pub use skeletons::capture::types;
pub use tables::{News, NewsFeed, Tables};
pub use task_poll::TaskPoll;
pub use windows::{OperatorProbes, SpanRing, Windows};

#[allow(clippy::undocumented_unsafe_blocks, reason = "generated")]
mod skeletons {
    use std::mem::MaybeUninit;

    pub mod capture {
        include!(concat!(env!("OUT_DIR"), "/capture.skel.rs"));
    }
    pub mod backing_inode {
        include!(concat!(env!("OUT_DIR"), "/backing_inode.skel.rs"));
    }
    pub mod task_poll {
        include!(concat!(env!("OUT_DIR"), "/task_poll.skel.rs"));
    }

    /// A skeleton borrows the one pointer that owns its object. It is made once, so that word may as well stay.
    pub fn storage() -> &'static mut MaybeUninit<libbpf_rs::OpenObject> {
        Box::leak(Box::new(MaybeUninit::uninit()))
    }
}
