//! Reports for a terminal.

use std::cmp::Reverse;
use std::path::Path;

use super::escape::shortened;
use super::listing::{Listing, Merger, merged};
use super::wording::{self, Figures};
use super::{DiffAnalyses, DiffReport, Overview, SnapshotAnalyses, SnapshotReport, sections};
use crate::diff::{Pair, Relation};
use crate::generations::Thresholds;
use crate::model::heap::Gaps;
use crate::usage::{Delta, Usage};

const MAX_SITES: usize = 10;
/// For the parts of a diff that follow its growth.
const MAX_MINOR_SITES: usize = 3;
const MAX_ADVICE_CHARS: usize = 600;

#[derive(Default)]
pub struct Style<'a> {
    pub all_frames: bool,
    /// How many sites each list shows, if not the default.
    pub sites: Option<usize>,
    /// Paths below it are shown relative to it.
    pub working_directory: Option<&'a Path>,
}

/// What a snapshot is and covers, and what it lacks.
pub fn heading(overview: Overview, advice: Option<&str>, incomplete: &[String]) -> Vec<String> {
    let (coverage, moment) = (wording::coverage(overview), overview.heap.moment);
    let (pid, seconds) = (moment.process_id, moment.uptime.as_secs_f64());
    let mut covers = format!("covers {coverage}; pid {pid}, {seconds:.1} s into the run");
    if !overview.heap.stacks.heaps.tracks_native() {
        covers += "; native memory is not tracked";
    }
    let mut lines = vec![wording::title_and_total(overview), covers];
    for reason in incomplete {
        lines.push(format!(
            "incomplete: {}",
            shortened(reason, MAX_ADVICE_CHARS)
        ));
    }
    lines.extend(caveats(overview.heap.gaps, advice));
    lines
}

pub fn snapshot(report: SnapshotReport, analyses: SnapshotAnalyses, style: &Style) -> String {
    let SnapshotReport { overview, table } = report;
    // Whatever restores names also restores types, so one note is enough.
    let advice = table.advice.as_deref().or(analyses.advice);
    let incomplete = analyses.holding.map_or(&[][..], |held| held.incomplete);
    let mut lines = heading(overview, advice, incomplete);
    if let Some(held) = analyses.holding {
        lines.extend(sections::suspects(held, style));
        lines.extend(sections::losses(held, table, style));
    }
    let types = sections::types(analyses.types, style);
    let follows_other_lists = analyses.holding.is_some() || !types.is_empty();
    lines.extend(types);

    let sites = merged(table, overview.tally, style);
    let mut rows: Vec<_> = sites
        .iter()
        .map(|(listing, live)| Row::new(listing, *live))
        .collect();
    rows.sort_by_key(|row| Reverse(row.amount));
    let title = if follows_other_lists { "sites:" } else { "" };
    lines.extend(list(title, &rows, MAX_SITES, style));
    lines.extend(super::heaps::text(report, style));
    if analyses.holding.is_some() {
        let thresholds = Thresholds::at(overview.heap.moment);
        lines.extend(sections::generations(analyses.generations, thresholds));
    }
    lines.join("\n")
}

#[derive(Default)]
struct SiteChange {
    net: Delta,
    survivors: Usage,
}

pub fn diff(report: DiffReport, analyses: DiffAnalyses, style: &Style) -> String {
    let mut lines = diff_heading(report);
    let mut merger = Merger::<SiteChange>::new(style);
    let numbered = report.tables.map(|table| merger.number(table));
    for change in report.changes {
        merger.row(numbered.get(change.side), change.stack).net += change.delta();
    }
    for site in report.survivors.iter().flat_map(|tally| &tally.sites) {
        merger.row(&numbered.after, site.stack).survivors += site.live;
    }

    let (mut grew, mut replaced, mut shrank) = (Vec::new(), Vec::new(), Vec::new());
    for (listing, SiteChange { net, survivors }) in &merger.rows {
        if *net > Delta::ZERO {
            let hides_more = survivors.minus(Usage::default()) > *net;
            let note = hides_more
                .then(|| format!("(new: {}; older blocks were freed)", survivors.phrase()));
            grew.push(Row {
                listing,
                amount: *net,
                note,
            });
            continue;
        }
        if survivors.blocks > 0 {
            replaced.push(Row::new(listing, *survivors));
        }
        if *net < Delta::ZERO {
            shrank.push(Row::new(listing, *net));
        }
    }
    grew.sort_by_key(|row| Reverse(row.amount));
    replaced.sort_by_key(|row| Reverse(row.amount));
    shrank.sort_by_key(|row| row.amount);

    if grew.is_empty() && shrank.is_empty() {
        lines.push("no site grew or shrank".to_owned());
    }
    if let Some(held) = analyses.holding {
        lines.extend(sections::grown_suspects(held, style));
    }
    lines.extend(list("grew:", &grew, MAX_SITES, style));
    let heading = "new and still live, at sites that freed at least as much:";
    lines.extend(list(heading, &replaced, MAX_MINOR_SITES, style));
    lines.extend(list("shrank:", &shrank, MAX_MINOR_SITES, style));
    lines.extend(sections::grown_types(analyses.types, style));
    lines.join("\n")
}

