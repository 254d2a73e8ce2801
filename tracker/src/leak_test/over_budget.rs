//! The sites behind a figure that is past its limit. Call it inside `own_memory`.

use std::cmp::Reverse;

use heaplens_analysis::export::style::Style;
use heaplens_analysis::export::{churn, peak};
use heaplens_analysis::snapshot::{SiteList, SnapshotData};

use crate::Usage;
use crate::evidence::Evidence;
use crate::suppress::is_output_capture;

/// `runs` is that of an `Excess`. Also saves their flamegraphs.
pub(super) fn sites(runs: [Option<Usage>; 3], evidence: &mut Evidence) -> Vec<String> {
    let [at_peak, by_blocks, by_bytes] = runs;
    let Some(run) = by_blocks.or(by_bytes).or(at_peak) else {
        return Vec::new();
    };
    let totals = |run: Usage| {
        run.totals()
            .filter(|totals| totals.require_memory().is_ok())
    };
    let Some(allocated) = totals(run) else {
        return vec!["not enough memory is left to list the stacks that allocated".to_owned()];
    };
    let at_peak = at_peak.and_then(totals);
    let at_peak = at_peak.as_ref().and_then(SnapshotData::peak);
    save_flamegraphs(&allocated, at_peak, evidence);

    let style = Style::plain();
    let mut lines = at_peak.map_or(Vec::new(), |peak| peak::top(peak, "at the peak:", &style));
    let Some(tally) = allocated.churn() else {
        return lines;
    };
    if by_blocks.or(by_bytes).is_some() {
        let mut rows = churn::merged(&allocated, tally, &style);
        if by_blocks.is_none() {
            rows.sort_by_key(|(_, turnover)| Reverse(turnover.allocated));
        }
        lines.extend(churn::first_sites(&rows, "allocated:", &style));
    }
    lines.retain(|line| !line.is_empty());
    if tally.total.allocated.blocks < run.allocations() && run.leaves_out_threads() {
        lines.push("note: join all threads of the test to see their sites too".to_owned());
    }
    let table = allocated.frames(SiteList::All);
    if (tally.sites.iter()).any(|&(stack, _)| is_output_capture(table.frames(stack))) {
        lines.push("note: printing allocates too; wrap it in `heaplens::untracked`".to_owned());
    }
    lines
}

#[cfg(feature = "flamegraph")]
fn save_flamegraphs(
    allocated: &SnapshotData,
    peak: Option<&SnapshotData>,
    evidence: &mut Evidence,
) {
    const COVERS: &str = "the test's body, and the threads that it started";
    evidence.file("allocated.svg", |path| {
        crate::render::file(path, || allocated.churn_flamegraph(COVERS, false))
    });
    if let Some(peak) = peak {
        evidence.file("peak.svg", |path| {
            crate::render::file(path, || peak.peak_flamegraph(COVERS))
        });
    }
}

#[cfg(not(feature = "flamegraph"))]
fn save_flamegraphs(_: &SnapshotData, _: Option<&SnapshotData>, _: &mut Evidence) {}
