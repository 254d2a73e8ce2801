//! The views `peak` and `churn`, of the time before a snapshot.

use anyhow::{Result, anyhow};
use heaplens_analysis::churn::ChurnTally;
use heaplens_analysis::export::json::{ChurnTotals, PeakTotals};
use heaplens_analysis::export::style::{CAVEAT, HEADING, Style};
use heaplens_analysis::export::{churn, peak, text};
use heaplens_analysis::figures::size;
use heaplens_analysis::model::counters::Counter::HeapPeak;
use heaplens_analysis::model::timeline::{Sample, Timeline};
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use serde_json::{Value, json};

use super::json::{document, frames_json};

/// Why a snapshot has no peak.
fn absence(snapshot: &SnapshotData) -> &'static str {
    match snapshot.state().gaps.sample_interval {
        0 if snapshot.churn().is_some() => {
            "that of the process has the blocks that this heap cuts up"
        }
        0 => "it was saved by a heaplens that did not record it",
        _ => "the heap was sampled",
    }
}

/// `name` is that of the snapshot's file.
pub fn peak_of<'a>(snapshot: &'a SnapshotData, name: &str) -> Result<&'a SnapshotData> {
    snapshot.require_memory()?;
    (snapshot.peak()).ok_or_else(|| anyhow!("{name} has no peak: {}", absence(snapshot)))
}

pub fn churn_of<'a>(snapshot: &'a SnapshotData, name: &str) -> Result<&'a ChurnTally> {
    snapshot.require_memory()?;
    (snapshot.churn()).ok_or_else(|| anyhow!("{name} has no churn: {}", absence(snapshot)))
}

/// The top of both, for the first screen of a run. `snapshot` is the last of `timeline`.
pub fn tops(snapshot: &SnapshotData, timeline: &Timeline, style: &Style) -> Vec<String> {
    let Some((at_peak, tally)) = snapshot.peak().zip(snapshot.churn()) else {
        let heading = style.paint(HEADING, "no peak and no churn:");
        return vec![String::new(), format!("{heading} {}", absence(snapshot))];
    };
    let seconds = at_peak.state().moment.uptime.as_secs_f64();
    let mut heading = format!("{}, {seconds:.1} s into the run", peak::title(at_peak));
    let mut lines = Vec::new();
    if let Some(note) = unsaved_part(timeline) {
        lines.extend([String::new(), style.paint(CAVEAT, note)]);
        heading.insert_str(0, "until then, ");
    }
    lines.extend(peak::top(at_peak, &heading, style));
    lines.extend(text::caveats(&[], snapshot.state().gaps, None, style));
    lines.extend(churn::top(snapshot, &churn::title(tally), style));
    lines
}

/// For a run that crashed, was killed or goes on: what its last snapshot cannot know.
pub fn unsaved_part(timeline: &Timeline) -> Option<String> {
    let last = timeline
        .snapshots
        .iter()
        .rfind(|event| event.file.is_some());
    let seconds = last
        .filter(|event| event.trigger != "exit")?
        .at
        .as_secs_f64();
    let mut note =
        format!("the run has no snapshot at its exit, so its sites end at {seconds:.1} s");
    let peak_at = |sample: &Sample| sample.counters.get(HeapPeak).map(|peak| (sample.at, peak));
    if let Some((at, peak)) = timeline.samples.iter().rev().find_map(peak_at) {
        let later = at.as_secs_f64();
        if later > seconds {
            note += &format!("; by {later:.1} s the heap's peak was {}", size(peak));
        }
    }
    Some(note)
}

/// The first `top` stacks.
pub fn peak_json(peak: &SnapshotData, top: Option<usize>) -> Value {
    let (sites, table) = (&peak.tally().sites, peak.frames(SiteList::Live));
    let mut json = document("peak", sites, top, |site| {
        let types = peak.block_types();
        let ty = types.of_stack(site.stack);
        json!({"bytes": site.live.bytes, "blocks": site.live.blocks,
               "type": types.name(ty).map(|name| &**name), "certain": ty.is_certain(),
               "frames": frames_json(table, site.stack)})
    });
    json["total"] = json!(PeakTotals::of(peak));
    json
}

/// The first `top` stacks.
pub fn churn_json(snapshot: &SnapshotData, tally: &ChurnTally, top: Option<usize>) -> Value {
    let (sites, table) = (&tally.sites, snapshot.frames(SiteList::All));
    let mut json = document("churn", sites, top, |(stack, turnover)| {
        let mut row = json!(ChurnTotals::from(turnover));
        row["frames"] = frames_json(table, *stack);
        row
    });
    json["total"] = json!(ChurnTotals::from(&tally.total));
    json
}
