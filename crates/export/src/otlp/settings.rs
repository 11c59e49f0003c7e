//! The `OTEL_*` variables that govern the export of metrics, as the OpenTelemetry specification defines them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry_otlp::{Compression, OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT};
use opentelemetry_sdk::metrics::Temporality;
use warpwatch_model::settings::{self, Given, Reader, boolean, choice};

use super::endpoint::{Context, Endpoint, Protocol};
use super::tls::{self, TlsFiles};

const NO_LIMIT: Duration = Duration::from_secs(365 * 24 * 3600);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Settings {
    pub endpoint: Endpoint,
    pub interval: Duration,
    /// For one request with its retries.
    pub(super) request_timeout: Duration,
    /// For all of one export's requests.
    pub(super) export_timeout: Duration,
    pub(super) headers: HeaderMap,
    pub(super) tls: TlsFiles,
    pub(super) compression: Option<Compression>,
    pub(super) temporality: Temporality,
    pub(super) exponential_histograms: bool,
}

impl Settings {
    /// `None` where nothing is to be pushed. Mistakes go to the reader.
    pub fn read(reader: &mut Reader) -> Option<Self> {
        let wanted = reader.parse_variable(&["OTEL_METRICS_EXPORTER"], lists_otlp).unwrap_or(true);
        if !wanted || reader.parse_variable(&["OTEL_SDK_DISABLED"], boolean) == Some(true) {
            return None;
        }
        let endpoint = read_endpoint(reader);
        let interval = reader.parse_variable(&["OTEL_METRIC_EXPORT_INTERVAL"], interval);
        let request_timeout = option(reader, "TIMEOUT", timeout).unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT);
        let export_timeout = reader.parse_variable(&["OTEL_METRIC_EXPORT_TIMEOUT"], timeout);
        let headers = option(reader, "HEADERS", headers).unwrap_or_default();
        let tls = read_tls(reader);
        let compression =
            option(reader, "COMPRESSION", |text| choice(text, &[("gzip", Some(Compression::Gzip)), ("none", None)]));
        let temporality = reader.parse_variable(&["OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"], |text| {
            use Temporality::{Cumulative, Delta, LowMemory};
            choice(text, &[("cumulative", Cumulative), ("delta", Delta), ("lowmemory", LowMemory)])
        });
        let exponential = reader
            .parse_variable(&["OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION"], |text| {
                choice(text, &[("explicit_bucket_histogram", false), ("base2_exponential_bucket_histogram", true)])
            });
        Some(Self {
            endpoint: endpoint?,
            interval: interval.unwrap_or(Duration::from_secs(60)),
            request_timeout,
            export_timeout: export_timeout.unwrap_or(request_timeout.max(Duration::from_secs(30))),
            headers,
            tls,
            compression: compression.flatten(),
            temporality: temporality.unwrap_or_default(),
            exponential_histograms: exponential.unwrap_or(false),
        })
    }
}

/// The variable for metrics, or else the one for all signals.
fn given(reader: &mut Reader, name: &str) -> Option<Given> {
    reader.variable(&[&format!("OTEL_EXPORTER_OTLP_METRICS_{name}"), &format!("OTEL_EXPORTER_OTLP_{name}")])
}

fn option<T>(reader: &mut Reader, name: &str, parser: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
    let given = given(reader, name);
    reader.parse(given, parser)
}

fn read_endpoint(reader: &mut Reader) -> Option<Endpoint> {
    let protocols =
        [("grpc", Protocol::Grpc), ("http/protobuf", Protocol::HttpProtobuf), ("http", Protocol::HttpProtobuf)];
    let protocol = option(reader, "PROTOCOL", |text| choice(text, &protocols));
    let insecure = option(reader, "INSECURE", boolean).unwrap_or(false);
    let given = given(reader, "ENDPOINT")?;
    let context = Context { protocol, insecure, signal_specific: given.origin != OTEL_EXPORTER_OTLP_ENDPOINT };
    reader.parse(Some(given), |text| Endpoint::parse(text, context))
}

fn read_tls(reader: &mut Reader) -> TlsFiles {
    fn file<T>(load: fn(&Path) -> Result<T, String>) -> impl Fn(&str) -> Result<PathBuf, String> {
        move |text| load(text.as_ref()).map(|_| text.into())
    }
    let authority = option(reader, "CERTIFICATE", file(tls::authority));
    let (chain, key) = (given(reader, "CLIENT_CERTIFICATE"), given(reader, "CLIENT_KEY"));
    match (&chain, &key) {
        (Some(chain), None) => reader.complain(&chain.origin, "needs OTEL_EXPORTER_OTLP_CLIENT_KEY too"),
        (None, Some(key)) => reader.complain(&key.origin, "needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too"),
        _ => {}
    }
    let client = reader.parse(chain, file(tls::certificates)).zip(reader.parse(key.clone(), file(tls::private_key)));
    let files = TlsFiles { authority, client };
    reader.parse(key.filter(|_| files.client.is_some()), |_| files.load());
    files
}

