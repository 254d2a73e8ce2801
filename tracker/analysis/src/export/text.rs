//! Reports for a terminal.

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::path::Path;

use super::escape::shortened;
use super::listing::{Listing, Merger};
use super::wording::{self, Figures};
use super::{DiffInsight, DiffReport, Insight, Overview, SnapshotReport, holding};
use crate::diff::Relation;
use crate::generations::Thresholds;
use crate::model::heap::Gaps;
use crate::usage::{Delta, Usage};

const SITES: usize = 10;
/// For the parts of a diff that follow its growth.
const MINOR_SITES: usize = 3;
pub const ADVICE_CHARS: usize = 600;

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
    let moment = overview.heap.moment;
    let mut lines = vec![
        format!(
            "{}: {} live",
            wording::title(overview),
            overview.tally.total.phrase()
        ),
        format!(
            "covers {}; pid {}, {:.1} s into the run{}",
            wording::coverage(overview),
            moment.process_id,
            moment.uptime.as_secs_f64(),
            if overview.heap.stacks.heaps.tracks_native() {
                ""
            } else {
                "; native memory is not tracked"
            },
        ),
    ];
    lines.extend(
        incomplete
            .iter()
            .map(|why| format!("incomplete: {}", shortened(why, ADVICE_CHARS))),
    );
    lines.extend(caveats(overview.heap.gaps, advice));
    lines
}

pub fn snapshot(report: SnapshotReport, insight: Insight, style: &Style) -> String {
    let SnapshotReport { overview, table } = report;
    // Whatever restores names also restores types, so one note is enough.
    let advice = table.advice.as_deref().or(insight.advice);
    let mut lines = heading(
        overview,
        advice,
        insight.holding.map_or(&[], |it| it.incomplete),
    );
    if let Some(held) = insight.holding {
        lines.extend(holding::suspects(held, style));
        lines.extend(holding::unheld(held, table, style));
    }
    let types = holding::types(insight.types, style);
    let has_lead = insight.holding.is_some() || !types.is_empty();
    lines.extend(types);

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
    let title = if has_lead { "sites:" } else { "" };
    lines.extend(list(title, &rows, SITES, style));
    lines.extend(super::heaps::text(report, style));
    if insight.holding.is_some() {
        lines.extend(holding::generations(
            insight.generations,
            Thresholds::at(overview.heap.moment),
        ));
    }
    lines.join("\n")
}

#[derive(Default)]
struct Movement {
    net: Delta,
    survivors: Usage,
}

pub fn diff(report: DiffReport, insight: DiffInsight, style: &Style) -> String {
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
    if let Some(held) = insight.holding {
        lines.extend(holding::grown_suspects(held, style));
    }
    lines.extend(list("grew:", &grew, SITES, style));
    let heading = "new and still live, at sites that freed at least as much:";
    lines.extend(list(heading, &replaced, MINOR_SITES, style));
    lines.extend(list("shrank:", &shrank, MINOR_SITES, style));
    lines.extend(holding::grown_types(insight.types, style));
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

fn list<A>(heading: &str, rows: &[Row<A>], usual: usize, style: &Style) -> Vec<String>
where
    A: Figures + Default + AddAssign,
{
    let describe = |row: &Row<A>| {
        let mut lines = vec![row.listing.headline(style)];
        lines.extend(row.listing.details(style));
        lines.extend(row.note.clone());
        lines
    };
    Table::new(heading, "site", usual, style).lines(rows, |row| row.amount, describe)
}

/// The first rows of a list, aligned, and one line for the rest.
pub struct Table<'a> {
    heading: &'a str,
    noun: &'a str,
    most: usize,
}

impl<'a> Table<'a> {
    /// The heading may be empty.
    pub fn new(heading: &'a str, noun: &'a str, usual: usize, style: &Style) -> Self {
        let most = style.sites.unwrap_or(usual);
        Self {
            heading,
            noun,
            most,
        }
    }

    /// `describe` gives a row's headline, and then its details. No rows give no lines.
    pub fn lines<R, A>(
        &self,
        rows: &[R],
        amount: impl Fn(&R) -> A,
        describe: impl Fn(&R) -> Vec<String>,
    ) -> Vec<String>
    where
        A: Figures + Default + AddAssign,
    {
        let (mut shown, mut sum) = (Vec::new(), A::default());
        for row in rows {
            if shown.len() < self.most {
                shown.push((amount(row).figures(), describe(row)))
            } else {
                sum += amount(row)
            }
        }
        self.aligned(&shown, rows.len() - shown.len(), &sum.phrase())
    }

    /// Apart from `lines`, so that it is compiled once.
    fn aligned(
        &self,
        shown: &[([String; 2], Vec<String>)],
        more: usize,
        sum_of_more: &str,
    ) -> Vec<String> {
        if shown.is_empty() && more == 0 {
            return Vec::new();
        }
        let (mut bytes_width, mut blocks_width) = (0, 0);
        for ([bytes, blocks], _) in shown {
            bytes_width = bytes_width.max(bytes.len());
            blocks_width = blocks_width.max(blocks.len());
        }

        let mut lines = vec![String::new()];
        lines.extend((!self.heading.is_empty()).then(|| self.heading.to_owned()));
        let indent = " ".repeat(bytes_width + blocks_width + 8);
        for ([bytes, blocks], description) in shown {
            let mut description = description.iter();
            let headline = description.next().map_or("", String::as_str);
            lines.push(format!(
                "  {bytes:>bytes_width$}  {blocks:>blocks_width$}  {headline}"
            ));
            for line in description {
                lines.push(format!("{indent}{line}"));
            }
        }
        if more > 0 {
            let more = wording::counted(more as u64, &format!("more {}", self.noun));
            lines.push(format!("  and {more}: {sum_of_more}"));
        }
        lines
    }
}
