//! The functions that are probed, and the symbols under which libraries export them.

mod driver;
mod error_names;
mod layout;
mod nccl;
mod runtime;
mod symbol;

use std::sync::LazyLock;

use warpwatch_model::Metric;

use self::layout::Layout;
pub(crate) use self::symbol::Symbol;
use crate::kernel::types::{self, shape};

/// A function's place here is its index in the kernel.
pub static FUNCTIONS: LazyLock<Vec<Function>> =
    LazyLock::new(|| [runtime::functions(), driver::functions(), nccl::functions()].into_iter().flatten().collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// libcudart.
    Runtime,
    /// libcuda.
    Driver,
    Nccl,
}

/// What a function does. A runtime function and the driver functions behind it do the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    KernelLaunch,
    GraphLaunch,
    HostLaunch,
    Capture,
    Copy,
    Memset,
    Prefetch,
    Allocate,
    Free,
    Map,
    HostAllocate,
    HostRegister,
    HostRelease,
    StreamCreate,
    StreamDestroy,
    StreamSynchronize,
    StreamWait,
    EventRecord,
    EventSynchronize,
    DeviceSynchronize,
    Collective,
    /// Not counted: it only tells a device, a kernel's name or a communicator.
    Note,
}

impl Operation {
    /// The metric that counts these calls, besides `gpu.cuda.calls`.
    pub(crate) fn calls_metric(self) -> Option<Metric> {
        match self {
            Self::KernelLaunch => Some(Metric::KernelLaunches),
            Self::GraphLaunch => Some(Metric::GraphLaunches),
            Self::StreamCreate => Some(Metric::StreamCreates),
            Self::StreamDestroy => Some(Metric::StreamDestroys),
            Self::StreamSynchronize => Some(Metric::StreamSynchronizes),
            Self::EventRecord => Some(Metric::EventRecords),
            Self::EventSynchronize => Some(Metric::EventSynchronizes),
            Self::DeviceSynchronize => Some(Metric::DeviceSynchronizes),
            _ => None,
        }
    }

    /// The metric that sums the bytes that these calls ask for.
    pub(crate) fn bytes_metric(self) -> Option<Metric> {
        match self {
            Self::Memset => Some(Metric::MemsetBytes),
            Self::HostRegister => Some(Metric::RegisteredBytes),
            Self::HostAllocate => Some(Metric::HostAllocatedBytes),
            _ => None,
        }
    }
}

/// Who gets a probe first where they are scarce.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Launch,
    Common,
    Rare,
}

#[derive(Clone, Debug)]
pub struct Function {
    /// Without `_v2`, `_ptsz` or `_ptds`, unless a version has other parameters.
    pub name: &'static str,
    /// Called so often that timing each call would cost too much.
    pub hot: bool,
    pub rank: Rank,
    pub(crate) operation: Operation,
    layout: Layout,
    /// The argument that is its stream. A launch's shape has its own.
    pub stream: Option<u8>,
    /// Without `_v2`, the symbol takes 32-bit sizes and device pointers.
    widened_in_v2: bool,
}

impl Function {
    pub fn layer(&self) -> Layer {
        match self.name.trim_start_matches('_') {
            name if name.starts_with("nccl") => Layer::Nccl,
            name if name.starts_with("cuda") => Layer::Runtime,
            _ => Layer::Driver,
        }
    }

    pub fn is_counted(&self) -> bool {
        self.operation != Operation::Note
    }

    pub fn only_names_kernels(&self) -> bool {
        matches!(self.layout.shape, shape::SHAPE_NAME_KERNEL | shape::SHAPE_ALIAS_KERNEL)
    }

    /// Whether anything is learned from its return.
    pub(crate) fn has_result(&self) -> bool {
        use shape as it;
        let silent = [it::SHAPE_SET_CONTEXT, it::SHAPE_PUSH_CONTEXT, it::SHAPE_POP_CONTEXT, it::SHAPE_END_COMMUNICATOR];
        self.operation != Operation::Collective && !silent.contains(&self.layout.shape)
    }

    /// How many of its first arguments are read.
    pub(crate) fn arguments_read(&self) -> u8 {
        self.layout.arguments_read().max(self.stream.map_or(0, |argument| argument + 1))
    }

    pub fn error_name(&self, code: i32) -> String {
        error_names::name(self.layer(), code)
    }

    pub(crate) fn for_kernel(&self) -> types::function {
        let is_runtime = (self.layer() == Layer::Runtime).into();
        let stream = self.stream.map_or(0, |argument| argument + 1);
        types::function { operation: self.operation as u8, is_runtime, stream, ..self.layout.for_kernel() }
    }

    fn new(name: &'static str, operation: Operation, layout: Layout) -> Self {
        let launches = matches!(operation, Operation::KernelLaunch | Operation::GraphLaunch | Operation::Collective);
        let rank = if launches { Rank::Launch } else { Rank::Common };
        Self { name, operation, layout, rank, stream: None, hot: false, widened_in_v2: false }
    }

    fn hot(self) -> Self {
        Self { hot: true, ..self }
    }

    fn on_stream(self, argument: u8) -> Self {
        Self { stream: Some(argument), ..self }
    }

    fn rare(self) -> Self {
        Self { rank: Rank::Rare, ..self }
    }

    fn widened_in_v2(self) -> Self {
        Self { widened_in_v2: true, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_fits_the_kernels() {
        assert!(FUNCTIONS.len() <= types::limit::MAX_FUNCTIONS.0 as usize);
        assert!(FUNCTIONS.iter().all(|function| u32::from(function.arguments_read()) <= types::limit::ARGUMENTS.0));
    }
}
