//! Diagnoses as text.

use std::path::Path;

use heaplens_analysis::export::escape::quoted;
use heaplens_analysis::export::outcome::figures::{Axis, total};
use heaplens_analysis::export::outcome::finding::{details, headline};
use heaplens_analysis::export::style::{FAILURE, HEADING, Style};
use heaplens_analysis::export::text::note;
use heaplens_analysis::export::{printable, tasks};
use heaplens_analysis::figures::{counted, size};
use heaplens_analysis::model::outcome::{FindingData, Verdict};
use heaplens_analysis::model::tasks::TaskGroup;
use itertools::Itertools;

use super::verdict::{Diagnosis, Finding, Kind};

/// A further finding is shown if they all take no more lines than this, which leaves the next
/// command on the first screen.
const MAX_FINDING_LINES: usize = 21;
/// A finding is only counted if it has less than the first one's bytes divided by this.
const MINOR_FINDING_DIVISOR: u64 = 100;

/// Without colour.
pub fn text(diagnoses: &[Diagnosis]) -> String {
    let style = Style::plain();
    let mut texts = diagnoses.iter().map(|diagnosis| diagnosis.text(&style));
    texts.join("\n")
}

impl Diagnosis {
    pub fn text(&self, style: &Style) -> String {
        let (kind, program) = (self.kind.name(), printable(&self.program));
        let summary = printable(&self.summary);
        let mut lines = vec![style.paint(HEADING, format!("{kind} ({program}): {summary}"))];
        let evidence = self.evidence.iter();
        let evidence = evidence.map(|line| format!("  {}", printable(line)));
        let answer = [finding_lines(self, style), next_steps(self)].concat();
        // The heap that comes with leaked threads or handles matters less than those do.
        if answer.is_empty() || matches!(self.kind, Kind::ThreadLeak | Kind::HandleLeak) {
            lines.extend(evidence.chain(answer));
        } else {
            lines.extend(answer);
            lines.push(style.paint(HEADING, "evidence:"));
            lines.extend(evidence);
        }
        lines.join("\n") + "\n"
    }
}

/// In the form that a failed leak check prints.
pub fn finding_lines(diagnosis: &Diagnosis, style: &Style) -> Vec<String> {
    let axis = Axis::Milliseconds(diagnosis.milliseconds);
    let all = &diagnosis.findings;
    let mut lines = Vec::new();
    for (at, Finding { found, table }) in all.iter().enumerate() {
        // The diagnosis says so itself, with each holder.
        let unused = found.unused.clone().filter(|_| diagnosis.unused.is_none());
        let found = &FindingData {
            unused,
            ..found.clone()
        };
        let details = details(found, table.as_deref(), axis, style);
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
            _ if found.verdict == Verdict::Leak => style.paint(FAILURE, headline(found, axis)),
            _ => headline(found, axis),
        });
        lines.extend(details);
    }
    lines.extend(
        diagnosis
            .unused
            .iter()
            .flat_map(|unused| unused.lines(style)),
    );
    lines.extend(other_stuck_tasks(diagnosis, style));
    let table = all.first().and_then(|finding| finding.table.as_ref());
    let advice = table.and_then(|table| table.advice.as_deref());
    lines.extend(advice.map(|advice| note(advice, style)));
    lines
}

/// The largest group of stuck tasks that is in no finding.
fn other_stuck_tasks(diagnosis: &Diagnosis, style: &Style) -> Vec<String> {
    let findings = diagnosis.findings.iter();
    let shown: Vec<_> = findings
        .filter_map(|finding| finding.found.tasks.as_ref())
        .collect();
    let is_new = |group: &&TaskGroup| shown.iter().all(|tasks| tasks.group.blocks != group.blocks);
    let others: Vec<_> = diagnosis.stuck_tasks.iter().filter(is_new).collect();
    let Some((largest, rest)) = others.split_first() else {
        return Vec::new();
    };
    let text = format!("stuck: {}", tasks::group_text(largest, style));
    let more: u64 = rest.iter().map(|group| group.count()).sum();
    let more = (more > 0).then(|| format!("and {}", counted(more, "more stuck task")));
    text.lines().map(str::to_owned).chain(more).collect()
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
    let is_about_tasks = match main {
        Some(main) => main
            .found
            .tasks
            .as_ref()
            .is_some_and(|tasks| tasks.rate.is_some()),
        None => !diagnosis.stuck_tasks.is_empty(),
    };
    let open = match (&diagnosis.compared, diagnosis.kind) {
        (Some((latest, _)), Kind::Fragmentation | Kind::MappingLeak | Kind::Unattributed) => {
            Some(format!("show {} --view memory", shown(latest)))
        }
        (Some((latest, _)), _) if is_about_tasks => {
            Some(format!("show {} --view tasks", shown(latest)))
        }
        (Some((latest, _)), _) if diagnosis.unused.is_some() => {
            Some(format!("show {} --view waste", shown(latest)))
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
