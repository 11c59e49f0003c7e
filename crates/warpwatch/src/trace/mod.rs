//! `warpwatch trace`: one window of one process or pod, into a file.

mod output;
mod recorder;
mod target;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use warpwatch_model::{Attributes, Category, Trace};
use warpwatch_terminal::text::paragraph;
use warpwatch_terminal::units;

use self::output::Output;
use self::recorder::Recorder;
use self::target::Chosen;
pub use self::target::Target;
use crate::settings::Settings;
use crate::survey::Survey;

#[derive(Debug, PartialEq, Eq)]
pub struct Options {
    pub target: Target,
    pub duration: Duration,
    /// `-` is standard output.
    pub output: PathBuf,
}

pub async fn run(settings: &Settings, options: Options) -> anyhow::Result<()> {
    let output = Output::prepare(&options.output)?;
    let chosen = Arc::new(Chosen::find(options.target, Survey::take(settings).await, settings)?);
    let mut recorder = Recorder::start(settings, chosen.clone(), options.duration)?;
    let outcome = recorder.record().await.and_then(|traces| {
        let traces = Vec::from_iter(traces.into_iter().filter(|trace| !trace.spans.is_empty()));
        if traces.is_empty() {
            bail!(
                "{chosen} made no CUDA or NCCL call that could be seen; `warpwatch inspect PID` shows what is probed"
            );
        }
        let traces = Vec::from_iter(traces.into_iter().map(|trace| (chosen.resource_of(&trace.process), trace)));
        let name = output.name();
        output
            .write(|file| warpwatch_export::chrome::write(file, &traces))
            .with_context(|| format!("cannot write {name}"))?;
        summary(&name, &traces).iter().for_each(|line| eprint!("{}", paragraph("", line)));
        Ok(())
    });
    recorder.finish().await;
    outcome
}

fn summary(output: &str, traces: &[(Attributes, Trace)]) -> Vec<String> {
    let traces = || traces.iter().map(|(_, trace)| trace);
    let count = |categories: [Category; 2]| {
        units::grouped(traces().flat_map(|it| &it.spans).filter(|it| categories.contains(&it.category)).count() as f64)
    };
    let (calls, operators) = (count([Category::Cuda, Category::Nccl]), count([Category::Operator, Category::Backward]));
    let mut lines =
        vec![format!("Calls: {calls}. Operators: {operators}. Written to {output}, for https://ui.perfetto.dev.")];
    let dropped: u64 = traces().map(|trace| trace.dropped_calls).sum();
    if dropped > 0 {
        let dropped = units::grouped(dropped as f64);
        lines.push(format!("Calls that found no room: {dropped}. Shorten --duration, or raise --trace-spans."));
    }
    let notes = std::collections::BTreeSet::from_iter(traces().filter_map(|trace| trace.note.as_ref()));
    lines.extend(notes.into_iter().map(|note| format!("{note}.")));
    lines
}
