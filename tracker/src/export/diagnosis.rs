//! Diagnoses as text and JSON.

#![allow(missing_docs)] // Public only through `__private`.

use std::fmt::Write;

use super::json::VERSION;
use super::printable;
use super::wording::size;
use crate::model::diagnosis::{Diagnosis, GrowingSite};
use crate::model::json::{ToJson, Value, array, json};
use crate::model::timeline::SiteFrame;

const FRAMES_IN_TEXT: usize = 3;

pub fn text(diagnoses: &[Diagnosis]) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    let mut text = String::new();
    for diagnosis in diagnoses {
        let gap = if text.is_empty() { "" } else { "\n" };
        let (kind, program) = (diagnosis.kind.name(), printable(&diagnosis.program));
        let _ = writeln!(
            text,
            "{gap}{kind} ({program}): {}",
            printable(&diagnosis.summary)
        );
        for line in &diagnosis.evidence {
            let _ = writeln!(text, "  {}", printable(line));
        }
        for site in &diagnosis.sites {
            let mut lead = format!("+{}", size(site.grew_bytes));
            if site.frames.is_empty() {
                let _ = writeln!(
                    text,
                    "  {lead:>10}  a site that there was no room or time to name"
                );
            }
            for SiteFrame {
                function,
                file,
                line,
            } in site.frames.iter().take(FRAMES_IN_TEXT)
            {
                let _ = write!(
                    text,
                    "  {:>10}  {}",
                    std::mem::take(&mut lead),
                    printable(function)
                );
                if let Some(file) = file.as_deref().map(std::path::Path::new) {
                    let file = file.strip_prefix(&folder).unwrap_or(file);
                    let _ = write!(text, "  {}", printable(&file.to_string_lossy()));
                    text.extend(line.map(|it| format!(":{it}")));
                }
                text.push('\n');
            }
        }
    }
    text
}

pub fn json(diagnoses: &[Diagnosis]) -> String {
    let diagnoses = array(diagnoses.iter().map(diagnosis));
    json!({"version": VERSION, "diagnoses": diagnoses}).json_text()
}

fn diagnosis(it: &Diagnosis) -> Value {
    let growth = it.growth.as_ref();
    let response_time = growth.and_then(|it| it.response_time).map(|it| {
        json!({"early_seconds": it.early_seconds, "late_seconds": it.late_seconds, "worsens": it.worsens})
    });
    let limit = growth.and_then(|it| it.limit.as_ref());
    json!({
        "kind": it.kind.name(),
        "program": it.program,
        "runs": array(&it.runs),
        "summary": it.summary,
        "evidence": array(&it.evidence),
        "unit": growth.map(|it| it.unit),
        "per_hour": growth.map(|it| it.per_hour),
        "per_request": growth.and_then(|it| it.per_request),
        "response_time": response_time,
        "limit": limit.map(|it| it.name),
        "seconds_to_limit": limit.map(|it| it.seconds_left),
        "sites": array(it.sites.iter().map(site)),
    })
}

fn site(it: &GrowingSite) -> Value {
    let frames = it
        .frames
        .iter()
        .map(|it| json!({"function": it.function, "file": it.file, "line": it.line}));
    json!({"grew_bytes": it.grew_bytes, "bytes": it.bytes, "frames": array(frames)})
}
