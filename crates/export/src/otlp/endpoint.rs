//! Where OTLP goes, and by which protocol.

use std::fmt;

use http::Uri;

const GRPC_PORT: u16 = 4317;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    HttpProtobuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Metrics,
    Logs,
    Traces,
}

impl Signal {
    pub fn name(self) -> &'static str {
        match self {
            Self::Metrics => "metrics",
            Self::Logs => "logs",
            Self::Traces => "traces",
        }
    }

    pub fn items(self) -> &'static str {
        match self {
            Self::Metrics => "points",
            Self::Logs => "log records",
            Self::Traces => "spans",
        }
    }

    pub fn grpc_method(self) -> &'static str {
        match self {
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// For gRPC only the scheme and the authority.
    pub uri: Uri,
    pub protocol: Protocol,
}

/// The settings that bear on what an endpoint's text means.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    pub signal: Signal,
    pub protocol: Option<Protocol>,
    pub insecure: bool,
    /// The signal's own variable is used as it is. The general one is a base.
    pub signal_specific: bool,
}

impl Endpoint {
    pub fn parse(text: &str, context: Context) -> Result<Self, String> {
        if text.contains('@') {
            return Err("must not hold credentials; put them in OTEL_EXPORTER_OTLP_HEADERS".into());
        }
        let bad = |why: &str| format!("{:?} {why}", text.split('?').next().unwrap_or_default());
        let assumed = if context.insecure { "http" } else { "https" };
        let (scheme, rest) = match text.split_once("://") {
            Some(("dns", rest)) if rest.starts_with('/') => (assumed.into(), &rest[1..]),
            Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
            None => (assumed.into(), text),
        };
        if scheme != "http" && scheme != "https" {
            return Err(bad("must start with http:// or https://"));
        }
        let uri: Uri = format!("{scheme}://{rest}").parse().map_err(|error| bad(&format!("is not a URL: {error}")))?;
        let authority =
            uri.authority().filter(|authority| !authority.host().is_empty()).ok_or_else(|| bad("has no host"))?;
        if authority.as_str() != authority.host() && authority.port_u16().is_none_or(|port| port == 0) {
            return Err(bad("has no valid port"));
        }
        if !authority.host().chars().all(|letter| letter.is_ascii_alphanumeric() || "-._:[]".contains(letter)) {
            return Err(bad("has no valid host"));
        }

        let by_port = if uri.port_u16() == Some(GRPC_PORT) { Protocol::Grpc } else { Protocol::HttpProtobuf };
        let protocol = context.protocol.unwrap_or(by_port);
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let path = match protocol {
            Protocol::Grpc => "/".into(),
            Protocol::HttpProtobuf if context.signal_specific => format!("{}{query}", uri.path()),
            Protocol::HttpProtobuf => {
                format!("{}/v1/{}{query}", uri.path().trim_end_matches('/'), context.signal.name())
            }
        };
        let uri = format!("{scheme}://{authority}{path}").parse().map_err(|_| bad("is not a URL"))?;
        Ok(Self { uri, protocol })
    }

    pub fn is_secure(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }
}

/// Without the query, which may hold a key.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.uri.to_string();
        let url = whole.split('?').next().unwrap_or_default();
        match self.protocol {
            Protocol::Grpc => write!(f, "{} (grpc)", url.trim_end_matches('/')),
            Protocol::HttpProtobuf => write!(f, "{url} (http/protobuf)"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::settings;

    fn resolved(variables: &[(&str, &str)]) -> String {
        settings(variables).unwrap().map_or("unset".into(), |settings| settings.destination.endpoint.to_string())
    }

    #[test]
    fn e1_the_general_endpoint_is_a_base_and_the_signals_own_is_untouched() {
        for (given, expected) in [
            ("http://h:1", "http://h:1/v1/metrics (http/protobuf)"),
            ("http://h:1/", "http://h:1/v1/metrics (http/protobuf)"),
            ("HTTP://h:1/otlp", "http://h:1/otlp/v1/metrics (http/protobuf)"),
            ("https://[::1]/?key=secret", "https://[::1]/v1/metrics (http/protobuf)"),
            ("h:1", "https://h:1/v1/metrics (http/protobuf)"),
            ("", "unset"),
        ] {
            assert_eq!(resolved(&[("ENDPOINT", given)]), expected);
        }
        let own = |url| resolved(&[("ENDPOINT", "http://other:4317"), ("METRICS_ENDPOINT", url)]);
        assert_eq!(own("http://h:1/custom"), "http://h:1/custom (http/protobuf)");
        assert_eq!(own("http://h:1"), "http://h:1/ (http/protobuf)");
    }

    #[test]
    fn the_port_picks_the_protocol_unless_one_is_given_and_a_scheme_beats_insecure() {
        assert_eq!(resolved(&[("ENDPOINT", "http://h:4317/")]), "http://h:4317 (grpc)");
        assert_eq!(resolved(&[("ENDPOINT", "dns:///h:4317")]), "https://h:4317 (grpc)");
        assert_eq!(resolved(&[("ENDPOINT", "h:4317"), ("INSECURE", "True")]), "http://h:4317 (grpc)");
        assert_eq!(resolved(&[("ENDPOINT", "https://h"), ("INSECURE", "1"), ("PROTOCOL", "GRPC")]), "https://h (grpc)");
        let overridden = [("ENDPOINT", "http://h:4317"), ("PROTOCOL", "grpc"), ("METRICS_PROTOCOL", "http/protobuf")];
        assert_eq!(resolved(&overridden), "http://h:4317/v1/metrics (http/protobuf)");
    }

    #[test]
    fn a_bad_endpoint_is_named_and_its_password_is_not() {
        for given in
            ["ftp://h", "http://", "http://h:99999", "http://h:port", "http://$(IP):1", "a b", "http://u:hunter2@h"]
        {
            let problem = settings(&[("ENDPOINT", given)]).unwrap_err();
            assert!(problem.starts_with("OTEL_EXPORTER_OTLP_ENDPOINT: ") && !problem.contains("hunter2"), "{problem}");
        }
    }

    proptest! {
        #[test]
        fn only_an_explicit_choice_gives_plain_text(text in "(https://|dns:///)?[a-z0-9:/.?#\\[\\]]{0,16}") {
            let context = Context { signal: Signal::Metrics, protocol: None, insecure: false, signal_specific: false };
            prop_assert!(Endpoint::parse(&text, context).map_or(true, |it| it.is_secure() || text.starts_with("http://")));
        }
    }
}
