//! Diagnoses as text.

use std::path::Path;

use heaplens_analysis::export::escape::quoted;
use heaplens_analysis::export::outcome::figures::{Axis, total};
use heaplens_analysis::export::outcome::finding::{details, headline};
use heaplens_analysis::export::printable;
use heaplens_analysis::export::text::{Style, note};
use heaplens_analysis::export::wording::size;

use super::verdict::{Diagnosis, Finding, Kind};

/// A further finding is shown if they all take no more lines than this, which leaves the next
/// command on the first screen.
const MAX_FINDING_LINES: usize = 21;
/// A finding is only counted if it has less than the first one's bytes divided by this.
const MINOR_FINDING_DIVISOR: u64 = 100;

pub fn text(diagnoses: &[Diagnosis]) -> String {
    let one = |diagnosis: &Diagnosis| {
        let (kind, program) = (diagnosis.kind.name(), printable(&diagnosis.program));
        let summary = printable(&diagnosis.summary);
        let mut lines = vec![format!("{kind} ({program}): {summary}")];
        let evidence = diagnosis.evidence.iter();
        let evidence = evidence.map(|line| format!("  {}", printable(line)));
        let answer = [findings_text(diagnosis), next_steps(diagnosis)].concat();
        // The heap that comes with leaked threads or handles matters less than those do.
        if answer.is_empty() || matches!(diagnosis.kind, Kind::ThreadLeak | Kind::HandleLeak) {
            lines.extend(evidence.chain(answer));
        } else {
            lines.extend(answer);
            lines.push("evidence:".into());
            lines.extend(evidence);
        }
        lines.join("\n") + "\n"
    };
    diagnoses.iter().map(one).collect::<Vec<_>>().join("\n")
}

/// The lines of its findings, in the form that a failed leak check prints.
pub fn findings_text(diagnosis: &Diagnosis) -> Vec<String> {
    let folder = std::env::current_dir().ok();
    let style = Style {
        working_directory: folder.as_deref(),
        ..Style::default()
    };
    let axis = Axis::Milliseconds(diagnosis.milliseconds);
    let all = &diagnosis.findings;
    let mut lines = Vec::new();
    for (at, Finding { found, table }) in all.iter().enumerate() {
        let details = details(found, table.as_deref(), axis, &style);
        let is_minor =
            found.lost != Some(true) && found.amount < all[0].found.amount / MINOR_FINDING_DIVISOR;
        if at > 0 && (is_minor || lines.len() + details.len() >= MAX_FINDING_LINES) {
            let rest: Vec<_> = all[at..].iter().map(|finding| &finding.found).collect();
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
    let table = all.first().and_then(|finding| finding.table.as_ref());
    let advice = table.and_then(|table| table.advice.as_deref());
    lines.extend(advice.map(note));
    lines
}

fn next_steps(diagnosis: &Diagnosis) -> Vec<String> {
    let shown = |path: &Path| {
        let folder = std::env::current_dir().unwrap_or_default();
        let path = path.strip_prefix(folder).unwrap_or(path).to_string_lossy();
        quoted(&path).into_owned()
    };
    // A diff helps only if blocks multiply: a table may not have doubled between the two.
    let main = diagnosis.findings.first();
    let gains_blocks = main.is_some_and(|finding| finding.found.block_rate > Some(0.0));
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
        (Some((latest, _)), _) => Some(format!("show {}", shown(latest))),
        (None, _) => None,
    };
    let has_no_stacks = matches!(
        diagnosis.kind,
        Kind::ThreadLeak | Kind::HandleLeak | Kind::MappingLeak
    );
    let next = has_no_stacks
        .then(|| "next:     try `heaplens::check` on each operation that you suspect".to_owned());
    let open = open.map(|command| format!("open it:  cargo heaplens {command}"));
    open.into_iter().chain(next).collect()
}
