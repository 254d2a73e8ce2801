//! Diagnoses as text.

use std::path::Path;

use heaplens_analysis::export::escape::quoted;
use heaplens_analysis::export::outcome::figures::{Axis, total};
use heaplens_analysis::export::outcome::finding::{details, headline};
use heaplens_analysis::export::text::{ADVICE_CHARS, Style};
use heaplens_analysis::export::wording::size;
use heaplens_analysis::export::{printable, shortened};

use super::verdict::{Diagnosis, Finding, Kind};

/// A further finding is shown if they all take no more lines than this, which leaves the next
/// command on the first screen.
const LINES_OF_FINDINGS: usize = 21;
/// A finding with less than this part of the first one's bytes is only counted.
const MINOR_FINDING: u64 = 100;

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
