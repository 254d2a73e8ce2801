//! The value of the key `references`: suspects, cycles, lost blocks and tasks.

use serde::Serialize;

use super::Amount;
use super::tasks::{TaskChange, TaskTotals};
use crate::graph::suspects::Suspect;
use crate::snapshot::{DiffData, SnapshotData};

#[derive(Serialize)]
pub(super) struct State<'a> {
    cycles: Vec<CycleTotals<'a>>,
    held_by_stack_words: Amount,
    incomplete: &'a [String],
    lost_directly: Option<Amount>,
    lost_indirectly: Option<Amount>,
    suspects: Vec<SuspectTotals<'a>>,
    task_notes: &'a [String],
    tasks: Option<Vec<TaskTotals<'a>>>,
    unreachable: Amount,
}

#[derive(Serialize)]
struct CycleTotals<'a> {
    bytes: u64,
    count: u64,
    lost: Option<bool>,
    ring: &'a str,
}

pub(super) fn state(snapshot: &SnapshotData) -> Option<State<'_>> {
    let (losses, proves_loss) = (snapshot.losses()?, snapshot.proves_loss());
    let cycles = snapshot.cycle_list().iter().map(|cycle| CycleTotals {
        bytes: cycle.bytes,
        count: cycle.count,
        lost: cycle.is_lost(proves_loss),
        ring: &cycle.ring,
    });
    Some(State {
        cycles: cycles.collect(),
        held_by_stack_words: losses.by_stack_words.into(),
        incomplete: &snapshot.graph()?.incomplete,
        lost_directly: proves_loss.then(|| losses.direct.into()),
        lost_indirectly: proves_loss.then(|| losses.indirect.into()),
        suspects: snapshot.suspect_list().iter().map(suspect).collect(),
        task_notes: snapshot.tasks().map_or(&[], |tasks| &tasks.notes),
        tasks: (snapshot.tasks()).map(|_| snapshot.task_groups().iter().map(Into::into).collect()),
        unreachable: losses.unreachable().into(),
    })
}

#[derive(Serialize)]
pub(super) struct Change<'a> {
    lost: Option<Amount<i64>>,
    suspects: Vec<SuspectTotals<'a>>,
    tasks: Vec<TaskChange<'a>>,
    unreachable: Amount<i64>,
}

pub(super) fn change(diff: &DiffData) -> Option<Change<'_>> {
    let unreachable = diff.unreachable()?.into();
    Some(Change {
        lost: diff.proves_loss().then_some(unreachable),
        suspects: diff.suspect_list().iter().map(suspect).collect(),
        tasks: diff.task_changes().iter().map(Into::into).collect(),
        unreachable,
    })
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
        path_to_root: suspect.path.to_string(),
        retained_bytes: suspect.retained_bytes,
    }
}
