//! The async tasks of a snapshot.

use std::sync::Arc;

use heaplens_analysis::export::printable;
use heaplens_analysis::export::style::Style;
use heaplens_analysis::export::tasks::details;
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::tasks::{AwaitStep, TaskGroup, TaskState};
use heaplens_analysis::snapshot::SnapshotData;
use serde::Serialize;

use super::packed::Packed;

/// Of one snapshot.
const MAX_GROUPS: usize = 1000;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct TasksData {
    notes: Vec<String>,
    groups: Vec<TaskGroupData>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
struct TaskGroupData {
    /// The same in each snapshot that has the group.
    key: u32,
    /// The user's innermost function, or else the type of the tasks.
    name: String,
    state: String,
    is_stuck: bool,
    count: u64,
    bytes: u64,
    /// In seconds.
    oldest: f64,
    /// As the command line prints them: without the functions of libraries, and with them.
    details: Vec<TaskDetail>,
    all_details: Vec<TaskDetail>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct TaskDetail {
    label: &'static str,
    lines: Vec<String>,
}

type Identity = (
    Arc<str>,
    TaskState,
    bool,
    Option<SourceFrame>,
    Vec<AwaitStep>,
);

/// Numbers the groups of all snapshots.
#[derive(Default)]
pub struct TaskGroups(Indexed<Identity>);

impl TaskGroups {
    /// `None` if the snapshot's tasks were not read.
    pub fn add(&mut self, snapshot: &SnapshotData) -> Option<Packed<TasksData>> {
        let (mut notes, groups) = (snapshot.tasks()?.notes.clone(), snapshot.task_groups());
        if groups.len() > MAX_GROUPS {
            notes.push(format!(
                "only the first {MAX_GROUPS} groups of tasks are listed"
            ));
        }
        let groups = groups.iter().take(MAX_GROUPS);
        let groups = groups.map(|group| self.group(group)).collect();
        Some(Packed::of(&TasksData { notes, groups }))
    }

    fn group(&mut self, group: &TaskGroup) -> TaskGroupData {
        let rows = |all_frames| {
            let style = Style {
                all_frames,
                ..Style::plain()
            };
            let rows = details(group, &style).into_iter();
            rows.map(|(label, lines)| TaskDetail { label, lines })
                .collect()
        };
        // Below a branch, no one function is where the task waits.
        let depths = || group.awaits.iter().map(|step| step.depth);
        let is_only =
            |step: &&AwaitStep| depths().filter(|&depth| depth == step.depth).count() == 1;
        let trunk = group.awaits.iter().take_while(is_only);
        let own = trunk.filter(|step| step.is_users).last();
        let identity = (
            group.type_name.clone(),
            group.state,
            group.is_stuck,
            group.spawned.clone(),
            group.awaits.clone(),
        );
        TaskGroupData {
            key: self.0.intern(&identity),
            name: printable(own.map_or(&group.type_name, |step| &step.point.name)).into_owned(),
            state: group.state.to_string(),
            is_stuck: group.is_stuck,
            count: group.count(),
            bytes: group.retained_bytes,
            oldest: group.oldest.as_secs_f64(),
            details: rows(false),
            all_details: rows(true),
        }
    }
}
