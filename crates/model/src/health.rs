//! Which sources work, and why the others do not.

use std::collections::BTreeMap;
use std::error::Error;

use serde::{Deserialize, Serialize};

use crate::{Attributes, Metric, Sample, keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Source {
    Cuda,
    Nvml,
    Drm,
    Host,
    Pods,
    Node,
    PodResources,
    Otlp,
    /// The agent's account of itself.
    Agent,
}

impl Source {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Nvml => "nvml",
            Self::Drm => "drm",
            Self::Host => "host",
            Self::Pods => "pods",
            Self::Node => "node",
            Self::PodResources => "pod_resources",
            Self::Otlp => "otlp",
            Self::Agent => "agent",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Up,
    Down(String),
}

/// An error with its causes, since network libraries put what matters last. Each is said once.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The sources that are switched on, each with its status once it has been tried.
#[derive(Debug)]
pub struct Health(BTreeMap<Source, Option<Status>>);

impl Health {
    pub fn new(enabled: impl IntoIterator<Item = Source>) -> Self {
        Self(enabled.into_iter().map(|source| (source, None)).collect())
    }

    /// Returns whether this is news, so that a lasting fault is logged once.
    pub fn set(&mut self, source: Source, status: &Status) -> bool {
        let known = self.0.entry(source).or_default();
        let changed = known.as_ref() != Some(status);
        *known = Some(status.clone());
        changed
    }

    pub fn iter(&self) -> impl Iterator<Item = (Source, Option<&Status>)> {
        self.0.iter().map(|(source, status)| (*source, status.as_ref()))
    }

    pub fn is_untried(&self, source: Source) -> bool {
        self.0.get(&source) == Some(&None)
    }

    /// Whether every source has been tried. One that is down does not hold the others back.
    pub fn ready(&self) -> bool {
        self.0.values().all(Option::is_some)
    }

    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.iter().filter_map(|(source, status)| {
            let up = *status? == Status::Up;
            Some(Sample::new(Metric::SourceUp, Attributes::of(keys::SOURCE, source.name()), up))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ready_once_each_source_was_tried_even_if_it_is_down() {
        let mut health = Health::new([Source::Cuda, Source::Nvml]);
        health.set(Source::Cuda, &Status::Up);
        assert!(!health.ready());
        assert_eq!(health.samples().count(), 1);
        health.set(Source::Nvml, &Status::Down("no driver".into()));
        assert!(health.ready());
    }

    #[test]
    fn only_a_change_is_news() {
        let mut health = Health::new([Source::Nvml]);
        let down = Status::Down("no driver".into());
        assert!(health.set(Source::Nvml, &down));
        assert!(!health.set(Source::Nvml, &down));
        assert!(health.set(Source::Nvml, &Status::Up));
    }
}
