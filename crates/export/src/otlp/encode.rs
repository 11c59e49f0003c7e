//! Writes points as OTLP requests. The SDK's instruments cannot: they take no finished histogram and one resource.

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    self as proto, AggregationTemporality, DataPointFlags, exponential_histogram_data_point, number_data_point,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;
use warpwatch_model::{AttributeValue, Attributes, Kind, Number, Value};

use super::stream::Point;

/// Under both the 4 MiB of gRPC servers and the 1 MiB of common proxies.
pub const REQUEST_BYTES: usize = 1_000_000;
/// More than the tags and lengths that nest one message in the next can take.
pub const FRAMING_BYTES: usize = 16;

/// A request with as many of the first points as fit, at least one, and their number.
pub fn request(points: &[Point], exponential: bool) -> (ExportMetricsServiceRequest, usize) {
    let mut resources: Vec<proto::ResourceMetrics> = Vec::new();
    let (mut size, mut taken) = (0, 0);
    for (at, point) in points.iter().enumerate() {
        let previous = points[..at].last().filter(|previous| previous.owner.resource == point.owner.resource);
        let new_resource = previous.is_none().then(|| resource_metrics(&point.owner.resource));
        let same_metric = previous.is_some_and(|previous| previous.series.metric == point.series.metric);
        let data = data(point, exponential);
        let added =
            if same_metric { proto::Metric { data: Some(data), ..Default::default() } } else { metric(point, data) };

        size += new_resource.as_ref().map_or(0, |resource| resource.encoded_len() + FRAMING_BYTES);
        size += added.encoded_len() + FRAMING_BYTES;
        if size > REQUEST_BYTES && taken > 0 {
            break;
        }
        resources.extend(new_resource);
        let Some(current) = resources.last_mut() else { continue };
        let metrics = &mut current.scope_metrics[0].metrics;
        match metrics.last_mut().filter(|_| same_metric) {
            Some(open) => append(&mut open.data, added.data),
            None => metrics.push(added),
        }
        taken += 1;
    }
    (ExportMetricsServiceRequest { resource_metrics: resources }, taken)
}

fn resource_metrics(attributes: &Attributes) -> proto::ResourceMetrics {
    proto::ResourceMetrics {
        resource: Some(resource(attributes)),
        scope_metrics: vec![proto::ScopeMetrics { scope: Some(scope()), ..Default::default() }],
        ..Default::default()
    }
}

pub fn resource(attributes: &Attributes) -> Resource {
    Resource { attributes: key_values(attributes), ..Default::default() }
}

pub fn scope() -> InstrumentationScope {
    InstrumentationScope { name: "warpwatch".into(), version: env!("CARGO_PKG_VERSION").into(), ..Default::default() }
}

fn metric(point: &Point, data: Data) -> proto::Metric {
    let definition = point.series.metric.definition();
    let (name, description, unit) = (definition.name.into(), definition.description.into(), definition.unit.into());
    proto::Metric { name, description, unit, data: Some(data), ..Default::default() }
}

fn data(point: &Point, exponential: bool) -> Data {
    let kind = point.series.metric.definition().kind;
    let attributes = key_values(&point.owner.labels.overlaid(&point.series.attributes));
    let (start_time_unix_nano, time_unix_nano) = (point.start_unix_nanos, point.unix_nanos);
    let flags = if point.is_last() { DataPointFlags::NoRecordedValueMask as u32 } else { 0 };
    let temporality = if point.is_delta { AggregationTemporality::Delta } else { AggregationTemporality::Cumulative };
    let aggregation_temporality = temporality as i32;

    match (&point.value, kind) {
        (Value::Histogram(histogram), Kind::Histogram(layout)) if exponential => {
            let (offset, bucket_counts) = histogram.exponential_counts();
            let point = proto::ExponentialHistogramDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                flags,
                count: histogram.count(),
                sum: Some(histogram.sum()),
                scale: layout.scale().into(),
                zero_count: histogram.zero_count(),
                positive: Some(exponential_histogram_data_point::Buckets { offset, bucket_counts }),
                ..Default::default()
            };
            Data::ExponentialHistogram(proto::ExponentialHistogram {
                data_points: vec![point],
                aggregation_temporality,
            })
        }
        (Value::Histogram(histogram), Kind::Histogram(layout)) => {
            let point = proto::HistogramDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                flags,
                count: histogram.count(),
                sum: Some(histogram.sum()),
                bucket_counts: histogram.explicit_counts(layout),
                explicit_bounds: layout.bounds().collect(),
                ..Default::default()
            };
            Data::Histogram(proto::Histogram { data_points: vec![point], aggregation_temporality })
        }
        (value, _) => {
            let value = Some(match value {
                Value::Number(Number::Integer(integer)) => number_data_point::Value::AsInt(*integer),
                other => number_data_point::Value::AsDouble(other.magnitude()),
            });
            let data_points = vec![proto::NumberDataPoint {
                attributes,
                start_time_unix_nano,
                time_unix_nano,
                flags,
                value,
                ..Default::default()
            }];
            match kind {
                Kind::Gauge => Data::Gauge(proto::Gauge { data_points }),
                _ => Data::Sum(proto::Sum { data_points, aggregation_temporality, is_monotonic: kind != Kind::UpDown }),
            }
        }
    }
}

fn append(open: &mut Option<Data>, more: Option<Data>) {
    match (open, more) {
        (Some(Data::Gauge(open)), Some(Data::Gauge(more))) => open.data_points.extend(more.data_points),
        (Some(Data::Sum(open)), Some(Data::Sum(more))) => open.data_points.extend(more.data_points),
        (Some(Data::Histogram(open)), Some(Data::Histogram(more))) => open.data_points.extend(more.data_points),
        (Some(Data::ExponentialHistogram(open)), Some(Data::ExponentialHistogram(more))) => {
            open.data_points.extend(more.data_points);
        }
        _ => debug_assert!(false, "a metric's points are all of one kind"),
    }
}

pub fn key_values(attributes: &Attributes) -> Vec<KeyValue> {
    let convert = |(key, value): (&str, &AttributeValue)| {
        let value = match value {
            AttributeValue::Integer(integer) => opentelemetry::Value::from(*integer),
            AttributeValue::Text(text) => opentelemetry::Value::from(text.clone()),
        };
        KeyValue { key: key.into(), value: Some(value.into()), ..Default::default() }
    };
    attributes.iter().map(convert).collect()
}
