//! Reports for a terminal.

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::path::Path;

use super::escape::shortened;
use super::listing::{Listing, Merger};
use super::wording::{self, Figures};
use super::{DiffReport, SnapshotReport};
use crate::analysis::diff::Relation;
use crate::analysis::usage::{Delta, Usage};
use crate::model::heap::Gaps;

const SITES: usize = 10;
/// For the parts of a diff that follow its growth.
const MINOR_SITES: usize = 3;
const ADVICE_CHARS: usize = 600;

#[derive(Default)]
pub(crate) struct Style<'a> {
    pub all_frames: bool,
    /// How many sites each list shows, if not the default.
    pub sites: Option<usize>,
    /// Paths below it are shown relative to it.
    pub working_directory: Option<&'a Path>,
}

pub(crate) fn snapshot(report: SnapshotReport, style: &Style) -> String {
    let SnapshotReport { overview, table } = report;
    let moment = overview.heap.moment;
    let mut lines = vec![
        format!(
            "{}: {} live",
            wording::title(overview),
            overview.tally.total.phrase()
        ),
        format!(
            "covers {}; pid {}, {:.1} s into the run",
            wording::coverage(overview.coverage),
            moment.process_id,
            moment.uptime.as_secs_f64(),
        ),
    ];
    lines.extend(caveats(overview.heap.gaps, table.advice.as_deref()));

    let mut merger = Merger::<Usage>::new(style);
    let numbered = merger.number(table);
    for site in &overview.tally.sites {
        *merger.row(&numbered, site.stack) += site.live;
    }
    let mut rows: Vec<_> = merger
        .rows
        .iter()
        .map(|(listing, live)| Row::new(listing, *live))
        .collect();
    rows.sort_by_key(|row| Reverse(row.amount));
    lines.extend(list(None, &rows, SITES, style));
    lines.join("\n")
}

#[derive(Default)]
struct Movement {
    net: Delta,
    survivors: Usage,
}

pub(crate) fn diff(report: DiffReport, style: &Style) -> String {
    let mut lines = diff_heading(report);
    let mut merger = Merger::<Movement>::new(style);
    let numbered = report.tables.map(|table| merger.number(table));
    for change in report.changes {
        merger.row(numbered.get(change.side), change.stack).net += change.delta();
    }
    for site in report.survivors.iter().flat_map(|tally| &tally.sites) {
        merger.row(&numbered.after, site.stack).survivors += site.live;
    }

    let (mut grew, mut replaced, mut shrank) = (Vec::new(), Vec::new(), Vec::new());
    for (listing, Movement { net, survivors }) in &merger.rows {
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
    lines.extend(list(Some("grew:"), &grew, SITES, style));
    let heading = "new and still live, at sites that freed at least as much:";
    lines.extend(list(Some(heading), &replaced, MINOR_SITES, style));
    lines.extend(list(Some("shrank:"), &shrank, MINOR_SITES, style));
    lines.join("\n")
}

fn diff_heading(report: DiffReport) -> Vec<String> {
    let overviews = report.overviews;
    let titles = overviews.map(|&overview| wording::title(overview));
    let sizes = overviews.map(|overview| wording::size(overview.tally.total.bytes));
    let mut lines = vec![
        format!(
            "{} from {} ({}) to {} ({})",
            report.delta().phrase(),
            titles.before,
            sizes.before,
            titles.after,
            sizes.after,
        ),
        format!(
            "covers {}; {}",
            wording::coverage_of_both(overviews),
            match (report.relation, report.survivors) {
                (Relation::SameRun, Some(survivors)) => {
                    format!(
                        "allocated in between and still live: {}",
                        survivors.total.phrase()
                    )
                }
                (Relation::SameRun, None) => "the snapshots are in reverse order".to_owned(),
                (Relation::SameBuild, _) => "two runs of one build, matched by line".to_owned(),
                (Relation::OtherBuild, _) => "two builds, matched by function".to_owned(),
            },
        ),
    ];
    lines.extend(caveats(wording::gaps_of_both(overviews), report.advice()));
    lines
}

fn caveats(gaps: Gaps, advice: Option<&str>) -> impl Iterator<Item = String> {
    let gaps = wording::gaps(gaps)
        .into_iter()
        .map(|gap| format!("incomplete: {gap}"));
    gaps.chain(advice.map(|advice| format!("note: {}", shortened(advice, ADVICE_CHARS))))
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

/// The first rows, aligned, and one line for the rest.
fn list<A>(heading: Option<&str>, rows: &[Row<A>], usual: usize, style: &Style) -> Vec<String>
where
    A: Figures + Default + AddAssign,
{
    if rows.is_empty() {
        return Vec::new();
    }
    let (shown, rest) = rows.split_at(style.sites.unwrap_or(usual).min(rows.len()));
    let figures: Vec<[String; 2]> = shown.iter().map(|row| row.amount.figures()).collect();
    let [bytes_width, blocks_width] = [0, 1].map(|column| {
        figures
            .iter()
            .map(|row| row[column].len())
            .max()
            .unwrap_or(0)
    });

    let mut lines = vec![String::new()];
    lines.extend(heading.map(str::to_owned));
    for (row, [bytes, blocks]) in shown.iter().zip(&figures) {
        let headline = row.listing.headline(style);
        lines.push(format!(
            "  {bytes:>bytes_width$}  {blocks:>blocks_width$}  {headline}"
        ));
        let indent = " ".repeat(bytes_width + blocks_width + 8);
        let details = row.listing.details(style);
        lines.extend(
            details
                .iter()
                .chain(&row.note)
                .map(|line| format!("{indent}{line}")),
        );
    }
    if !rest.is_empty() {
        let mut sum = A::default();
        rest.iter().for_each(|row| sum += row.amount);
        let sites = wording::counted(rest.len() as u64, "more site");
        lines.push(format!("  and {sites}: {}", sum.phrase()));
    }
    lines
}
