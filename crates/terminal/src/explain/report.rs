//! An explanation as text and as JSON.

use super::{Diagnosis, Explanation};
use crate::text::paragraph;

pub fn json(explanation: &Explanation) -> String {
    format!("{:#}\n", serde_json::json!(explanation))
}

pub fn text(Explanation { node, seconds, workloads, notes }: &Explanation) -> String {
    let mut parts = vec![paragraph("", &format!("Node {node}, watched for {seconds:.1} s."))];
    parts.extend(workloads.iter().map(diagnosis));
    parts.extend(workloads.is_empty().then(|| "Nothing found: no workload uses a GPU here.\n".into()));
    parts.extend(notes.iter().map(|note| paragraph("Note: ", note)));
    parts.join("\n")
}

fn diagnosis(Diagnosis { name, summary, findings, notes, .. }: &Diagnosis) -> String {
    let mut text = paragraph("", name);
    text.extend((!summary.is_empty()).then(|| paragraph("  ", summary)));
    for finding in findings {
        text += &paragraph("  * ", &format!("{}. {}", finding.title, finding.evidence));
        text += &paragraph("    Try: ", finding.advice);
    }
    text.extend(findings.is_empty().then_some("  Nothing found that slows it down.\n"));
    text.extend(notes.iter().map(|note| paragraph("  Note: ", note)));
    text
}
