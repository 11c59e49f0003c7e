//! Writes traces in Chrome's JSON format, which Perfetto opens.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use warpwatch_model::{Attributes, Span, Trace, keys};

/// Each trace comes with its workload's resource. Times count from the start of the first, because viewers read them
/// as floating-point microseconds, in which Unix time has no room for nanoseconds.
pub fn write(mut output: impl Write, traces: &[(Attributes, Trace)]) -> io::Result<()> {
    let origin = traces.iter().map(|(_, trace)| trace.start_unix_nanos).min().unwrap_or_default();
    let processes = Vec::from_iter(traces.iter().map(|(resource, trace)| {
        let attributes = (resource.clone().with(keys::PROCESS_PID, trace.process.pid))
            .with(keys::DROPPED_CALLS, trace.dropped_calls)
            .with_optional(keys::TRACE_NOTE, trace.note.as_deref());
        object(&attributes)
    }));
    let about = json!({"start_unix_nanos": origin.to_string(), "processes": processes});
    write!(output, r#"{{"displayTimeUnit":"ns","otherData":{about},"traceEvents":["#)?;
    let events = traces.iter().flat_map(|(resource, trace)| {
        let pid = trace.process.pid;
        let name = json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": title(resource, trace)}});
        [name].into_iter().chain(trace.spans.iter().map(move |span| event(span, pid, origin)))
    });
    for (at, event) in events.enumerate() {
        write!(output, "{}\n{event}", if at == 0 { "" } else { "," })?;
    }
    writeln!(output, "\n]}}")?;
    output.flush()
}

fn event(span: &Span, pid: u32, origin: u64) -> Value {
    let microseconds = |from: u64, to: u64| to.saturating_sub(from) as f64 / 1e3;
    json!({
        "ph": "X",
        "name": &*span.name,
        "cat": span.category.name(),
        "pid": pid,
        "tid": span.thread,
        "ts": microseconds(origin, span.start_unix_nanos),
        "dur": microseconds(span.start_unix_nanos, span.end_unix_nanos),
        "args": object(&span.attributes),
    })
}

fn title(resource: &Attributes, trace: &Trace) -> String {
    let program = trace.process.executable.as_deref().unwrap_or("process");
    match (resource.text(keys::NAMESPACE_NAME), resource.text(keys::POD_NAME)) {
        (Some(namespace), Some(pod)) => format!("{namespace}/{pod} {program}"),
        _ => program.into(),
    }
}

fn object(attributes: &Attributes) -> Map<String, Value> {
    attributes.iter().map(|(key, value)| (key.into(), json!(value))).collect()
}
