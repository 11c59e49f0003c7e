//! `warpwatch explain`: watches for a moment, and says why each workload is slow.

mod calls;
mod device;
mod host;
mod remarks;
mod report;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use serde::Serialize;
use warpwatch_model::{AttributeValue, Source, is_pod_named};

use self::remarks::{about_node, remarks, summary};
use crate::view::{Gpu, View, Workload, mean};
use crate::{Client, text, units, window};

/// While its GPUs are this busy, nothing on the CPU's side is what holds a workload back.
const SATURATED: f64 = 0.9;

#[derive(Debug, PartialEq, Eq)]
pub struct Options {
    /// `NAME` or `NAMESPACE/NAME`, perhaps with `/CONTAINER`.
    pub pod: Option<String>,
    pub pid: Option<u32>,
    pub duration: Duration,
    pub json: bool,
}

#[derive(Debug, Serialize)]
struct Explanation {
    node: String,
    seconds: f64,
    workloads: Vec<Diagnosis>,
    /// What could not be checked, and why.
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Diagnosis {
    name: String,
    attributes: BTreeMap<String, AttributeValue>,
    pids: Vec<u32>,
    summary: String,
    findings: Vec<Finding>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Finding {
    kind: &'static str,
    title: &'static str,
    evidence: String,
    advice: &'static str,
    numbers: BTreeMap<&'static str, f64>,
}

pub async fn run(client: &Client, options: &Options) -> Result<(), String> {
    let earlier = client.observe_with_cgroups().await?;
    // A mistyped name is told at once.
    options.choose(&View::between(&earlier, &earlier))?;
    if io::stderr().is_terminal() {
        eprintln!("Watching for {}...", units::time(options.duration.as_secs_f64()));
    }
    tokio::time::sleep(options.duration).await;
    let later = client.observe_with_cgroups().await?;
    if !window::follows(&earlier, &later) {
        return Err("the agent restarted in the meantime; try again".into());
    }
    let view = View::between(&earlier, &later);
    let workloads = options.choose(&view)?.into_iter().map(|workload| diagnose(&view, workload)).collect();
    let mut notes = about_node(&view);
    notes.extend((!later.sources.contains_key(&Source::Cuda)).then(|| "Calls were not checked: --cuda is off.".into()));
    let explanation = Explanation { node: view.node, seconds: rounded(view.seconds), workloads, notes };
    let output = if options.json { report::json(&explanation) } else { report::text(&explanation) };
    text::print(output).map_err(|error| error.to_string())
}

impl Options {
    fn choose<'a>(&self, view: &'a View) -> Result<Vec<&'a Workload>, String> {
        let chosen = Vec::from_iter(view.workloads.iter().filter(|workload| self.includes(workload)));
        let wanted = [self.pod.as_ref().map(|pod| format!("pod {pod}")), self.pid.map(|pid| format!("process {pid}"))];
        let wanted = Vec::from_iter(wanted.into_iter().flatten()).join(" with ");
        if wanted.is_empty() || !chosen.is_empty() {
            return Ok(chosen);
        }
        let names = Vec::from_iter(view.workloads.iter().take(20).map(|workload| workload.name.as_str())).join(", ");
        let others = if names.is_empty() { "it has no GPU workload".into() } else { format!("it has {names}") };
        Err(format!("no {wanted} uses a GPU on node {}; {others}", view.node))
    }

    fn includes(&self, workload: &Workload) -> bool {
        let is_named = |wanted: &str| is_pod_named(&workload.labels, wanted) || workload.name == wanted;
        self.pod.as_deref().is_none_or(is_named)
            && self.pid.is_none_or(|pid| workload.processes.iter().any(|process| process.pid == pid))
    }
}

fn diagnose(view: &View, workload: &Workload) -> Diagnosis {
    // The least busy one, since the other ranks spin while they wait for it.
    let busy = gpus_that_count(view, workload).iter().filter_map(|gpu| gpu.busy).reduce(f64::min);
    let mut findings = Vec::from_iter(workload.calls.as_ref().and_then(|it| calls::hung(it, busy, view.seconds)));
    if busy.is_none_or(|busy| busy < SATURATED) {
        let own_part = mean(workload.devices.values().filter(|used| used.is_at_work()).filter_map(|used| used.busy));
        findings.extend(host::findings(&workload.pressure));
        findings.extend(workload.calls.iter().flat_map(|it| calls::findings(it, own_part.or(busy))));
    }
    // Then it is the busy ones that wait, and rightly.
    if is_uneven(view, workload) {
        findings.retain(|finding| finding.kind != calls::SYNCHRONIZATION);
    }
    if is_active(workload) {
        findings.extend(device::findings(view, workload));
    }
    findings.iter_mut().flat_map(|finding| finding.numbers.values_mut()).for_each(|number| *number = rounded(*number));
    Diagnosis {
        name: workload.name.clone(),
        attributes: workload.labels.iter().map(|(key, value)| (key.into(), value.clone())).collect(),
        pids: workload.processes.iter().map(|process| process.pid).collect(),
        summary: summary(view, workload),
        notes: remarks(view, workload, busy, findings.is_empty()),
        findings,
    }
}

/// Those that it works on, or if there are none, those that it holds.
fn gpus_that_count<'a>(view: &'a View, workload: &'a Workload) -> Vec<&'a Gpu> {
    let at_work = Vec::from_iter(view.gpus_of(workload).filter(|gpu| workload.devices[&gpu.uuid].is_at_work()));
    if at_work.is_empty() { view.gpus_of(workload).collect() } else { at_work }
}

/// Whether some of its GPUs are fully busy and others are not.
fn is_uneven(view: &View, workload: &Workload) -> bool {
    let shares = Vec::from_iter(gpus_that_count(view, workload).iter().filter_map(|gpu| gpu.busy));
    shares.iter().any(|&busy| busy >= SATURATED) && shares.iter().any(|&busy| busy < SATURATED)
}

fn is_active(workload: &Workload) -> bool {
    workload.busy() > Some(0.0)
        || workload.calls.as_ref().is_some_and(|calls| calls.rate() > 0.0 || calls.pending > 0.0)
}

fn rounded(number: f64) -> f64 {
    (number * 1e9).round() / 1e9
}
