//! Gives a recorded span its name and its attributes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpwatch_model::{Attributes, Category, Span, keys};

use super::recording::Recorded;
use super::samples::{copy_kind_name, of_collective};
use crate::FUNCTIONS;
use crate::kernel::types::{packing, span_flag, span_kind};
use crate::tracer::Opened;

const UNKNOWN_SIZE: u64 = u64::MAX;

#[derive(Default)]
pub struct Names {
    /// By handle.
    pub kernels: HashMap<u64, Option<Arc<str>>>,
    /// By ordinal.
    pub devices: HashMap<u8, Attributes>,
}

pub struct Speller<'a> {
    window: &'a Opened,
    names: Names,
    functions: Vec<Arc<str>>,
    /// A training step repeats the same few, which then take memory once.
    attributes: HashSet<Attributes>,
}

impl<'a> Speller<'a> {
    pub fn new(window: &'a Opened, names: Names) -> Self {
        Self {
            window,
            names,
            functions: FUNCTIONS.iter().map(|it| it.name.into()).collect(),
            attributes: HashSet::new(),
        }
    }

    pub fn unix_nanos(&self, monotonic_nanos: u64) -> u64 {
        self.window.unix_nanos + monotonic_nanos.saturating_sub(self.window.monotonic_nanos)
    }

    pub fn span(&mut self, recorded: &Recorded, is_running: bool) -> Span {
        let news = &recorded.news;
        let function = || self.functions.get(usize::from(news.function)).cloned();
        let (category, name, attributes) = match recorded.kind() {
            span_kind::SPAN_OPERATOR => {
                let name = self.window.operators.get(news.subject as usize).and_then(|operator| operator.name.clone());
                (Category::Operator, name, Attributes::new())
            }
            span_kind::SPAN_BACKWARD_NODE => (Category::Backward, recorded.node_name.clone(), Attributes::new()),
            span_kind::SPAN_COLLECTIVE => (Category::Nccl, function(), self.of_call(recorded, false)),
            _ => (Category::Cuda, function(), self.of_call(recorded, is_running)),
        };
        let attributes = self.attributes.get(&attributes).cloned().unwrap_or(attributes);
        self.attributes.insert(attributes.clone());
        Span {
            name: name.unwrap_or_else(|| category.name().into()),
            category,
            thread: news.tid,
            parent: recorded.parent,
            start_unix_nanos: self.unix_nanos(news.time_ns),
            end_unix_nanos: self.unix_nanos(recorded.end_ns.unwrap_or(news.time_ns)),
            attributes,
        }
    }

    fn of_call(&self, recorded: &Recorded, is_running: bool) -> Attributes {
        let news = &recorded.news;
        let Some(function) = FUNCTIONS.get(usize::from(news.function)) else { return Attributes::new() };
        let bytes = (news.bytes != UNKNOWN_SIZE).then_some(news.bytes);
        let common = (self.names.devices.get(&news.device).cloned().unwrap_or_default())
            .with_optional(keys::CAPTURED, recorded.has(span_flag::SPAN_IS_CAPTURED).then_some("true"))
            .with_optional(keys::CUDA_STREAM, recorded.has(span_flag::SPAN_HAS_STREAM).then(|| stream(news.stream)));
        if recorded.kind() == span_kind::SPAN_COLLECTIVE {
            return of_collective(&common, function, news.subject, news.number as i32)
                .with_optional(keys::NCCL_BYTES, bytes);
        }
        let end = if is_running { Some("after_window") } else { recorded.end_ns.is_none().then_some("unseen") };
        let common = (common.with_optional(keys::CALL_END, end))
            .with_optional(keys::ERROR_TYPE, (recorded.status != 0).then(|| function.error_name(recorded.status)));
        if recorded.kind() == span_kind::SPAN_CALL {
            return common
                .with_optional(keys::CUDA_BYTES, bytes)
                .with_optional(keys::MEMCPY_KIND, copy_kind_name(news.number as u64));
        }
        let extent = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
        (common.with_optional(keys::KERNEL_NAME, self.names.kernels.get(&news.subject).cloned().flatten()))
            .with(keys::KERNEL_GRID, extent(news.grid))
            .with(keys::KERNEL_BLOCK, extent(news.block))
            .with(keys::KERNEL_SHARED_MEMORY, news.bytes)
    }
}

fn stream(handle: u64) -> String {
    match handle {
        0 => "default".into(),
        _ if handle >> packing::PER_THREAD_BIT.0 == 1 => "per_thread".into(),
        _ => format!("{handle:#x}"),
    }
}
