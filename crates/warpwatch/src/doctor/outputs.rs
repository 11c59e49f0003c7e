//! Whether the numbers get out: to the OTLP receiver, and from an agent that runs.

use warpwatch_export::otlp::Exporter;
use warpwatch_model::{Metric, Observation, Source, Status, keys};

use super::Check;
use crate::settings::Settings;

pub async fn otlp(settings: &Settings) -> Check {
    let Some(otlp) = &settings.otlp else {
        return Check::skipped("otlp", "Nothing is pushed; see OTEL_EXPORTER_OTLP_ENDPOINT.");
    };
    match Exporter::new(otlp.clone()).knock().await {
        Status::Up => Check::ok("otlp", format!("{} accepts an empty export.", otlp.destination.endpoint)),
        Status::Down(reason) => Check::failed(
            "otlp",
            format!("{reason}."),
            "Check the endpoint's host and scheme, its protocol (usually grpc on 4317 and http/protobuf on 4318), and \
             its headers and certificates.",
        ),
    }
}

pub fn agent(settings: &Settings, observation: &Result<Observation, String>) -> Check {
    let observation = match observation {
        Ok(observation) => observation,
        Err(reason) if settings.listen.is_none() => return Check::skipped("agent", format!("{reason}.")),
        Err(reason) => {
            let (cause, _) = reason.rsplit_once("; ").unwrap_or((reason, ""));
            return Check::warning(
                "agent",
                format!("{cause}."),
                "Start it with `warpwatch`, or give this command its --listen.",
            );
        }
    };
    let all = observation.snapshot.select();
    let has_other_gpus = all.devices().values().any(|device| device.identity.text(keys::HW_VENDOR) != Some("NVIDIA"));
    let down = observation.sources.iter().filter_map(|(source, status)| match status {
        Some(Status::Down(reason)) if *source != Source::Nvml || !has_other_gpus => {
            Some(format!("{} is down: {reason}", source.name()))
        }
        _ => None,
    });
    let losses = all.of(Metric::Dropped).by(keys::REASON).into_iter();
    let losses =
        losses.filter_map(|(reason, it)| it.sum().filter(|&sum| sum > 0.0).map(|sum| format!("{sum} for {reason}")));
    match (Vec::from_iter(down).join("; "), Vec::from_iter(losses).join(", ")) {
        (down, _) if !down.is_empty() => Check::warning(
            "agent",
            format!("It runs, but {down}."),
            "Mend what failed above. If nothing did, the agent has other settings or privileges than this command.",
        ),
        (_, losses) if !losses.is_empty() => Check::warning(
            "agent",
            format!("It runs, and since it started has dropped {losses}."),
            "If these grow, see warpwatch.dropped in docs/metrics.md for the limit behind each.",
        ),
        _ => Check::ok("agent", format!("Version {} runs, and its sources are up.", observation.version)),
    }
}
