//! `warpwatch inspect`: how one process is attributed and probed.

use std::fmt::Write as _;

use anyhow::Context;
use serde_json::json;
use warpwatch_model::{Admission, Attributes, WorkloadKey, keys};
use warpwatch_probe::FileReport;
use warpwatch_terminal::text::{print, without_control_characters};

use crate::settings::Settings;
use crate::survey::{NEEDS_THE_API, Survey};

struct Findings {
    attributes: Attributes,
    cgroups: Vec<String>,
    files: Vec<FileReport>,
    /// What could not be found out, and why.
    notes: Vec<String>,
}

pub async fn run(settings: &Settings, pid: u32, json: bool) -> anyhow::Result<()> {
    let findings = examine(settings, pid).await?;
    Ok(print(if json { format!("{:#}\n", as_json(pid, &findings)) } else { as_text(&findings) })?)
}

async fn examine(settings: &Settings, pid: u32) -> anyhow::Result<Findings> {
    let proc = &settings.probe.proc;
    let process = proc
        .process(pid)
        .with_context(|| format!("no process {pid}: {} cannot be read", proc.entry(pid, "cgroup").display()))?;
    let Survey { attributor, node, failure } = Survey::take(settings).await;
    let mut notes = Vec::from_iter(failure);
    let workload = attributor.workload(&process);
    let unnamed_pod =
        workload.attributes.get(keys::POD_UID).is_some() && !matches!(workload.key, WorkloadKey::PodContainer { .. });
    if unnamed_pod && notes.is_empty() {
        notes.push(match settings.kubernetes {
            true => format!(
                "the Kubernetes API shows no such container on node {}; is --node-name right?",
                settings.pods.node_name
            ),
            false => NEEDS_THE_API.into(),
        });
    }
    if attributor.admission(&process) == Admission::Excluded {
        notes.push("its pod is excluded, so its calls are not recorded and its files are not probed for it".into());
    }
    let files = warpwatch_probe::inspect(&settings.probe, pid).unwrap_or_else(|error| {
        notes.push(format!("its libraries are unknown: {} cannot be read: {error}", proc.entry(pid, "maps").display()));
        Vec::new()
    });
    let attributes = (node.overlaid(&workload.attributes))
        .with(keys::PROCESS_PID, pid)
        .with_optional(keys::EXECUTABLE_NAME, process.executable);
    let mut cgroups = process.cgroups;
    cgroups.sort();
    cgroups.dedup();
    Ok(Findings { attributes, cgroups, files, notes })
}

fn as_json(pid: u32, Findings { attributes, cgroups, files, notes }: &Findings) -> serde_json::Value {
    let attributes: serde_json::Map<_, _> = attributes.iter().map(|(key, value)| (key.into(), json!(value))).collect();
    json!({ "pid": pid, "attributes": attributes, "cgroups": cgroups, "files": files, "notes": notes })
}

fn as_text(findings: &Findings) -> String {
    let mut lines = vec!["Attributes".to_owned()];
    lines.extend(findings.attributes.iter().map(|(key, value)| format!("  {key:<26} {value}")));
    lines.push("Cgroups".into());
    lines.extend(findings.cgroups.iter().map(|path| format!("  {path}")));
    lines.push("CUDA files".into());
    lines.extend(findings.files.is_empty().then(|| "  none".into()));
    for file in &findings.files {
        lines.push(format!("  {}", file.path));
        lines.push(format!("    {}", file.note.clone().unwrap_or_else(|| summary(file))));
    }
    lines.extend(findings.notes.iter().map(|note| format!("Note: {note}")));
    lines.iter().map(|line| without_control_characters(line) + "\n").collect()
}

fn summary(file: &FileReport) -> String {
    let left_out: Vec<_> = file.functions.iter().filter(|it| it.probe_offset.is_none()).map(|it| it.symbol).collect();
    let mut text =
        format!("{} of {} functions get a probe", file.functions.len() - left_out.len(), file.functions.len());
    if !file.timed {
        text.push_str("; none is timed, because the file is not NVIDIA's");
    }
    if !left_out.is_empty() {
        let _ = write!(text, "; no emulated instruction (see --allow-single-step) in {}", left_out.join(", "));
    }
    text
}
