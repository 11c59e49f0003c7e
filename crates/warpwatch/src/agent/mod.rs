//! Starts the sources and the sinks, and stops them in the order that loses nothing.

mod cluster;
mod delivery;
mod events;
mod http;
mod hub;
mod push;
mod scrapers;
mod sources;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::future::join_all;
use rustix::process::{Resource, Rlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use warpwatch_pods::Kubelet;

use self::hub::Hub;
use self::sources::SourceThread;
use crate::settings::Settings;

const HOUSEKEEPING: Duration = Duration::from_millis(500);
const STARTUP_LIMIT: Duration = Duration::from_secs(30);
const LAST_REPORT_LIMIT: Duration = Duration::from_secs(2);
const DETACH_LIMIT: Duration = Duration::from_secs(20);
const LAST_EXPORT_LIMIT: Duration = Duration::from_secs(10);

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    info!("warpwatch {} on node {}", env!("CARGO_PKG_VERSION"), settings.pods.node_name);
    raise_descriptor_limit();
    let hub = Arc::new(Hub::new(&settings));

    if let Some(address) = settings.listen {
        let listener = http::bind(address).await.with_context(|| format!("--listen: cannot listen on {address}"))?;
        info!("listening on http://{}", listener.local_addr()?);
        tokio::spawn(http::serve(listener, hub.clone(), settings.cgroups.clone()));
    } else if settings.otlp.is_none() && settings.otlp_traces.is_none() {
        warn!("nothing is exported: --listen is off and OTEL_EXPORTER_OTLP_ENDPOINT is not set");
    }
    let kubelet =
        Kubelet::new(settings.pods.node_name.clone(), settings.pod_resources_socket, &settings.devices.host_root);
    let (farewell, detached) = oneshot::channel::<()>();
    let cuda = settings.cuda.then(|| SourceThread::cuda(hub.clone(), settings.probe, farewell)).transpose()?;
    let host = settings.host.map(|options| SourceThread::host(hub.clone(), options)).transpose()?;
    let drm = SourceThread::drm(hub.clone(), settings.devices.clone())?;
    let mut nvml = SourceThread::nvml(hub.clone(), settings.devices, settings.exit_if_nvml_fails_for)?;
    let [(stop_metrics, metrics_stopped), (stop_logs, logs_stopped), (stop_traces, traces_stopped)] =
        std::array::from_fn(|_| oneshot::channel());
    let pushing = [
        settings.otlp.map(|otlp| tokio::spawn(push::run(hub.clone(), otlp, metrics_stopped))),
        settings.otlp_logs.map(|logs| tokio::spawn(events::push(hub.clone(), logs, logs_stopped))),
        settings.otlp_traces.map(|spans| tokio::spawn(traces::push(hub.clone(), spans, traces_stopped))),
    ];

    let mut outcome = Ok(());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = keep_house(&hub) => {}
        _ = cluster::follow(&hub, &settings.pods, kubelet), if settings.kubernetes => {}
        () = nvml.gives_up(), if settings.exit_if_nvml_fails_for.is_some() => {
            outcome = Err(anyhow!("NVML no longer works, and --exit-if-nvml-fails-for asks for a restart"));
        }
    }
    info!("stopping");
    let last_reports = [cuda, Some(nvml), Some(drm), host].map(|source| source.map(SourceThread::finish));
    let _ = timeout(LAST_REPORT_LIMIT, join_all(last_reports.into_iter().flatten())).await;
    hub.keep_house(true);
    drop((stop_metrics, stop_logs, stop_traces));
    if timeout(LAST_EXPORT_LIMIT, join_all(pushing.into_iter().flatten())).await.is_err() {
        warn!("the last export did not end within {LAST_EXPORT_LIMIT:?}");
    }
    let _ = timeout(DETACH_LIMIT, detached).await;
    outcome
}

async fn keep_house(hub: &Hub) {
    let startup = async {
        sleep(STARTUP_LIMIT).await;
        hub.stop_waiting();
    };
    let rounds = async {
        loop {
            sleep(HOUSEKEEPING).await;
            hub.keep_house(false);
        }
    };
    tokio::join!(startup, rounds);
}

/// Each CPU, each probed file and, without uprobe_multi, each probe takes a descriptor.
pub fn raise_descriptor_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
