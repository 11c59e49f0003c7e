//! The Prometheus text format, with the names and labels that Prometheus would make of the same data over OTLP.

use std::collections::BTreeMap;
use std::fmt::Write;

use warpwatch_model::{Attributes, Kind, Metric, Snapshot, Value};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(snapshot: &Snapshot) -> String {
    let mut text =
        String::from("# HELP target_info Attributes of the node and of each workload.\n# TYPE target_info gauge\n");
    let mut families: BTreeMap<Metric, (String, String)> = BTreeMap::new();
    for resource in snapshot.resources.iter().filter(|resource| !resource.awaiting_delivery) {
        write_line(&mut text, "target_info", "", &labels(&resource.attributes), 1);
        for series in &resource.series {
            let definition = series.metric.definition();
            let (name, lines) =
                families.entry(series.metric).or_insert_with(|| (definition.prometheus_name(), String::new()));
            write_series(
                lines,
                name,
                definition.kind,
                &labels(&resource.labels.overlaid(&series.attributes)),
                &series.value,
            );
        }
    }
    for (metric, (name, lines)) in families {
        let definition = metric.definition();
        let _ = write!(
            text,
            "# HELP {name} {}\n# TYPE {name} {}\n{lines}",
            definition.description,
            type_of(definition.kind)
        );
    }
    text
}

fn type_of(kind: Kind) -> &'static str {
    match kind {
        Kind::Counter | Kind::Meter => "counter",
        Kind::Histogram(_) => "histogram",
        Kind::UpDown | Kind::Gauge => "gauge",
    }
}

fn write_series(text: &mut String, name: &str, kind: Kind, labels: &str, value: &Value) {
    match (value, kind) {
        (Value::Histogram(histogram), Kind::Histogram(layout)) => {
            let bounds = layout.bounds().map(|bound| bound.to_string()).chain(["+Inf".into()]);
            let separator = if labels.is_empty() { "" } else { "," };
            let mut running = 0u64;
            for (bound, count) in bounds.zip(histogram.explicit_counts(layout)) {
                running = running.saturating_add(count);
                write_line(text, name, "_bucket", &format!("{labels}{separator}le=\"{bound}\""), running);
            }
            write_line(text, name, "_sum", labels, histogram.sum());
            write_line(text, name, "_count", labels, running);
        }
        (Value::Number(number), _) => write_line(text, name, "", labels, number),
        (Value::Histogram(_), _) => {}
    }
}

fn write_line(text: &mut String, name: &str, suffix: &str, labels: &str, value: impl std::fmt::Display) {
    let _ = writeln!(text, "{name}{suffix}{{{labels}}} {value}");
}

fn labels(attributes: &Attributes) -> String {
    // Two keys can come to one name. OpenTelemetry's translation then joins their values.
    let mut values: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (key, value) in attributes.iter() {
        let escaped = value.to_string().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        values.entry(label_name(key)).or_default().push(escaped);
    }
    values.iter().map(|(name, values)| format!("{name}=\"{}\"", values.join(";"))).collect::<Vec<_>>().join(",")
}

fn label_name(key: &str) -> String {
    let name: String = key.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) { name } else { format!("key_{name}") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use warpwatch_model::Histogram;

    use super::*;
    use crate::testing::{pod, series, snapshot};

    #[test]
    fn a_family_is_written_once_with_all_its_workloads() {
        let launches = |name, count: u64| pod(name, vec![series(Metric::KernelLaunches, count)]);
        let ended = warpwatch_model::Resource { awaiting_delivery: true, ..launches("ended", 1) };
        let text = render(&snapshot(2, vec![launches("a", 9_007_199_254_740_993), ended, launches("b", 2)]));
        assert!(text.ends_with(
            "# TYPE gpu_cuda_kernel_launch_calls_total counter\n\
             gpu_cuda_kernel_launch_calls_total{k8s_pod_name=\"a\"} 9007199254740993\n\
             gpu_cuda_kernel_launch_calls_total{k8s_pod_name=\"b\"} 2\n"
        ));
        assert!(text.contains("target_info{host_name=\"n1\",k8s_pod_name=\"a\"} 1\n"));
    }

    #[test]
    fn buckets_are_cumulative_and_end_with_the_count() {
        let mut blocks = Histogram::of(Some(7), 3, 768.0);
        blocks.merge(&Histogram::of(Some(11), 1, 4096.0));
        let text = render(&snapshot(2, vec![pod("a", vec![series(Metric::BlockSize, blocks)])]));
        for (suffix, label, value) in [
            ("bucket", ",le=\"128\"", 0),
            ("bucket", ",le=\"256\"", 3),
            ("bucket", ",le=\"1024\"", 3),
            ("bucket", ",le=\"+Inf\"", 4),
            ("sum", "", 4864),
            ("count", "", 4),
        ] {
            let line = format!("gpu_cuda_kernel_block_size_{suffix}{{k8s_pod_name=\"a\"{label}}} {value}\n");
            assert!(text.contains(&line), "{line}");
        }
    }

    #[test]
    fn keys_become_valid_and_distinct_names() {
        let attributes = Attributes::of("a.b", "1").with("a_b", "2").with("9é", "3").with("__name__", "4");
        assert_eq!(labels(&attributes), r#"a_b="1;2",key_9_="3",key___name__="4""#);
    }

    proptest! {
        #[test]
        fn a_workloads_text_stays_inside_its_label(name in "[a\\\\n\n\"{},= ]{0,12}") {
            let written = labels(&Attributes::of("name", name.as_str()));
            // Within quotes, the format's escapes are JSON's.
            prop_assert_eq!(serde_json::from_str::<String>(&written["name=".len()..]).unwrap(), name);
        }
    }
}