fn diff_heading(report: DiffReport) -> Vec<String> {
    let overviews = report.overviews;
    let Pair { before, after } = overviews.map(|&overview| {
        let size = wording::size(overview.tally.total.bytes);
        format!("{} ({size})", wording::title(overview))
    });
    let relation = match (report.relation, report.survivors) {
        (Relation::SameRun, Some(survivors)) => {
            let survivors = survivors.total.phrase();
            &format!("allocated in between and still live: {survivors}")
        }
        (Relation::SameRun, None) => "the snapshots are in reverse order",
        (Relation::SameBuild, _) => "two runs of one build, matched by line",
        (Relation::OtherBuild, _) => "two builds, matched by function",
    };
    let coverage = wording::coverage_of_both(overviews);
    let mut lines = vec![
        format!("{} from {before} to {after}", report.delta().phrase()),
        format!("covers {coverage}; {relation}"),
    ];
    lines.extend(caveats(wording::gaps_of_both(overviews), report.advice()));
    lines
}

fn caveats(gaps: Gaps, advice: Option<&str>) -> impl Iterator<Item = String> {
    let gaps = wording::gaps(gaps).into_iter();
    gaps.map(|gap| format!("incomplete: {gap}"))
        .chain(advice.map(note))
}

pub fn note(advice: &str) -> String {
    format!("note: {}", shortened(advice, MAX_ADVICE_CHARS))
}

struct Row<'a, A> {
    listing: &'a Listing<'a>,
    amount: A,
    note: Option<String>,
}

impl<'a, A> Row<'a, A> {
    fn new(listing: &'a Listing<'a>, amount: A) -> Self {
        Self {
            listing,
            amount,
            note: None,
        }
    }
}

fn list<A: Figures>(
    heading: &str,
    rows: &[Row<A>],
    default_rows: usize,
    style: &Style,
) -> Vec<String> {
    let describe = |row: &Row<A>| {
        let mut lines = vec![row.listing.headline(style)];
        lines.extend(row.listing.details(style));
        lines.extend(row.note.clone());
        lines
    };
    Table::new(heading, "site", default_rows, style).lines(rows, |row| row.amount, describe)
}

/// The first rows of a list, aligned, and one line for the rest.
pub struct Table<'a> {
    heading: &'a str,
    noun: &'a str,
    max_rows: usize,
}

impl<'a> Table<'a> {
    /// The heading may be empty.
    pub fn new(heading: &'a str, noun: &'a str, default_rows: usize, style: &Style) -> Self {
        Self {
            heading,
            noun,
            max_rows: style.sites.unwrap_or(default_rows),
        }
    }

    /// `describe` gives a row's headline, and then its details. No rows give no lines.
    pub fn lines<R, A: Figures>(
        &self,
        rows: &[R],
        amount: impl Fn(&R) -> A,
        describe: impl Fn(&R) -> Vec<String>,
    ) -> Vec<String> {
        if rows.is_empty() {
            return Vec::new();
        }
        let (shown, rest) = rows.split_at(self.max_rows.min(rows.len()));
        let figures: Vec<_> = shown.iter().map(|row| amount(row).figures()).collect();
        let [bytes_width, blocks_width] = [0, 1].map(|column| {
            let widths = figures.iter().map(|row| row[column].len());
            widths.max().unwrap_or(0)
        });

        let mut lines = vec![String::new()];
        lines.extend((!self.heading.is_empty()).then(|| self.heading.to_owned()));
        let indent = " ".repeat(bytes_width + blocks_width + 8);
        for (row, [bytes, blocks]) in shown.iter().zip(figures) {
            let mut description = describe(row).into_iter();
            let headline = description.next().unwrap_or_default();
            lines.push(format!(
                "  {bytes:>bytes_width$}  {blocks:>blocks_width$}  {headline}"
            ));
            lines.extend(description.map(|line| format!("{indent}{line}")));
        }
        if !rest.is_empty() {
            let mut sum = A::default();
            rest.iter().for_each(|row| sum += amount(row));
            let more = wording::counted(rest.len() as u64, &format!("more {}", self.noun));
            lines.push(format!("  and {more}: {}", sum.phrase()));
        }
        lines
    }
}
