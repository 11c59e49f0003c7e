//! Which processes the user means.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, anyhow, bail, ensure};
use warpwatch_model::{Admission, Attributes, Process, keys};

use crate::settings::Settings;
use crate::survey::{NEEDS_THE_API, Survey};

#[derive(Debug, PartialEq, Eq)]
pub enum Target {
    Pid(u32),
    /// As [`warpwatch_model::is_pod_named`] takes it.
    Pod(String),
}

pub struct Chosen {
    target: Target,
    survey: Survey,
    /// The one that was asked for by its pid.
    pub process: Option<Process>,
}

impl Chosen {
    pub fn find(target: Target, survey: Survey, settings: &Settings) -> anyhow::Result<Self> {
        let (proc, node) = (&settings.probe.proc, &settings.pods.node_name);
        let mut chosen = Self { target, survey, process: None };
        let processes = match &chosen.target {
            &Target::Pid(pid) => {
                let missing = || format!("no process {pid}: {} cannot be read", proc.entry(pid, "cgroup").display());
                chosen.process = Some(proc.process(pid).with_context(missing)?);
                Vec::from_iter(chosen.process.clone())
            }
            Target::Pod(_) if !settings.kubernetes => bail!(NEEDS_THE_API),
            Target::Pod(_) => {
                chosen.survey.failure.iter().try_for_each(|reason| Err(anyhow!("{reason}")))?;
                let all = proc.pids()?.into_iter().filter_map(|pid| proc.process(pid).ok());
                all.filter(|process| chosen.includes(process)).collect()
            }
        };
        ensure!(!processes.is_empty(), "no {chosen} runs on node {node}");
        let namespace = |process| Some(chosen.resource_of(process).text(keys::NAMESPACE_NAME)?.to_owned());
        let namespaces = Vec::from_iter(BTreeSet::from_iter(processes.iter().filter_map(namespace)));
        ensure!(namespaces.len() <= 1, "a {chosen} is in each of {}; give NAMESPACE/NAME", namespaces.join(", "));
        ensure!(
            processes.iter().all(|process| chosen.survey.attributor.admission(process) != Admission::Excluded),
            "{chosen} is excluded, by the label warpwatch.io/collect or by --exclude-namespaces"
        );
        Ok(chosen)
    }

    pub fn includes(&self, process: &Process) -> bool {
        match &self.target {
            Target::Pid(pid) => process.pid == *pid,
            Target::Pod(name) => warpwatch_model::is_pod_named(&self.survey.attributor.workload(process).labels, name),
        }
    }

    pub fn resource_of(&self, process: &Process) -> Attributes {
        self.survey.node.overlaid(&self.survey.attributor.workload(process).attributes)
    }
}

impl fmt::Display for Chosen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Pid(pid) => write!(f, "process {pid}"),
            Target::Pod(name) => write!(f, "pod {name}"),
        }
    }
}
