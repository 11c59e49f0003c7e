//! What one process did in one window of time, call by call.

use std::sync::Arc;

use crate::{Attributes, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Operator,
    Backward,
    Cuda,
    Nccl,
}

impl Category {
    pub fn name(self) -> &'static str {
        match self {
            Self::Operator => "torch.operator",
            Self::Backward => "torch.backward",
            Self::Cuda => "cuda",
            Self::Nccl => "nccl",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub name: Arc<str>,
    pub category: Category,
    pub thread: u32,
    /// The index of an earlier span, which holds all of this one's time.
    pub parent: Option<u32>,
    pub start_unix_nanos: u64,
    pub end_unix_nanos: u64,
    pub attributes: Attributes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    pub process: Arc<Process>,
    pub start_unix_nanos: u64,
    pub end_unix_nanos: u64,
    /// Each thread's are in the order of their starts.
    pub spans: Vec<Span>,
    /// Calls in the window that have no span, for want of room.
    pub dropped_calls: u64,
    /// Why it has no operators, if the process uses PyTorch.
    pub note: Option<String>,
}
