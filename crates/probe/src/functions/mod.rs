//! The functions that are probed, and the symbols under which libraries export them.

mod error_names;
mod table;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use table::FUNCTIONS;
use warpwatch_model::Metric;

use crate::kernel::types::{self, copy_kind, shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// libcudart.
    Runtime,
    /// libcuda.
    Driver,
}

/// What a function does. A runtime function and the driver functions behind it do the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    KernelLaunch,
    GraphLaunch,
    Copy,
    Memset,
    Allocate,
    Free,
    HostRegister,
    StreamCreate,
    StreamDestroy,
    StreamSynchronize,
    EventRecord,
    EventSynchronize,
    DeviceSynchronize,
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
            Self::Copy | Self::Memset | Self::Allocate | Self::Free | Self::HostRegister => None,
        }
    }

    /// The metric that sums the bytes that these calls ask for.
    pub(crate) fn bytes_metric(self) -> Option<Metric> {
        match self {
            Self::Memset => Some(Metric::MemsetBytes),
            Self::HostRegister => Some(Metric::RegisteredBytes),
            _ => None,
        }
    }
}

/// Where a function keeps its sizes. Positions count from zero.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Arguments {
    None,
    /// Grid and block as two `dim3` values.
    LaunchDim3,
    /// Grid and block as six integers.
    LaunchFlat,
    /// A pointer to a launch configuration.
    LaunchConfig,
    /// A count of elements of `width` bytes.
    Elements {
        at: u8,
        width: u8,
    },
    Copy {
        bytes_at: u8,
        kind: copy_kind,
    },
    /// Where to put the pointer, then the size.
    Allocation,
    /// The pointer.
    Release,
}

#[derive(Debug)]
pub struct Function {
    /// Without `_v2`, `_ptsz` or `_ptds`.
    pub name: &'static str,
    /// Called so often that timing each call would cost too much.
    pub hot: bool,
    pub(crate) operation: Operation,
    pub(crate) arguments: Arguments,
    /// Without `_v2`, the symbol takes 32-bit sizes and device pointers.
    pub(crate) widened_in_v2: bool,
}

impl Function {
    pub fn layer(&self) -> Layer {
        if self.name.starts_with("cuda") { Layer::Runtime } else { Layer::Driver }
    }

    pub fn error_name(&self, code: i32) -> String {
        error_names::name(self.layer(), code)
    }

    pub(crate) fn for_kernel(&self) -> types::function {
        let no_copy = copy_kind::COPY_DEFAULT;
        let (layout, size_argument, width, kind) = match self.arguments {
            Arguments::None => (shape::SHAPE_PLAIN, 0, 1, no_copy),
            Arguments::LaunchDim3 => (shape::SHAPE_LAUNCH_DIM3, 0, 1, no_copy),
            Arguments::LaunchFlat => (shape::SHAPE_LAUNCH_FLAT, 0, 1, no_copy),
            Arguments::LaunchConfig => (shape::SHAPE_LAUNCH_CONFIG, 0, 1, no_copy),
            Arguments::Elements { at, width } => (shape::SHAPE_BYTES, at, width, no_copy),
            Arguments::Copy { bytes_at, kind } => (shape::SHAPE_COPY, bytes_at, 1, kind),
            Arguments::Allocation => (shape::SHAPE_ALLOCATE, 1, 1, no_copy),
            Arguments::Release => (shape::SHAPE_FREE, 0, 1, no_copy),
        };
        types::function {
            shape: layout.0 as u8,
            operation: self.operation as u8,
            is_runtime: (self.layer() == Layer::Runtime).into(),
            size_argument,
            size_shift: width.ilog2() as u8,
            copy_kind: kind.0 as u8,
        }
    }
}

/// One exported form of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Symbol {
    pub name: String,
    /// The index into [`FUNCTIONS`].
    pub index: usize,
    pub narrow: bool,
}

impl Symbol {
    pub fn named(name: &[u8]) -> Option<&'static Self> {
        static ALL: LazyLock<HashMap<Vec<u8>, Symbol>> = LazyLock::new(|| {
            let mut all = HashMap::new();
            for (index, function) in FUNCTIONS.iter().enumerate() {
                for version in ["", "_v2"] {
                    for stream in ["", "_ptsz", "_ptds"] {
                        let name = format!("{}{version}{stream}", function.name);
                        let narrow = function.widened_in_v2 && version.is_empty();
                        all.insert(name.clone().into_bytes(), Symbol { name, index, narrow });
                    }
                }
            }
            all
        });
        ALL.get(name)
    }

    pub fn function(&self) -> &'static Function {
        &FUNCTIONS[self.index]
    }

    pub fn is_launch(&self) -> bool {
        matches!(self.function().operation, Operation::KernelLaunch | Operation::GraphLaunch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_symbol_is_the_same_function() {
        for name in ["cuMemcpyHtoD", "cuMemcpyHtoD_v2", "cuMemcpyHtoD_v2_ptds"] {
            let symbol = Symbol::named(name.as_bytes()).unwrap();
            assert_eq!((symbol.function().name, symbol.narrow), ("cuMemcpyHtoD", !name.contains("_v2")));
        }
        assert!(!Symbol::named(b"cuCtxSynchronize").unwrap().narrow);
        assert_eq!(Symbol::named(b"cudaLaunchKernel_ptsz").unwrap().function().layer(), Layer::Runtime);
    }

    #[test]
    fn wrappers_and_polled_calls_are_left_alone() {
        for name in ["__cudaLaunchKernel", "cudaGetDevice", "cudaGetLastError", "cudaStreamQuery", "cuEventQuery"] {
            assert_eq!(Symbol::named(name.as_bytes()), None);
        }
    }

    #[test]
    fn the_table_fits_the_kernels_and_sizes_are_in_registers() {
        assert!(FUNCTIONS.len() <= types::limit::MAX_FUNCTIONS.0 as usize);
        assert!(FUNCTIONS.iter().all(|function| function.for_kernel().size_argument < 6));
    }
}
