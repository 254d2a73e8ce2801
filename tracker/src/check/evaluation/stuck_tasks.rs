//! The tasks that the work has spawned and that can never be woken, when a check ends.

use std::collections::HashMap;
use std::thread;

use heaplens_analysis::findings::{self, BlockGroup};
use heaplens_analysis::model::outcome::{FindingData, TaskFinding};
use heaplens_inspect::capture::{self, Threads};

use super::censuses::is_loss_of_work;
use super::snapshot::WorkSnapshot;
use super::{Context, Evaluation, Evaluator};
use crate::Verdict;
use crate::loss::RETRY_DELAYS;

impl Evaluator {
    /// Call it before `group_by_holder`. Without proof it finds nothing.
    pub fn find_stuck_tasks(&self, context: Context, evaluation: &mut Evaluation) {
        let Some((latest, _)) = &evaluation.ungrouped else {
            return;
        };
        let mut tasks = self.suspected_tasks(context, latest);
        let stopped;
        let mut snapshot = latest;
        if !tasks.is_empty() && !latest.dated.heap.proves_loss() {
            let Ok(taken) = WorkSnapshot::take(context, Some(Threads::Stopped)) else {
                return;
            };
            stopped = taken;
            (snapshot, tasks) = (&stopped, self.suspected_tasks(context, &stopped));
        }
        if tasks.is_empty() || !snapshot.dated.heap.proves_loss() {
            return;
        }
        // A runtime that is shutting down on other threads has yet to drop its tasks.
        if context.sampler.has_helpers() {
            thread::sleep(RETRY_DELAYS.iter().sum());
        }
        let finding = |BlockGroup { mut found, .. }| {
            let tasks = found.tasks.as_mut()?;
            let blocks = tasks.group.blocks.iter().map(|&at| *snapshot.block(at));
            let are_left = capture::are_still_live(&blocks.collect::<Vec<_>>());
            tasks.rate = snapshot.dated.birth_rate(&tasks.group.blocks);
            found.verdict = Verdict::Leak;
            are_left.is_ok_and(|left| left).then_some(found)
        };
        let groups = findings::stuck(&snapshot.dated.heap, &tasks);
        evaluation.stuck = groups.into_iter().filter_map(finding).collect();
    }

    fn suspected_tasks(&self, context: Context, snapshot: &WorkSnapshot) -> Vec<u32> {
        let mut tasks = snapshot.dated.heap.suspected_tasks();
        if tasks.is_empty() {
            return tasks;
        }
        let (all, mut answers) = (context.sampler.history.series(), HashMap::new());
        tasks.retain(|&task| {
            snapshot.site_of(snapshot.block(task)).is_some_and(|site| {
                *answers.entry(site).or_insert_with(|| {
                    !self.labels.is_suppressed(site.stack)
                        && is_loss_of_work(context, snapshot, &all, site)
                })
            })
        });
        tasks
    }
}

/// Adds the findings of `stuck` tasks. One takes over the finding that has the same tasks as growth.
pub(in crate::check) fn merge(findings: &mut Vec<FindingData>, stuck: Vec<FindingData>) {
    for stuck in stuck {
        let is_same = |(one, other): (&TaskFinding, &TaskFinding)| {
            (&one.group.spawned, &one.group.awaits) == (&other.group.spawned, &other.group.awaits)
        };
        let has_them = |found: &&mut FindingData| {
            found
                .tasks
                .as_ref()
                .zip(stuck.tasks.as_ref())
                .is_some_and(is_same)
        };
        match findings
            .iter_mut()
            .filter(|found| found.rate.is_some())
            .find(has_them)
        {
            Some(found) => (found.verdict, found.tasks) = (stuck.verdict, stuck.tasks),
            None => findings.push(stuck),
        }
    }
}
