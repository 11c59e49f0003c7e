//! Sends each window as one OTLP trace, whose root is the window itself.

use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self as proto, ResourceSpans, ScopeSpans};
use prost::Message;
use warpwatch_model::{Attributes, Trace, keys};

use super::sender::Sender;
use super::{Destination, Outcome, encode};

const ROOT_NAME: &str = "warpwatch.window";

/// A trace on its way. Its ids stay the same however often it is tried.
pub struct Outgoing {
    resource: Attributes,
    trace: Trace,
    trace_id: u128,
    root_id: u64,
    /// The root is the first.
    settled: usize,
}

pub struct TraceExporter(Sender);

impl TraceExporter {
    pub fn new(destination: Destination) -> Self {
        Self(Sender::new(destination))
    }

    /// What fails stays in `outgoing`.
    pub async fn export(&mut self, outgoing: &mut Outgoing) -> Outcome {
        let mut outcome = Outcome::new();
        while outgoing.unsent() > 0 {
            let (request, count) = outgoing.request();
            let refusal = |response: ExportTraceServiceResponse| {
                response.partial_success.map(|partial| (partial.rejected_spans, partial.error_message))
            };
            if !self.0.send(&request, count, None, refusal, &mut outcome).await {
                break;
            }
            outgoing.settled += count;
        }
        outcome.failed = outgoing.unsent() as u64;
        outcome
    }
}

impl Outgoing {
    pub fn new(resource: Attributes, trace: Trace) -> Self {
        // Zero is no id, and the spans' follow the root's.
        Self { resource, trace, trace_id: fastrand::u128(1..), root_id: fastrand::u64(1..1 << 63), settled: 0 }
    }

    /// How many spans are left.
    pub fn unsent(&self) -> usize {
        self.trace.spans.len() + 1 - self.settled
    }

    /// With as many of the unsent spans as fit, at least one, and their number.
    fn request(&self) -> (ExportTraceServiceRequest, usize) {
        let resource = encode::resource(&self.resource);
        let (mut size, mut spans) = (resource.encoded_len(), Vec::new());
        for span in (self.settled..=self.trace.spans.len()).map(|number| self.span(number)) {
            size += span.encoded_len() + encode::FRAMING_BYTES;
            if size > encode::REQUEST_BYTES && !spans.is_empty() {
                break;
            }
            spans.push(span);
        }
        let count = spans.len();
        let scope_spans = vec![ScopeSpans { scope: Some(encode::scope()), spans, ..Default::default() }];
        let resource_spans = vec![ResourceSpans { resource: Some(resource), scope_spans, ..Default::default() }];
        (ExportTraceServiceRequest { resource_spans }, count)
    }

    fn span(&self, number: usize) -> proto::Span {
        let id = |number: usize| (self.root_id + number as u64).to_be_bytes().to_vec();
        let common = proto::Span {
            trace_id: self.trace_id.to_be_bytes().into(),
            span_id: id(number),
            kind: SpanKind::Internal.into(),
            ..Default::default()
        };
        let Some(span) = number.checked_sub(1).map(|index| &self.trace.spans[index]) else {
            let attributes = Attributes::of(keys::PROCESS_PID, self.trace.process.pid)
                .with(keys::DROPPED_CALLS, self.trace.dropped_calls)
                .with_optional(keys::EXECUTABLE_NAME, self.trace.process.executable.as_deref())
                .with_optional(keys::TRACE_NOTE, self.trace.note.as_deref());
            return proto::Span {
                name: ROOT_NAME.into(),
                start_time_unix_nano: self.trace.start_unix_nanos,
                end_time_unix_nano: self.trace.end_unix_nanos,
                attributes: encode::key_values(&attributes),
                ..common
            };
        };
        let attributes =
            span.attributes.clone().with(keys::THREAD_ID, span.thread).with(keys::SPAN_CATEGORY, span.category.name());
        let failure = |name: &str| proto::Status { code: StatusCode::Error.into(), message: name.into() };
        proto::Span {
            name: span.name.to_string(),
            parent_span_id: id(span.parent.map_or(0, |parent| parent as usize + 1)),
            start_time_unix_nano: span.start_unix_nanos,
            end_time_unix_nano: span.end_unix_nanos,
            attributes: encode::key_values(&attributes),
            status: span.attributes.text(keys::ERROR_TYPE).map(failure),
            ..common
        }
    }
}
