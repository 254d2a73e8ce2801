//! The views `peak` and `churn`, of the time before a snapshot.

use anyhow::{Result, anyhow};
use heaplens_analysis::churn::ChurnTally;
use heaplens_analysis::export::json::{ChurnTotals, PeakTotals, VERSION};
use heaplens_analysis::export::style::{HEADING, Style};
use heaplens_analysis::export::{churn, peak};
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use serde_json::{Value, json};

use super::json::frames_json;

/// Why a snapshot has neither.
pub fn absence(snapshot: &SnapshotData) -> &'static str {
    match snapshot.state().gaps.sample_interval {
        0 => "it was saved by a heaplens that did not record them",
        _ => "the heap was sampled",
    }
}

/// The peak and the churn, which a snapshot has both or neither of. `name` is its file's.
pub fn require<'a>(
    snapshot: &'a SnapshotData,
    name: &str,
) -> Result<(&'a SnapshotData, &'a ChurnTally)> {
    snapshot.require_memory()?;
    let both = snapshot.peak().zip(snapshot.churn());
    both.ok_or_else(|| anyhow!("{name} has no peak and no churn: {}", absence(snapshot)))
}

/// The top of both, for the first screen of a run.
pub fn tops(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let Some((at_peak, tally)) = snapshot.peak().zip(snapshot.churn()) else {
        let heading = style.paint(HEADING, "no peak and no churn:");
        return vec![String::new(), format!("{heading} {}", absence(snapshot))];
    };
    let seconds = at_peak.state().moment.uptime.as_secs_f64();
    let heading = format!("{}, {seconds:.1} s into the run", peak::title(at_peak));
    let mut lines = peak::top(at_peak, &heading, style);
    lines.extend(churn::top(snapshot, &churn::title(tally), style));
    lines
}

/// The first `top` stacks.
pub fn peak_json(peak: &SnapshotData, top: Option<usize>) -> Value {
    let (sites, table) = (&peak.tally().sites, peak.frames(SiteList::Live));
    let rows = sites.iter().take(top.unwrap_or(usize::MAX)).map(|site| {
        let types = peak.block_types();
        let ty = types.of_stack(site.stack);
        json!({"bytes": site.live.bytes, "blocks": site.live.blocks,
               "type": types.name(ty).map(|name| &**name), "certain": ty.is_certain(),
               "frames": frames_json(table, site.stack)})
    });
    json!({"kind": "peak", "version": VERSION, "count": sites.len(), "rows": Value::from_iter(rows),
           "total": PeakTotals::of(peak), "sample_interval": null})
}

/// The first `top` stacks.
pub fn churn_json(snapshot: &SnapshotData, tally: &ChurnTally, top: Option<usize>) -> Value {
    let (sites, table) = (&tally.sites, snapshot.frames(SiteList::All));
    let rows = (sites.iter().take(top.unwrap_or(usize::MAX))).map(|(stack, turnover)| {
        let mut row = json!(ChurnTotals::from(turnover));
        row["frames"] = frames_json(table, *stack);
        row
    });
    json!({"kind": "churn", "version": VERSION, "count": sites.len(), "rows": Value::from_iter(rows),
           "total": ChurnTotals::from(&tally.total), "sample_interval": null})
}
