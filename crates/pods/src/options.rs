//! What the user chooses about pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use regex::Regex;
use warpwatch_model::settings::choice;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub node_name: String,
    pub pod_labels: Option<Pattern>,
    pub exclude_namespaces: Option<Pattern>,
    pub training_run_id: Option<MetadataKey>,
    pub training_group_id: Option<MetadataKey>,
}

/// A regular expression that must match a whole name, as in Prometheus.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// No name holds a comma, so outside a `{1,3}` one separates alternatives.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_braces = false;
        let alternatives = text.split(|letter| {
            in_braces = letter == '{' || (in_braces && letter != '}');
            letter == ',' && !in_braces
        });
        let pattern = alternatives.map(str::trim).collect::<Vec<_>>().join("|");
        // Alone first, so that a stray parenthesis cannot escape the anchors.
        let compiled = Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        compiled.map(Self).map_err(|error| {
            let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
            format!("{text:?} is not a regular expression: {reason}")
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

/// One of a pod's labels or annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataKey {
    is_annotation: bool,
    key: String,
}

impl MetadataKey {
    pub fn parse(text: &str) -> Result<Self, String> {
        let parsed = text.split_once(':').and_then(|(kind, key)| {
            let is_annotation = choice(kind.trim(), &[("label", false), ("annotation", true)]).ok()?;
            (!key.trim().is_empty()).then(|| Self { is_annotation, key: key.trim().into() })
        });
        parsed.ok_or_else(|| format!("{text:?} is neither label:KEY nor annotation:KEY"))
    }

    pub(crate) fn value_in<'a>(&self, pod: &'a Pod) -> Option<&'a String> {
        if self.is_annotation { pod.annotations() } else { pod.labels() }.get(&self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names_and_takes_a_list() {
        let pattern = Pattern::parse("kube-.*, dev,a{1,2}").unwrap();
        assert!(["kube-system", "dev", "aa"].iter().all(|name| pattern.matches(name)));
        assert!(!["my-kube-system", "devices", "aaa"].iter().any(|name| pattern.matches(name)));
        for bad in ["*", "a)|(b"] {
            assert_eq!(Pattern::parse(bad).unwrap_err().lines().count(), 1);
        }
    }

    #[test]
    fn a_key_says_where_to_look() {
        let expected = MetadataKey { is_annotation: true, key: "ray.io/job".into() };
        assert_eq!(MetadataKey::parse("Annotation: ray.io/job"), Ok(expected));
        for bad in ["job-name", "label:", "field:x"] {
            assert!(MetadataKey::parse(bad).unwrap_err().contains("label:KEY"));
        }
    }
}
