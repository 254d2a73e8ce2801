//! A report as JSON, with the keys that `docs/check.md` lists.

use super::verdict_name;
use crate::export::json::{VERSION, frame};
use crate::frames::FrameTable;
use crate::model::json::{Access, ToJson, Value, array, json};
use crate::model::outcome::{Ending, FindingData, Outcome, Resource};
use crate::origin::Origin;

/// `table` has the stacks of the findings, if there are any.
pub fn json(outcome: &Outcome, table: Option<&FrameTable>) -> String {
    let list = |all: &[FindingData]| array(all.iter().map(|found| finding(found, table)));
    let (ended_by, error) = match &outcome.ending {
        Ending::RanOnce => ("ran_once", None),
        Ending::Settled => ("settled", None),
        Ending::LostBlocks => ("lost_blocks", None),
        Ending::PastDeclared => ("past_declared", None),
        Ending::Iterations => ("iterations", None),
        Ending::Time | Ending::Backlog => ("time", None),
        Ending::Growth => ("growth", None),
        Ending::Scarce(_) => ("scarcity", None),
        Ending::CannotKnow(why) => ("error", Some(why)),
    };
    let suppressions = outcome
        .suppressions
        .iter()
        .map(|rule| json!({"pattern": rule.pattern, "bytes": rule.bytes, "blocks": rule.blocks}));
    let report = json!({
        "kind": "check",
        "version": VERSION,
        "verdict": verdict_name(outcome.verdict),
        "iterations": outcome.iterations,
        "seconds": outcome.elapsed.as_secs_f64(),
        "ended_by": ended_by,
        "error": error,
        "watched": array(outcome.watched.iter().copied().map(resource_name)),
        "findings": list(&outcome.findings),
        "unattributed": list(&outcome.unattributed),
        "one_time_blocks": outcome.one_time_blocks,
        "one_time_bytes": outcome.one_time_bytes,
        "suppressions": array(suppressions),
    });
    report.json_text()
}

fn finding(found: &FindingData, table: Option<&FrameTable>) -> Value {
    let mut finding = without_rates(found, table);
    finding.set("per_iteration", found.rate.unwrap_or(0.0));
    finding.set("blocks_per_iteration", found.block_rate);
    finding.set(
        "elements_per_iteration",
        found.collection.as_ref().and_then(|it| it.rate),
    );
    finding.set("levelled_off_at", found.levelled_off_at);
    finding.set("declared", found.declared);
    finding
}

/// The keys that a check's findings and a run's have in common.
pub fn without_rates(found: &FindingData, table: Option<&FrameTable>) -> Value {
    let frames = table
        .zip(found.stack)
        .into_iter()
        .flat_map(|(table, stack)| table.frames(stack))
        .filter(|frame| frame.origin != Origin::Gap);
    json!({
        "verdict": verdict_name(found.verdict),
        "resource": resource_name(found.resource),
        "amount": found.amount,
        "blocks": found.blocks,
        "lost": found.lost,
        "type": found.type_name,
        "certain": found.is_type_certain,
        "path_to_root": found.path_to_root.as_deref(),
        "guess": found.is_path_guess,
        "holder": found.holding.as_ref().and_then(|it| it.own_field.as_deref()),
        "elements": found.collection.as_ref().map(|it| it.elements),
        "cycle": found.ring.as_deref(),
        "other_stacks": found.other_stacks,
        "frames": array(frames.map(frame)),
    })
}

fn resource_name(resource: Resource) -> &'static str {
    match resource {
        Resource::Heap => "heap",
        Resource::Native => "native",
        Resource::Mappings => "mappings",
        Resource::Threads => "threads",
        Resource::Handles => "handles",
    }
}
