//! `warpwatch doctor`: what works on this node, what does not, and the fix.

mod cluster;
mod gpus;
mod kernel;
mod outputs;

use std::time::Duration;

use anyhow::bail;
use serde::Serialize;
use serde_json::json;
use warpwatch_terminal::Client;
use warpwatch_terminal::text::{paragraph, print};

use crate::settings::Settings;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// The agent works, and misses something.
    Warning,
    Failed,
    /// It does not apply with these settings.
    Skipped,
}

#[derive(Debug, Serialize)]
struct Check {
    name: &'static str,
    status: Verdict,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Verdict::Ok, detail: detail.into(), fix: None }
    }

    fn skipped(name: &'static str, detail: impl Into<String>) -> Self {
        Self { status: Verdict::Skipped, ..Self::ok(name, detail) }
    }

    fn warning(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, status: Verdict::Warning, detail: detail.into(), fix: Some(fix.into()) }
    }

    fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Verdict::Failed, ..Self::warning(name, detail, fix) }
    }

    fn as_text(&self) -> String {
        let word = ["ok", "warning", "FAILED", "skipped"][self.status as usize];
        let fix = self.fix.as_ref().map(|fix| paragraph(&format!("{:19}Fix: ", ""), fix));
        paragraph(&format!("{word:<8}{:<11}", self.name), &self.detail) + &fix.unwrap_or_default()
    }
}

pub async fn run(settings: &Settings, json: bool) -> anyhow::Result<()> {
    let observation = async { Client::new(settings.listen)?.observe().await }.await;
    let cluster = cluster::check(settings).await;
    let mut checks = kernel::check(settings).await;
    checks.extend(gpus::check(settings, cluster.is_driver_paused, observation.as_ref().ok()).await);
    checks.extend(cluster.checks);
    checks.extend([outputs::otlp(settings).await, outputs::agent(settings, &observation)]);

    let failed = Vec::from_iter(checks.iter().filter(|check| check.status == Verdict::Failed).map(|check| check.name));
    print(match json {
        true => {
            format!("{:#}\n", json!({ "node": settings.pods.node_name, "ok": failed.is_empty(), "checks": checks }))
        }
        false => checks.iter().map(Check::as_text).collect(),
    })?;
    if !failed.is_empty() {
        bail!("these checks failed: {}", failed.join(", "));
    }
    Ok(())
}

/// `None` if it hangs, as a call into a broken driver can.
async fn patiently<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(work)).await.ok()?.ok()
}
