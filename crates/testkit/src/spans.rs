//! Spans as a viewer would show them, from OTLP or from a trace file.

use std::collections::{BTreeMap, HashMap};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use serde_json::Value;

use crate::points::labels;

#[derive(Clone, Debug, Default)]
pub struct Span {
    /// Its name after those of its ancestors, parted by ` > `.
    pub path: String,
    pub start_nanos: u64,
    pub end_nanos: u64,
    pub failed: bool,
    pub attributes: BTreeMap<String, String>,
    pub resource: BTreeMap<String, String>,
}

impl Span {
    /// A parent must come before its children.
    pub fn from_otlp(requests: impl IntoIterator<Item = ExportTraceServiceRequest>) -> Vec<Self> {
        let (mut spans, mut paths) = (Vec::new(), HashMap::new());
        for group in requests.into_iter().flat_map(|request| request.resource_spans) {
            let resource = labels(&group.resource.unwrap_or_default().attributes);
            for span in group.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                let path = match span.parent_span_id.is_empty() {
                    true => span.name,
                    false => format!("{} > {}", paths[&(span.trace_id.clone(), span.parent_span_id)], span.name),
                };
                assert!(paths.insert((span.trace_id, span.span_id), path.clone()).is_none(), "{path} came twice");
                spans.push(Self {
                    path,
                    start_nanos: span.start_time_unix_nano,
                    end_nanos: span.end_time_unix_nano,
                    failed: span.status.is_some_and(|status| status.code == 2),
                    attributes: labels(&span.attributes),
                    resource: resource.clone(),
                });
            }
        }
        spans
    }

    /// That format has no parents: a span lies under those of its thread that hold its time.
    pub fn from_chrome(file: &Value) -> Vec<Self> {
        let (mut spans, mut stacks) = (Vec::<Self>::new(), HashMap::<_, Vec<usize>>::new());
        let texts = |object: &Value| {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
            object.as_object().expect("an object").iter().map(|(key, value)| (key.clone(), text(value))).collect()
        };
        for event in file["traceEvents"].as_array().expect("a list").iter().filter(|event| event["ph"] == "X") {
            let nanos = |key| (event[key].as_f64().expect("a number") * 1e3).round() as u64;
            let (start_nanos, end_nanos) = (nanos("ts"), nanos("ts") + nanos("dur"));
            let (name, stack) =
                (event["name"].as_str().expect("a name"), stacks.entry(event["tid"].as_u64()).or_default());
            stack.retain(|&outer| spans[outer].end_nanos >= start_nanos);
            assert!(stack.iter().all(|&outer| spans[outer].end_nanos >= end_nanos), "{event} overlaps another");
            let processes = file["otherData"]["processes"].as_array().expect("a list");
            let process = processes.iter().find(|process| process["process.pid"] == event["pid"]).expect("its process");
            let path = stack.last().map_or(name.into(), |&parent| format!("{} > {name}", spans[parent].path));
            let (attributes, resource) = (texts(&event["args"]), texts(process));
            stack.push(spans.len());
            spans.push(Self { path, start_nanos, end_nanos, failed: false, attributes, resource });
        }
        spans
    }

    /// Its path and its attributes.
    pub fn line(&self) -> String {
        self.attributes.iter().fold(self.path.clone(), |line, (key, value)| format!("{line} {key}={value}"))
    }
}
