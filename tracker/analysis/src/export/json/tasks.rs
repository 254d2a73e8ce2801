//! Groups of async tasks.

use serde::Serialize;

use crate::model::tasks::{AwaitStep, TaskGroup, TaskState, VariableUsage};
use crate::tasks::TaskDelta;

#[derive(Serialize)]
pub struct TaskTotals<'a> {
    awaits: Vec<Await<'a>>,
    can_never_wake: bool,
    count: u64,
    oldest_seconds: f64,
    retained_bytes: u64,
    spawned: Option<Spawn<'a>>,
    state: &'static str,
    r#type: &'a str,
    variables: Vec<Variable<'a>>,
    youngest_seconds: f64,
}

#[derive(Serialize)]
struct Spawn<'a> {
    file: Option<&'a str>,
    function: Option<&'a str>,
    line: Option<u32>,
}

#[derive(Serialize)]
struct Await<'a> {
    depth: u32,
    file: Option<&'a str>,
    leaf: bool,
    line: Option<u32>,
    name: &'a str,
    object: Option<&'a str>,
}

#[derive(Serialize)]
struct Variable<'a> {
    bytes: u64,
    name: &'a str,
    r#type: &'a str,
}

#[derive(Serialize)]
pub(super) struct TaskChange<'a> {
    count: i64,
    count_after: u64,
    group: TaskTotals<'a>,
    per_second: Option<f64>,
    retained_bytes: i64,
}

impl<'a> From<&'a TaskGroup> for TaskTotals<'a> {
    fn from(group: &'a TaskGroup) -> Self {
        let step = |AwaitStep { depth, point, .. }: &'a AwaitStep| Await {
            depth: *depth,
            file: point.file.as_deref(),
            leaf: point.is_leaf,
            line: point.line,
            name: &point.name,
            object: point.object.as_deref(),
        };
        let variable = |VariableUsage { variable, bytes }: &'a VariableUsage| Variable {
            bytes: *bytes,
            name: &variable.name,
            r#type: &variable.type_name,
        };
        Self {
            awaits: group.awaits.iter().map(step).collect(),
            can_never_wake: group.is_stuck,
            count: group.count(),
            oldest_seconds: group.oldest.as_secs_f64(),
            retained_bytes: group.retained_bytes,
            spawned: group.spawned.as_ref().map(|frame| Spawn {
                file: frame.file.as_deref(),
                function: frame.function.as_deref(),
                line: frame.line,
            }),
            state: match group.state {
                TaskState::NotStarted => "not_started",
                TaskState::Running => "running",
                TaskState::Parked => "parked",
                TaskState::Finished => "finished",
            },
            r#type: &group.type_name,
            variables: group.variables.iter().map(variable).collect(),
            youngest_seconds: group.youngest.as_secs_f64(),
        }
    }
}

impl<'a> From<&'a TaskDelta> for TaskChange<'a> {
    fn from(delta: &'a TaskDelta) -> Self {
        Self {
            count: delta.count(),
            count_after: delta.counts.after,
            group: TaskTotals::from(&delta.group),
            per_second: delta.per_second,
            retained_bytes: delta.retained_bytes,
        }
    }
}
