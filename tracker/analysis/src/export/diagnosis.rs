//! Diagnoses as text and JSON.

#![allow(missing_docs)] // Public only through `__private`.

use std::path::Path;

use super::escape::quoted;
use super::json::VERSION;
use super::outcome::figures::{Axis, total};
use super::outcome::finding::{details, headline};
use super::outcome::json::without_rates;
use super::text::{ADVICE_CHARS, Style};
use super::wording::size;
use super::{printable, shortened};
use crate::diagnosis::verdict::{Diagnosis, Finding, Kind};
use crate::frames::NamedFrame;
use crate::model::json::{Access, ToJson, Value, array, json};
use crate::trim;

/// A further finding is shown if they all take no more lines than this, which leaves the next
/// command on the first screen.
const LINES_OF_FINDINGS: usize = 21;
/// A finding with less than this part of the first one's bytes is only counted.
const MINOR_FINDING: u64 = 100;
const FRAMES_OF_A_SITE: usize = 8;
const MILLISECONDS_PER_HOUR: f64 = 3.6e6;

pub fn text(diagnoses: &[Diagnosis]) -> String {
    let one = |diagnosis: &Diagnosis| {
        let (kind, program) = (diagnosis.kind.name(), printable(&diagnosis.program));
        let mut lines = vec![format!(
            "{kind} ({program}): {}",
            printable(&diagnosis.summary)
        )];
        let evidence = diagnosis
            .evidence
            .iter()
            .map(|it| format!("  {}", printable(it)));
        let answer = [findings_text(diagnosis), next_steps(diagnosis)].concat();
        // The heap that comes with leaked threads or handles matters less than those do.
        if answer.is_empty() || matches!(diagnosis.kind, Kind::ThreadLeak | Kind::HandleLeak) {
            lines.extend(evidence.chain(answer));
        } else {
            lines.extend(
                answer
                    .into_iter()
                    .chain(["evidence:".to_owned()])
                    .chain(evidence),
            );
        }
        lines.join("\n") + "\n"
    };
    diagnoses.iter().map(one).collect::<Vec<_>>().join("\n")
}

/// The lines of its findings, as a failed check has them.
pub fn findings_text(diagnosis: &Diagnosis) -> Vec<String> {
    let folder = std::env::current_dir().ok();
    let style = Style {
        working_directory: folder.as_deref(),
        ..Style::default()
    };
    let (axis, all) = (
        Axis::Milliseconds(diagnosis.milliseconds),
        &diagnosis.findings,
    );
    let mut lines = Vec::new();
    for (at, Finding { found, table }) in all.iter().enumerate() {
        let details = details(found, table.as_deref(), axis, &style);
        let is_minor =
            found.lost != Some(true) && found.amount < all[0].found.amount / MINOR_FINDING;
        if at > 0 && (is_minor || lines.len() + details.len() >= LINES_OF_FINDINGS) {
            let rest: Vec<_> = all[at..].iter().map(|it| &it.found).collect();
            lines.push(format!("and {} more: {}", rest.len(), total(&rest)));
            break;
        }
        lines.push(match diagnosis.kind {
            Kind::Load if found.lost != Some(true) => {
                format!("near the peak: {}", size(found.amount))
            }
            _ => headline(found, axis),
        });
        lines.extend(details);
    }
    let advice = all
        .first()
        .and_then(|it| it.table.as_ref()?.advice.as_deref());
    lines.extend(advice.map(|it| format!("note: {}", shortened(it, ADVICE_CHARS))));
    lines
}

fn next_steps(diagnosis: &Diagnosis) -> Vec<String> {
    let shown = |path: &Path| {
        let folder = std::env::current_dir().unwrap_or_default();
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        quoted(&path).into_owned()
    };
    // A table may have made no room between the two.
    let gains_blocks = diagnosis
        .findings
        .first()
        .is_some_and(|it| it.found.block_rate > Some(0.0));
    let open = match (&diagnosis.compared, diagnosis.kind) {
        (Some((latest, _)), Kind::Fragmentation | Kind::MappingLeak | Kind::Unattributed) => {
            Some(format!("show {} --view memory", shown(latest)))
        }
        _ if diagnosis.findings.is_empty() => None,
        (Some((latest, Some(base))), Kind::HeapLeak | Kind::NativeLeak | Kind::Undecided)
            if gains_blocks =>
        {
            Some(format!("diff {} {}", shown(base), shown(latest)))
        }
        (compared, _) => compared.as_ref().map(|it| format!("show {}", shown(&it.0))),
    };
    let next = matches!(
        diagnosis.kind,
        Kind::ThreadLeak | Kind::HandleLeak | Kind::MappingLeak
    )
    .then(|| "next:     try `heaplens::check` on each operation that you suspect".to_owned());
    let open = open.map(|it| format!("open it:  cargo heaplens {it}"));
    open.into_iter().chain(next).collect()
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
        "sites": array(it.findings.iter().map(site)),
        "findings": array(it.findings.iter().map(finding)),
        "before": it.compared.as_ref().and_then(|it| file_name(it.1.as_ref()?)),
        "after": it.compared.as_ref().and_then(|it| file_name(&it.0)),
    })
}

fn file_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()
}

fn finding(Finding { found, table }: &Finding) -> Value {
    let per_hour = |rate: Option<f64>| rate.map(|it| it * MILLISECONDS_PER_HOUR);
    let mut finding = without_rates(found, table.as_deref());
    finding.set("per_hour", per_hour(found.rate));
    finding.set("blocks_per_hour", per_hour(found.block_rate));
    finding.set(
        "elements_per_hour",
        per_hour(found.collection.as_ref().and_then(|it| it.rate)),
    );
    finding
}

fn site(Finding { found, table }: &Finding) -> Value {
    let stack = table.as_deref().zip(found.stack);
    let frames: Vec<_> = stack
        .into_iter()
        .flat_map(|(table, it)| table.frames(it))
        .collect();
    let frames = trim::from_own_frame(&frames)
        .into_iter()
        .take(FRAMES_OF_A_SITE);
    let frame = |it: &NamedFrame| json!({"function": &*it.label(), "file": it.source.file.as_deref(), "line": it.source.line});
    json!({"grew_bytes": found.amount, "bytes": found.amount, "frames": array(frames.map(frame))})
}
