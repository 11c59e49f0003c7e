//! A real Prometheus 3 on loopback, which scrapes each second and receives OTLP.

use std::fs;
use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::build::Workshop;
use crate::daemon::{Daemon, free_port};
use crate::{Point, Points, http, installed};

pub struct Prometheus {
    _daemon: Daemon,
    _files: Workshop,
    address: String,
}

impl Prometheus {
    /// What it scrapes from `ports` has this `job`.
    pub const JOB: &str = "scraped";

    pub fn start(ports: &[u16]) -> Self {
        let (files, address) = (Workshop::default(), format!("127.0.0.1:{}", free_port()));
        let targets = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
        let job = json!({"job_name": Self::JOB, "scrape_interval": "1s", "static_configs": [{"targets": targets}]});
        fs::write(files.path("config.yaml"), json!({"scrape_configs": [job]}).to_string())
            .expect("a writable directory");
        let daemon = Daemon::start(
            Command::new(installed::path("prometheus/prometheus"))
                .args(["--web.enable-otlp-receiver", "--web.listen-address", &address, "--config.file"])
                .arg(files.path("config.yaml"))
                .arg("--storage.tsdb.path")
                .arg(files.path("data")),
        );
        daemon.wait_for_log("Server is ready");
        Self { _daemon: daemon, _files: files, address }
    }

    pub fn promtool() -> Command {
        Command::new(installed::path("prometheus/promtool"))
    }

    pub fn otlp_endpoint(&self) -> String {
        format!("http://{}/api/v1/otlp", self.address)
    }

    #[track_caller]
    pub fn query(&self, expression: &str) -> Points {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(expression, NON_ALPHANUMERIC));
        let (status, body) = http::get(&self.address, "tests", &path).expect("Prometheus answers");
        assert_eq!(status, 200, "{expression}: {body}");
        let answer: Value = serde_json::from_str(&body).expect("JSON");
        let point = |series: &Value| {
            let mut point =
                Point { labels: serde_json::from_value(series["metric"].clone()).ok()?, ..Point::default() };
            point.name = point.labels.remove("__name__").unwrap_or_default();
            Some(Point { value: series["value"][1].as_str()?.parse().ok()?, ..point })
        };
        Points(answer["data"]["result"].as_array().and_then(|all| all.iter().map(point).collect()).expect("a vector"))
    }
}
