//! The value of the key `references`: suspects, cycles and lost blocks.

use serde::Serialize;

use super::Amount;
use crate::export::{ReferenceChange, ReferenceSummary};
use crate::graph::suspects::Suspect;

#[derive(Serialize)]
pub(super) struct State<'a> {
    cycles: Vec<CycleTotals<'a>>,
    held_by_stack_words: Amount,
    incomplete: &'a [String],
    lost_directly: Option<Amount>,
    lost_indirectly: Option<Amount>,
    suspects: Vec<SuspectTotals<'a>>,
    unreachable: Amount,
}

#[derive(Serialize)]
struct CycleTotals<'a> {
    bytes: u64,
    count: u64,
    lost: Option<bool>,
    ring: &'a str,
}

pub(super) fn state(holding: ReferenceSummary<'_>) -> State<'_> {
    let cycles = holding.cycles.iter().map(|cycle| CycleTotals {
        bytes: cycle.bytes,
        count: cycle.count,
        lost: (cycle.is_reachable || holding.proves_loss).then_some(!cycle.is_reachable),
        ring: &cycle.ring,
    });
    State {
        cycles: cycles.collect(),
        held_by_stack_words: holding.losses.by_stack_words.into(),
        incomplete: holding.incomplete,
        lost_directly: holding.proves_loss.then(|| holding.losses.direct.into()),
        lost_indirectly: holding.proves_loss.then(|| holding.losses.indirect.into()),
        suspects: holding.suspects.iter().map(suspect).collect(),
        unreachable: holding.losses.unreachable().into(),
    }
}

#[derive(Serialize)]
pub(super) struct Change<'a> {
    lost: Option<Amount<i64>>,
    suspects: Vec<SuspectTotals<'a>>,
    unreachable: Amount<i64>,
}

pub(super) fn change(holding: ReferenceChange<'_>) -> Change<'_> {
    Change {
        lost: holding.proves_loss.then(|| holding.unreachable.into()),
        suspects: holding.suspects.iter().map(suspect).collect(),
        unreachable: holding.unreachable.into(),
    }
}

#[derive(Serialize)]
struct SuspectTotals<'a> {
    #[serde(flatten)]
    held: Amount,
    collection: &'a str,
    growth: Option<i64>,
    guess: bool,
    path_to_root: String,
    retained_bytes: u64,
}

fn suspect(suspect: &Suspect) -> SuspectTotals<'_> {
    SuspectTotals {
        held: suspect.held.into(),
        collection: &suspect.collection,
        growth: suspect.growth.map(|growth| growth.bytes),
        guess: suspect.path.path.is_guess(),
        path_to_root: suspect.path.path.to_string(),
        retained_bytes: suspect.retained_bytes,
    }
}
