//! A report as JSON, with the keys that `docs/check.md` lists, in alphabetical order.

use serde::Serialize;

use super::verdict_name;
use crate::export::json::{Frame, TaskTotals, VERSION};
use crate::frames::FrameTable;
use crate::model::json;
use crate::model::outcome::{Ending, FindingData, Outcome, Resource, Suppressed};
use crate::model::path::PathToRoot;
use crate::origin::Origin;

#[derive(Serialize)]
struct Check<'a> {
    ended_by: &'a str,
    error: Option<&'a str>,
    findings: Vec<Finding<'a>>,
    iterations: u64,
    kind: &'a str,
    one_time_blocks: u64,
    one_time_bytes: u64,
    seconds: f64,
    suppressions: &'a [Suppressed],
    unattributed: Vec<Finding<'a>>,
    verdict: &'a str,
    version: u32,
    watched: Vec<&'a str>,
}

/// `table` has the stacks of the findings, if there are any.
pub fn json(outcome: &Outcome, table: Option<&FrameTable>) -> String {
    let (ended_by, error) = match &outcome.ending {
        Ending::RanOnce => ("ran_once", None),
        Ending::Settled => ("settled", None),
        Ending::LostBlocks => ("lost_blocks", None),
        Ending::PastDeclared => ("past_declared", None),
        Ending::Iterations => ("iterations", None),
        Ending::Time | Ending::Backlog => ("time", None),
        Ending::Growth => ("growth", None),
        Ending::Scarce(_) => ("scarcity", None),
        Ending::CannotKnow(why) => ("error", Some(why.as_str())),
    };
    let finding = |found| with_rates(found, table);
    json::to_string(&Check {
        ended_by,
        error,
        findings: outcome.findings.iter().map(finding).collect(),
        iterations: outcome.iterations,
        kind: "check",
        one_time_blocks: outcome.one_time_blocks,
        one_time_bytes: outcome.one_time_bytes,
        seconds: outcome.elapsed.as_secs_f64(),
        suppressions: &outcome.suppressions,
        unattributed: outcome.unattributed.iter().map(finding).collect(),
        verdict: verdict_name(outcome.verdict),
        version: VERSION,
        watched: outcome.watched.iter().copied().map(resource_name).collect(),
    })
}

/// The keys that can be skipped are about iterations, which only a check has.
#[derive(Default, Serialize)]
pub struct Finding<'a> {
    amount: u64,
    blocks: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocks_per_iteration: Option<Option<f64>>,
    certain: bool,
    cycle: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declared: Option<Option<u64>>,
    elements: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elements_per_iteration: Option<Option<f64>>,
    frames: Vec<Frame<'a>>,
    guess: bool,
    holder: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    levelled_off_at: Option<Option<u64>>,
    lost: Option<bool>,
    other_stacks: usize,
    path_to_root: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    per_iteration: Option<f64>,
    resource: &'a str,
    tasks: Option<TaskTotals<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tasks_per_iteration: Option<Option<f64>>,
    r#type: Option<&'a str>,
    unused_bytes: Option<u64>,
    verdict: &'a str,
}

/// The keys that the findings of a check and of a monitored run have in common.
pub fn without_rates<'a>(found: &'a FindingData, table: Option<&'a FrameTable>) -> Finding<'a> {
    let stack = table.zip(found.stack).into_iter();
    let frames = stack.flat_map(|(table, stack)| table.frames(stack));
    let frames = frames.filter(|frame| frame.origin != Origin::Gap);
    let (collection, path) = (found.collection.as_ref(), found.holding.as_ref());
    Finding {
        amount: found.amount,
        blocks: found.blocks,
        certain: found.is_type_certain,
        cycle: found.ring.as_deref(),
        elements: collection.map(|collection| collection.elements),
        frames: frames.map(Frame::from).collect(),
        guess: found
            .path_to_root
            .as_deref()
            .is_some_and(PathToRoot::is_guess),
        holder: path.and_then(|path| path.own_field.as_deref()),
        lost: found.lost,
        other_stacks: found.other_stacks,
        path_to_root: found.path_to_root.as_deref().map(PathToRoot::to_string),
        resource: resource_name(found.resource),
        tasks: found
            .tasks
            .as_ref()
            .map(|tasks| TaskTotals::from(&*tasks.group)),
        r#type: found.type_name.as_deref(),
        unused_bytes: found.unused.as_ref().map(|unused| unused.bytes),
        verdict: verdict_name(found.verdict),
        ..Finding::default()
    }
}

fn with_rates<'a>(found: &'a FindingData, table: Option<&'a FrameTable>) -> Finding<'a> {
    let collection = found.collection.as_ref();
    Finding {
        blocks_per_iteration: Some(found.block_rate),
        declared: Some(found.declared),
        elements_per_iteration: Some(collection.and_then(|collection| collection.rate)),
        levelled_off_at: Some(found.levelled_off_at),
        per_iteration: Some(found.rate.unwrap_or(0.0)),
        tasks_per_iteration: Some(found.tasks.as_ref().and_then(|tasks| tasks.rate)),
        ..without_rates(found, table)
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::outcome::Verdict;

    #[test]
    fn keys_are_sorted_and_an_infinite_rate_is_null() {
        let mut outcome = Outcome::of(Verdict::Leak);
        outcome.findings.push(FindingData {
            block_rate: Some(f64::INFINITY),
            ..FindingData::default()
        });
        let text = json(&outcome, None);
        let mut value: serde_json::Value = text.parse().unwrap();
        value.sort_all_objects();
        assert_eq!(text, value.to_string());
        assert!(text.contains(r#""blocks_per_iteration":null"#), "{text}");
    }
}
