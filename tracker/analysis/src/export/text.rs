//! Reports for a terminal.

use std::cmp::Reverse;

use super::escape::shortened;
use super::listing::{Listing, Merger};
use super::sections::{self, MAX_SITES};
use super::style::{CAVEAT, HEADING, Style};
use super::table::Table;
use super::wording::{self, Figures};
use crate::diff::{Pair, Relation};
use crate::figures::size;
use crate::model::heap::Gaps;
use crate::snapshot::{DiffData, SiteList, SnapshotData};
use crate::usage::{Delta, Usage};

/// For the parts of a diff that follow its growth.
const MAX_MINOR_SITES: usize = 3;
const MAX_ADVICE_CHARS: usize = 600;

/// What a snapshot is and covers, and what it lacks.
pub fn heading(snapshot: &SnapshotData, advice: Option<&str>, style: &Style) -> Vec<String> {
    let (coverage, moment) = (wording::coverage(snapshot), snapshot.state().moment);
    let (pid, seconds) = (moment.process_id, moment.uptime.as_secs_f64());
    let mut covers = format!("covers {coverage}; pid {pid}, {seconds:.1} s into the run");
    if !snapshot.state().stacks.heaps.tracks_native() {
        covers += "; native memory is not tracked";
    }
    let mut lines = vec![
        style.paint(HEADING, wording::title_and_total(snapshot)),
        covers,
    ];
    let incomplete = snapshot.graph().map_or(&[][..], |graph| &graph.incomplete);
    lines.extend(caveats(incomplete, snapshot.state().gaps, advice, style));
    lines
}

pub fn snapshot(snapshot: &SnapshotData, style: &Style) -> String {
    let table = snapshot.frames(SiteList::Live);
    // Whatever restores names also restores types, so one note is enough.
    let type_advice = snapshot.block_types().advice.as_deref();
    let mut lines = heading(snapshot, table.advice.as_deref().or(type_advice), style);
    if let Some(losses) = snapshot.losses() {
        lines.extend(sections::suspects(snapshot, style));
        lines.extend(sections::losses(snapshot, losses, style));
        lines.extend(super::tasks::section(snapshot, style));
    }
    lines.extend(sections::types_and_sites(snapshot, style));
    lines.extend(super::heaps::text(snapshot, style));
    if snapshot.has_references() {
        lines.extend(sections::generations(snapshot, style));
    }
    lines.join("\n")
}

#[derive(Default)]
struct SiteChange {
    net: Delta,
    survivors: Usage,
}

pub fn diff(diff: &DiffData, style: &Style) -> String {
    let mut lines = diff_heading(diff, style);
    let mut merger = Merger::<SiteChange>::new(style);
    let numbered = diff.tables().map(|table| merger.number(table));
    for change in diff.changes() {
        merger.row(numbered.get(change.side), change.stack).net += change.delta();
    }
    for site in diff.survivor_tally().map_or(&[][..], |tally| &tally.sites) {
        merger.row(&numbered.after, site.stack).survivors += site.live;
    }

    let rows = merger.into_rows();
    let (mut grew, others): (Vec<_>, Vec<_>) = rows
        .iter()
        .partition(|(_, change)| change.net > Delta::ZERO);
    let (mut replaced, mut shrank) = (others.clone(), others);
    replaced.retain(|(_, change)| change.survivors.blocks > 0);
    shrank.retain(|(_, change)| change.net < Delta::ZERO);
    grew.sort_by_key(|(_, change)| Reverse(change.net));
    replaced.sort_by_key(|(_, change)| Reverse(change.survivors));
    shrank.sort_by_key(|(_, change)| change.net);

    if grew.is_empty() && shrank.is_empty() {
        lines.push("no site grew or shrank".to_owned());
    }
    if let Some(unreachable) = diff.unreachable() {
        lines.extend(sections::grown_suspects(diff, unreachable, style));
        lines.extend(super::tasks::grown(diff, style));
    }
    let table = |heading, rows| Table::new(heading, "site", rows, style);
    lines.extend(table("grew:", MAX_SITES).lines(&grew, |row| row.1.net, describe_change));
    let heading = "new and still live, at sites that freed at least as much:";
    let minor = |heading| table(heading, MAX_MINOR_SITES);
    lines.extend(minor(heading).lines(&replaced, |row| row.1.survivors, describe_change));
    lines.extend(minor("shrank:").lines(&shrank, |row| row.1.net, describe_change));
    lines.extend(sections::grown_types(diff.type_changes(), style));
    lines.join("\n")
}

fn describe_change((listing, change): &&(Listing, SiteChange)) -> Vec<String> {
    let mut lines = listing.lines();
    if change.net > Delta::ZERO && change.survivors.minus(Usage::default()) > change.net {
        let new = change.survivors.phrase();
        lines.push(format!("(new: {new}; older blocks were freed)"));
    }
    lines
}

fn diff_heading(diff: &DiffData, style: &Style) -> Vec<String> {
    let Pair { before, after } = diff.snapshots().map(|snapshot| {
        let size = size(snapshot.tally().total.bytes);
        format!("{} ({size})", wording::title(snapshot))
    });
    let relation = match (diff.relation(), diff.survivor_tally()) {
        (Relation::SameRun, Some(survivors)) => {
            let survivors = survivors.total.phrase();
            &format!("allocated in between and still live: {survivors}")
        }
        (Relation::SameRun, None) => "the snapshots are in reverse order",
        (Relation::SameBuild, _) => "two runs of one build, matched by line",
        (Relation::OtherBuild, _) => "two builds, matched by function",
    };
    let coverage = wording::coverage_of_both(diff);
    let title = format!("{} from {before} to {after}", diff.delta().phrase());
    let covers = format!("covers {coverage}; {relation}");
    let mut lines = vec![style.paint(HEADING, title), covers];
    let gaps = wording::gaps_of_both(diff);
    lines.extend(caveats(&[], gaps, diff.advice(), style));
    lines
}

pub fn caveats(
    incomplete: &[String],
    gaps: Gaps,
    advice: Option<&str>,
    style: &Style,
) -> Vec<String> {
    let reasons = incomplete
        .iter()
        .map(|why| shortened(why, MAX_ADVICE_CHARS));
    let reasons = reasons.chain(wording::gaps(gaps));
    let lines = reasons.map(|why| style.paint(CAVEAT, format!("incomplete: {why}")));
    lines.chain(advice.map(|text| note(text, style))).collect()
}

pub fn note(advice: &str, style: &Style) -> String {
    let advice = shortened(advice, MAX_ADVICE_CHARS);
    style.paint(CAVEAT, format!("note: {advice}"))
}
