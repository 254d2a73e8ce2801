//! How the groups of tasks changed between two snapshots.

use std::cmp::Reverse;
use std::hash::Hash;
use std::time::Duration;

use crate::diff::{Pair, Relation, Side};
use crate::indexed::Indexed;
use crate::model::tasks::TaskGroup;

#[derive(Clone, Debug)]
pub struct TaskDelta {
    /// As it is in the later snapshot, or else as it was in the earlier.
    pub group: TaskGroup,
    pub counts: Pair<u64>,
    pub retained_bytes: i64,
    /// Of tasks. `None` unless one snapshot followed the other in one run.
    pub per_second: Option<f64>,
}

impl TaskDelta {
    pub fn count(&self) -> i64 {
        self.counts.after as i64 - self.counts.before as i64
    }
}

/// The groups whose count or bytes changed, those that gained most tasks first.
pub fn changes(
    groups: Pair<&[TaskGroup]>,
    relation: Relation,
    elapsed: Option<Duration>,
) -> Vec<TaskDelta> {
    let mut deltas = Indexed::default();
    for (side, sign) in [(Side::After, 1), (Side::Before, -1)] {
        for group in *groups.get(side) {
            let delta = deltas.entry(key(group, relation), || TaskDelta {
                group: group.clone(),
                counts: Pair::default(),
                retained_bytes: 0,
                per_second: None,
            });
            *delta.counts.get_mut(side) += group.count();
            delta.retained_bytes += sign * group.retained_bytes as i64;
        }
    }
    let mut deltas = deltas.values;
    deltas.retain(|delta| delta.count() != 0 || delta.retained_bytes != 0);
    for delta in &mut deltas {
        delta.per_second = elapsed.map(|time| delta.count() as f64 / time.as_secs_f64());
    }
    deltas.sort_by_key(|delta| Reverse((delta.count(), delta.retained_bytes)));
    deltas
}

/// Lines count only within one build.
fn key(group: &TaskGroup, relation: Relation) -> impl Eq + Hash {
    let line = |line: Option<u32>| line.filter(|_| relation != Relation::OtherBuild);
    let spawned = group.spawned.as_ref();
    let awaits = group.awaits.iter().map(|step| {
        let point = &step.point;
        (step.depth, &point.name, line(point.line), &point.object)
    });
    (
        (&group.type_name, group.state, group.is_stuck),
        spawned.map(|frame| (&frame.function, line(frame.line))),
        awaits.collect::<Vec<_>>(),
    )
}
