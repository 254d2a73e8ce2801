//! Diagnoses as JSON, with the keys that `docs/file-formats.md` lists.

use std::path::Path;

use heaplens_analysis::blame;
use heaplens_analysis::export::json::{TaskTotals, VERSION};
use heaplens_analysis::export::outcome::json::without_rates;
use serde_json::{Value, json};

use super::unused::UnusedHeap;
use super::verdict::{Diagnosis, Finding};

const MAX_SITE_FRAMES: usize = 8;
const MILLISECONDS_PER_HOUR: f64 = 3.6e6;

pub fn json(diagnoses: &[Diagnosis]) -> Value {
    let diagnoses: Value = diagnoses.iter().map(diagnosis).collect();
    json!({"version": VERSION, "diagnoses": diagnoses})
}

fn diagnosis(diagnosis: &Diagnosis) -> Value {
    let (forecast, compared) = (diagnosis.forecast.as_ref(), diagnosis.compared.as_ref());
    let limit = forecast.and_then(|forecast| forecast.limit.as_ref());
    json!({
        "kind": diagnosis.kind.name(),
        "program": diagnosis.program,
        "runs": diagnosis.runs,
        "summary": diagnosis.summary,
        "evidence": diagnosis.evidence,
        "unit": forecast.map(|forecast| forecast.unit.name()),
        "per_hour": forecast.map(|forecast| forecast.per_hour),
        "per_request": forecast.and_then(|forecast| forecast.per_request),
        "response_time": forecast.and_then(|forecast| forecast.response_time),
        "limit": limit.map(|limit| limit.name),
        "seconds_to_limit": limit.map(|limit| limit.seconds_left),
        "sites": diagnosis.findings.iter().map(site).collect::<Value>(),
        "findings": diagnosis.findings.iter().map(finding).collect::<Value>(),
        "stuck_tasks": diagnosis.stuck_tasks.iter().map(TaskTotals::from).collect::<Vec<_>>(),
        "unused": diagnosis.unused.as_ref().map(UnusedHeap::json),
        "before": compared.and_then(|(_, before)| file_name(before.as_ref()?)),
        "after": compared.and_then(|(after, _)| file_name(after)),
    })
}

fn file_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

fn finding(Finding { found, table }: &Finding) -> Value {
    let per_hour = |rate: Option<f64>| rate.map(|rate| rate * MILLISECONDS_PER_HOUR).into();
    let mut finding = json!(without_rates(found, table.as_deref()));
    let elements = found.collection.as_ref();
    finding["per_hour"] = per_hour(found.rate);
    finding["blocks_per_hour"] = per_hour(found.block_rate);
    finding["elements_per_hour"] = per_hour(elements.and_then(|elements| elements.rate));
    finding["tasks_per_hour"] = per_hour(found.tasks.as_ref().and_then(|tasks| tasks.rate));
    finding
}

fn site(Finding { found, table }: &Finding) -> Value {
    let stack = table.as_deref().zip(found.stack);
    let frames = stack.map_or(Vec::new(), |(table, stack)| table.frames(stack).collect());
    let frames = blame::from_blamed_frame(&frames).into_iter().map(|frame| {
        json!({"function": &*frame.label(), "file": frame.source.file.as_deref(),
               "line": frame.source.line})
    });
    let frames: Value = frames.take(MAX_SITE_FRAMES).collect();
    json!({"grew_bytes": found.amount, "bytes": found.amount, "frames": frames})
}
