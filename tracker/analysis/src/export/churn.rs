//! The churn as text.

use std::time::Duration;

use super::listing::{self, Listing};
use super::peak::{TOP_SITES, TOP_STACK_LINES};
use super::sections::MAX_SITES;
use super::style::{CAVEAT, HEADING, Style};
use super::table::Table;
use super::text;
use super::wording::{Figures, coverage_of_stacks};
use crate::churn::{ChurnTally, Turnover};
use crate::figures::{count, counted, size, span};
use crate::model::heap::Block;
use crate::snapshot::{SiteList, SnapshotData};

impl Figures for Turnover {
    fn figures(self) -> [String; 2] {
        let allocations = counted(self.allocated.blocks, "allocation");
        [size(self.allocated.bytes), allocations]
    }
}

/// `churn: 2.40 MB in 300,000 allocations, 99% of them temporary`
pub fn title(tally: &ChurnTally) -> String {
    let temporary = share(tally.total.churn.temporaries, tally.total.allocated.blocks);
    format!(
        "churn: {}, {temporary} of them temporary",
        tally.total.phrase()
    )
}

/// `tally` is the churn of `snapshot`.
pub fn view(snapshot: &SnapshotData, tally: &ChurnTally, style: &Style) -> String {
    let covers = coverage_of_stacks(snapshot);
    let mut lines = vec![
        style.paint(HEADING, title(tally)),
        format!("covers {covers}; a temporary block is freed by its thread's next call"),
    ];
    let advice = snapshot.frames(SiteList::All).advice.as_deref();
    lines.extend(text::caveats(&[], snapshot.state().gaps, advice, style));
    let rows = merged(snapshot, tally, style);
    let table = Table::new("", "site", MAX_SITES, style);
    lines.extend(sites(&rows, table, usize::MAX, style));
    lines.join("\n")
}

/// The few sites that allocate most often, for a screen that has more to say.
pub fn top(snapshot: &SnapshotData, heading: &str, style: &Style) -> Vec<String> {
    let rows = snapshot.churn().map(|tally| merged(snapshot, tally, style));
    first_sites(&rows.unwrap_or_default(), heading, style)
}

/// The same for rows in any order.
pub fn first_sites(rows: &[(Listing, Turnover)], heading: &str, style: &Style) -> Vec<String> {
    let table = Table::new(heading, "site", TOP_SITES, style);
    sites(rows, table, TOP_STACK_LINES, style)
}

/// The sites, with those that the text shows alike added up. The busiest is first.
pub fn merged<'a>(
    snapshot: &'a SnapshotData,
    tally: &ChurnTally,
    style: &'a Style,
) -> Vec<(Listing<'a>, Turnover)> {
    let table = snapshot.frames(SiteList::All);
    let mut rows = listing::merged(table, tally.sites.iter().copied(), style);
    rows.sort_by_key(|(_, turnover)| turnover.rank());
    rows
}

/// The first rows, each with at most `details` lines of its stack.
fn sites(rows: &[(Listing, Turnover)], table: Table, details: usize, style: &Style) -> Vec<String> {
    let describe = |(listing, turnover): &(Listing, Turnover)| {
        let mut lines = listing.first_lines(details);
        lines.extend(facts(turnover));
        lines.extend(advice(turnover).map(|advice| style.paint(CAVEAT, advice)));
        lines
    };
    table.lines(rows, |&(_, sum)| sum, describe)
}

/// `98% temporary; freed within 20 ms; 6 reallocations copied 120 B`
pub fn facts(turnover: &Turnover) -> Option<String> {
    let (allocations, churn) = (turnover.allocated.blocks, turnover.churn);
    let mut facts = Vec::new();
    if churn.temporaries != 0 {
        facts.push(format!(
            "{} temporary",
            share(churn.temporaries, allocations)
        ));
    }
    facts.extend(lifetimes(turnover));
    if churn.reallocations != 0 {
        let reallocations = counted(churn.reallocations, "reallocation");
        facts.push(format!(
            "{reallocations} copied {}",
            size(churn.copied_bytes)
        ));
    }
    (!facts.is_empty()).then(|| facts.join("; "))
}

/// A lifetime of `n` ticks was under `n + 1`.
pub fn lifetimes(turnover: &Turnover) -> Option<String> {
    let (mean, longest) = turnover.mean_lifetime().zip(turnover.longest_lifetime())?;
    let show = |time: Duration| span(time.as_secs_f64());
    let freed = match turnover.churn.frees {
        all if all == turnover.allocated.blocks => "freed".to_owned(),
        some => format!("{} freed,", count(some)),
    };
    let limit = show(longest + Block::AGE_TICK);
    Some(if longest <= Block::AGE_TICK {
        format!("{freed} within {limit}")
    } else if mean < Block::AGE_TICK {
        let tick = show(Block::AGE_TICK);
        format!("{freed} within {tick} on average and {limit} at most")
    } else {
        format!(
            "{freed} after {} on average and {limit} at most",
            show(mean)
        )
    })
}

pub fn advice(turnover: &Turnover) -> Option<String> {
    let growths = counted(turnover.churn.growths, "allocation");
    (turnover.grows_in_steps())
        .then(|| format!("grows in steps: `with_capacity` or `reserve` would save up to {growths}"))
}

/// Rounded so that only none is 0% and only all is 100%.
pub fn share(part: u64, whole: u64) -> String {
    match (part as f64 * 100.0 / whole as f64).round() {
        _ if part == 0 => "0%".to_owned(),
        _ if part >= whole => "100%".to_owned(),
        ..1.0 => "under 1%".to_owned(),
        100.0.. => "over 99%".to_owned(),
        percent => format!("{percent}%"),
    }
}