fn lists_otlp(text: &str) -> Result<bool, String> {
    let known = ["otlp", "none", "prometheus", "console", "logging", "otlp/stdout"].map(|name| (name, name == "otlp"));
    text.split(',').try_fold(false, |found, name| Ok(found | choice(name.trim(), &known)?))
}

fn timeout(text: &str) -> Result<Duration, String> {
    settings::duration(text, Duration::from_millis(1)).map(|limit| if limit.is_zero() { NO_LIMIT } else { limit })
}

fn interval(text: &str) -> Result<Duration, String> {
    match settings::duration(text, Duration::from_millis(1))? {
        short if short < SHORTEST_INTERVAL => {
            Err(format!("{text:?} means {short:?}; the least is {SHORTEST_INTERVAL:?}"))
        }
        interval => Ok(interval),
    }
}

fn headers(text: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (position, (name, value)) in (1..).zip(settings::pairs(text)?) {
        let name = HeaderName::try_from(name).map_err(|_| format!("entry {position} has no valid header name"))?;
        let mut value =
            HeaderValue::try_from(value).map_err(|_| format!("entry {position} has no valid header value"))?;
        value.set_sensitive(true);
        headers.try_append(name, value).map_err(|_| "has too many entries")?;
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::settings;

    fn with_endpoint(variables: &[(&str, &str)]) -> Result<Option<Settings>, String> {
        settings(&[variables, &[("ENDPOINT", "http://h")]].concat())
    }

    #[test]
    fn the_variable_for_metrics_beats_the_general_one() {
        let general = [("HEADERS", "a=1"), ("TIMEOUT", "1"), ("COMPRESSION", "gzip")];
        let own = [("METRICS_HEADERS", "B=x%20y"), ("METRICS_TIMEOUT", "2500"), ("METRICS_COMPRESSION", "None")];
        let found = with_endpoint(&[general, own].concat()).unwrap().unwrap();
        assert_eq!((found.headers.len(), found.headers["b"].to_str().unwrap()), (1, "x y"));
        assert_eq!((found.request_timeout, found.compression), (Duration::from_millis(2500), None));
        assert!(!format!("{found:?}").contains("x y"));
    }

    #[test]
    fn defaults_are_the_specifications_and_a_zero_timeout_is_none() {
        let found = with_endpoint(&[]).unwrap().unwrap();
        assert_eq!([found.interval, found.request_timeout, found.export_timeout].map(|it| it.as_secs()), [60, 10, 30]);
        assert_eq!(with_endpoint(&[("TIMEOUT", "0")]).unwrap().unwrap().request_timeout, NO_LIMIT);
    }

    #[test]
    fn the_standard_switches_turn_pushing_off() {
        for switch in [("OTEL_SDK_DISABLED", "true"), ("OTEL_METRICS_EXPORTER", "none")] {
            assert!(with_endpoint(&[switch]).unwrap().is_none());
        }
        assert!(with_endpoint(&[("OTEL_METRICS_EXPORTER", "prometheus, OTLP")]).unwrap().is_some());
    }

    #[test]
    fn every_bad_setting_is_named_and_no_secret_is_shown() {
        let bad = [
            ("PROTOCOL", "http/json"),
            ("OTEL_METRICS_EXPORTER", "otpl"),
            ("INSECURE", "perhaps"),
            ("METRICS_TIMEOUT", "-5"),
            ("HEADERS", "Authorization: Bearer hunter2=="),
            ("COMPRESSION", "lz4"),
            ("CERTIFICATE", "/nonexistent/ca.pem"),
            ("CLIENT_KEY", "-----BEGIN PRIVATE KEY----- hunter2"),
            ("METRICS_TEMPORALITY_PREFERENCE", "gauge"),
            ("METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "summary"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "15"),
        ];
        let problems = with_endpoint(&bad).unwrap_err();
        for (name, _) in bad {
            assert!(problems.contains(&format!("{name}: ")), "{name} in {problems}");
        }
        assert!(!problems.contains("hunter2"), "{problems}");
    }
}
