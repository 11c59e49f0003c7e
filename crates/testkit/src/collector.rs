//! The real OpenTelemetry Collector on loopback, writing what it receives to a file.

use std::fs;
use std::process::Command;

use prost::Message;
use serde_json::json;
use tempfile::TempDir;

use crate::daemon::{Daemon, free_port};
use crate::{LogRecord, Pki, Points, Span, installed};

pub struct Collector {
    _daemon: Daemon,
    directory: TempDir,
    scheme: &'static str,
    pub grpc_port: u16,
    http_port: u16,
}

impl Collector {
    /// With `pki` it speaks TLS, and demands a client certificate.
    pub fn start(pki: Option<&Pki>) -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let (grpc_port, http_port) = (free_port(), free_port());
        let server = |port: u16| {
            let mut server = json!({"endpoint": format!("127.0.0.1:{port}")});
            if let Some(pki) = pki {
                let [cert_file, key_file, client_ca_file] =
                    ["server.crt", "server.key", "ca.crt"].map(|name| pki.file(name));
                server["tls"] = json!({"cert_file": cert_file, "key_file": key_file, "client_ca_file": client_ca_file});
            }
            server
        };
        let file = |name| json!({"path": directory.path().join(name), "format": "proto", "flush_interval": "50ms"});
        let pipeline = |exporter| json!({"receivers": ["otlp"], "exporters": [exporter]});
        let config = json!({
            "receivers": {"otlp": {"protocols": {"grpc": server(grpc_port), "http": server(http_port)}}},
            "exporters": {"file/metrics": file("metrics"), "file/logs": file("logs"), "file/traces": file("traces")},
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"metrics": pipeline("file/metrics"), "logs": pipeline("file/logs"), "traces": pipeline("file/traces")},
            },
        });
        let config_file = directory.path().join("config.yaml");
        fs::write(&config_file, config.to_string()).expect("a writable directory");
        let daemon = Daemon::start(Command::new(installed::path("collector/otelcol")).arg("--config").arg(config_file));
        daemon.wait_for_log("Everything is ready");
        Self { _daemon: daemon, directory, scheme: if pki.is_some() { "https" } else { "http" }, grpc_port, http_port }
    }

    pub fn endpoint(&self, protocol: &str) -> String {
        format!("{}://127.0.0.1:{}", self.scheme, if protocol == "grpc" { self.grpc_port } else { self.http_port })
    }

    /// Oldest first.
    pub fn points(&self) -> Points {
        let mut points = Points::default();
        self.received("metrics").into_iter().for_each(|request| points.add_otlp(request));
        points
    }

    pub fn logs(&self) -> Vec<LogRecord> {
        self.received("logs").into_iter().flat_map(LogRecord::from_otlp).collect()
    }

    pub fn spans(&self) -> Vec<Span> {
        Span::from_otlp(self.received("traces"))
    }

    fn received<M: Message + Default>(&self, signal: &str) -> Vec<M> {
        let file = fs::read(self.directory.path().join(signal)).unwrap_or_default();
        let (mut messages, mut rest) = (Vec::new(), file.as_slice());
        // Each message follows its length. The last may be half written.
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((message, after)) = after.split_at_checked(u32::from_be_bytes(*length) as usize)
        {
            messages.push(M::decode(message).expect("protobuf"));
            rest = after;
        }
        messages
    }
}
