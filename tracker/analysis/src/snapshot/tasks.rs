//! The async tasks of a snapshot. A task is given as the index of its block in `whole`.

use super::SnapshotData;
use crate::model::tasks::{TaskGroup, Tasks};
use crate::tasks::{self, TaskMemory, TaskView};

impl SnapshotData {
    /// `None` without references, and for a file from before tasks were read.
    pub fn tasks(&self) -> Option<&Tasks> {
        self.graph()?.details.tasks.as_ref()
    }

    /// `None` unless there is a task.
    pub fn task_view(&self) -> Option<TaskView<'_>> {
        let tasks = self.tasks().filter(|tasks| !tasks.all.is_empty())?;
        let (view, retention) = (self.view()?, self.retention()?);
        let find = || TaskMemory::find(view, retention, tasks);
        Some(TaskView {
            view,
            tasks,
            retention,
            memory: self.whole().0.cache.task_memory.get_or(self.host(), find),
            modules: &self.state().stacks.modules,
            proves_loss: self.proves_loss(),
        })
    }

    pub fn task_groups(&self) -> &[TaskGroup] {
        let is_listed = self.is_listed();
        let find =
            || self.groups_of_tasks(|block| is_listed.is_empty() || is_listed[block as usize]);
        self.0.cache.task_groups.get_or(self.host(), find)
    }

    pub fn groups_of_tasks(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<TaskGroup> {
        let groups = |view: TaskView| view.groups(is_wanted, |stacks| self.name(stacks));
        self.task_view().map(groups).unwrap_or_default()
    }

    /// The tasks that would fail a test or a check, ascending. They are stuck if it `proves_loss`.
    pub fn suspected_tasks(&self) -> Vec<u32> {
        let suspects = |tasks| tasks::suspects(tasks, &self.state().stacks.modules);
        self.tasks().map(suspects).unwrap_or_default()
    }
}
