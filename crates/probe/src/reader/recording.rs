//! Builds one window's tree of spans from the kernel's records.

use std::collections::HashMap;
use std::sync::Arc;

use super::kernels::readable;
use crate::kernel::types::{span_flag, span_kind, span_news};

const UNNAMED_NODE: &str = "backward";

pub struct Recorded {
    /// With the bytes that its end told.
    pub news: span_news,
    pub parent: Option<u32>,
    /// `None` for a call whose return was not seen.
    pub end_ns: Option<u64>,
    pub status: i32,
    pub node_name: Option<Arc<str>>,
}

#[derive(Default)]
struct Thread {
    /// The operators and collectives that it is in, the outermost first.
    scopes: Vec<u32>,
    /// Its latest call, until that ends or something else starts.
    call: Option<u32>,
}

#[derive(Default)]
pub struct Recording {
    spans: Vec<Recorded>,
    threads: HashMap<u32, Thread>,
    node_names: HashMap<Vec<u8>, Arc<str>>,
}

impl Recorded {
    pub fn kind(&self) -> span_kind {
        span_kind(self.news.kind.into())
    }

    pub fn has(&self, flag: span_flag) -> bool {
        self.news.flags & flag.0 != 0
    }
}

impl Recording {
    pub fn add(&mut self, news: span_news, type_name: Vec<u8>) {
        let (kind, thread) = (span_kind(news.kind.into()), self.threads.entry(news.tid).or_default());
        if kind == span_kind::SPAN_FORWARDED {
            return thread
                .call
                .into_iter()
                .for_each(|it| self.spans[it as usize].news.flags |= span_flag::SPAN_IS_TIMED.0);
        }
        let call = thread.call.take();
        if kind == span_kind::SPAN_END {
            if let Some(call) = call.map(|call| &mut self.spans[call as usize]) {
                (call.end_ns, call.status) = (Some(news.time_ns.max(call.news.time_ns)), news.number as i32);
                if call.kind() == span_kind::SPAN_CALL {
                    call.news.bytes = news.bytes;
                }
            }
            return;
        }
        thread.scopes.truncate(news.level.into());
        let (index, parent) = (self.spans.len() as u32, thread.scopes.last().copied());
        if matches!(kind, span_kind::SPAN_CALL | span_kind::SPAN_LAUNCH) {
            thread.call = Some(index);
        } else {
            thread.scopes.push(index);
        }
        let node_name = (kind == span_kind::SPAN_BACKWARD_NODE)
            .then(|| self.node_names.entry(type_name).or_insert_with_key(|name| node_name(name)).clone());
        self.spans.push(Recorded { news, parent, end_ns: None, status: 0, node_name });
    }

    /// The spans, and which of them were calls that had yet to return. Those end with the window, and each operator or
    /// collective with the last call in it.
    pub fn finish(mut self, end_ns: u64) -> (Vec<Recorded>, Vec<u32>) {
        let last_calls = self.threads.values().filter_map(|thread| thread.call);
        let running =
            Vec::from_iter(last_calls.filter(|&call| self.spans[call as usize].has(span_flag::SPAN_IS_TIMED)));
        for &call in &running {
            let call = &mut self.spans[call as usize];
            call.end_ns = Some(end_ns.max(call.news.time_ns));
        }
        for at in (0..self.spans.len()).rev() {
            let Recorded { news, parent, end_ns, .. } = self.spans[at];
            if let Some(parent) = parent.map(|parent| &mut self.spans[parent as usize]) {
                parent.end_ns = parent.end_ns.max(end_ns.or(Some(news.time_ns)));
            }
        }
        (self.spans, running)
    }
}

/// From the name that C++ keeps of its type, which is a symbol's without the `_Z`.
fn node_name(type_name: &[u8]) -> Arc<str> {
    // GCC puts a star before those of types that are local to a file.
    let symbol = [b"_Z", type_name.strip_prefix(b"*").unwrap_or(type_name)].concat();
    let name = readable(&symbol);
    if name.starts_with("_Z") {
        return UNNAMED_NODE.into();
    }
    name.replace("torch::autograd::generated::", "").replace("torch::autograd::", "").into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn news(kind: span_kind, tid: u32, level: u8, time_ns: u64) -> span_news {
        span_news { kind: kind.0 as u8, tid, level, time_ns, flags: span_flag::SPAN_IS_TIMED.0, ..Default::default() }
    }

    #[test]
    fn an_operator_ends_with_its_last_call_and_a_call_that_has_not_returned_with_the_window() {
        let mut recording = Recording::default();
        for (kind, tid, level, time) in [
            (span_kind::SPAN_OPERATOR, 1, 0, 10),
            (span_kind::SPAN_OPERATOR, 1, 1, 11),
            (span_kind::SPAN_LAUNCH, 1, 2, 12),
            (span_kind::SPAN_CALL, 2, 0, 13),
            (span_kind::SPAN_END, 1, 0, 14),
            (span_kind::SPAN_CALL, 1, 1, 15),
            (span_kind::SPAN_END, 1, 0, 16),
        ] {
            recording.add(news(kind, tid, level, time), Vec::new());
        }
        let (spans, running) = recording.finish(99);
        let found = Vec::from_iter(spans.iter().map(|span| (span.parent, span.end_ns.unwrap())));
        assert_eq!(found, [(None, 16), (Some(0), 14), (Some(1), 14), (None, 99), (Some(0), 16)]);
        assert_eq!(running, [3]);
    }

    #[test]
    fn nodes_have_the_names_that_pytorch_shows() {
        for (type_name, expected) in [
            ("N5torch8autograd9generated14AddmmBackward0E", "AddmmBackward0"),
            ("N5torch8autograd14AccumulateGradE", "AccumulateGrad"),
            ("*N5torch8autograd7CppNodeI4MineEE", "CppNode<Mine>"),
            ("", "backward"),
            ("N5torch8autog", "backward"),
        ] {
            assert_eq!(&*node_name(type_name.as_bytes()), expected);
        }
    }

    proptest! {
        #[test]
        fn whatever_records_are_lost_each_span_lies_inside_its_parent(
            records in prop::collection::vec((0..7u32, 0..2u32, 0..4u8), 0..60),
        ) {
            let mut recording = Recording::default();
            for (time, (kind, tid, level)) in (0..).zip(records) {
                recording.add(news(span_kind(kind), tid, level, time), Vec::new());
            }
            let (spans, _) = recording.finish(60);
            let extent = |span: &Recorded| (span.news.time_ns, span.end_ns.unwrap_or(span.news.time_ns));
            for (span, parent) in spans.iter().filter_map(|span| Some((span, &spans[span.parent? as usize]))) {
                let ((start, end), (outer_start, outer_end)) = (extent(span), extent(parent));
                prop_assert!(parent.news.tid == span.news.tid && outer_start <= start && start <= end && end <= outer_end);
            }
        }
    }
}
