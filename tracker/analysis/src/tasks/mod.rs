//! Async tasks, added up by where they were spawned and where they are parked.

mod diff;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use heaplens_common::toolchain::futures::PENDING;

pub use self::diff::{TaskDelta, changes};
use crate::frames::FrameTable;
use crate::graph::retention::Retention;
use crate::graph::{View, ref_counted};
use crate::indexed::Indexed;
use crate::model::names::{Names, SourceFrame};
use crate::model::stacks::{Module, StackId};
use crate::model::tasks::{AwaitStep, Link, Task, TaskGroup, Tasks, VariableUsage};
use crate::origin::{Classifier, Origin};

/// What each task retains.
pub struct TaskMemory {
    /// By node, the index of the nearest task that retains it.
    pub task_of: Vec<Option<u32>>,
    /// By task.
    bytes: Vec<u64>,
}

impl TaskMemory {
    pub fn find(view: View, retention: &Retention, tasks: &Tasks) -> Self {
        let task_of = retention.nearest_owners(tasks.all.iter().map(|task| task.block));
        let mut bytes = vec![0; tasks.all.len()];
        for (block, task) in view.blocks.iter().zip(&task_of) {
            if let Some(task) = task {
                bytes[*task as usize] += block.size;
            }
        }
        Self { task_of, bytes }
    }
}

/// The tasks of one snapshot, and what it takes to describe them.
#[derive(Clone, Copy)]
pub struct TaskView<'a> {
    pub view: View<'a>,
    pub tasks: &'a Tasks,
    pub retention: &'a Retention,
    pub memory: &'a TaskMemory,
    pub modules: &'a [Module],
    pub proves_loss: bool,
}

impl TaskView<'_> {
    /// The stuck ones first, and then the largest. `name` gives the frames of some stacks.
    pub fn groups(
        self,
        is_wanted: impl Fn(u32) -> bool,
        name: impl FnOnce(&[StackId]) -> FrameTable,
    ) -> Vec<TaskGroup> {
        let (view, tasks) = (self.view, self.tasks);
        let wanted = tasks.all.iter().enumerate();
        let wanted: Vec<_> = wanted.filter(|(_, task)| is_wanted(task.block)).collect();
        let stacks = wanted
            .iter()
            .map(|(_, task)| view.blocks[task.block as usize].stack);
        let (lines, line_of) = spawn_lines(stacks, name);
        let mut chain_of = chains(tasks, self.modules);

        let (mut groups, mut group_of) = (Indexed::default(), vec![None; tasks.all.len()]);
        for (at, task) in wanted {
            let block = &view.blocks[task.block as usize];
            let (kind, line) = (view.kind(task.block), line_of[&block.stack]);
            let is_stuck = task.seems_stuck && self.proves_loss;
            let key = (kind, line, task.chain, task.state, is_stuck);
            let index = groups.index(key, |_| TaskGroup {
                type_name: view.kinds.name(kind),
                state: task.state,
                is_stuck,
                blocks: Vec::new(),
                retained_bytes: 0,
                oldest: Duration::ZERO,
                youngest: Duration::MAX,
                stack: block.stack,
                spawned: lines[line].clone(),
                awaits: chain_of(task),
                variables: Vec::new(),
            });
            let group = &mut groups.values[index];
            group.blocks.push(task.block);
            group.retained_bytes += self.memory.bytes[at];
            group.oldest = group.oldest.max(block.age());
            group.youngest = group.youngest.min(block.age());
            group_of[at] = Some(index);
        }
        let mut groups = groups.values;
        self.add_variables(&group_of, &mut groups);
        groups.sort_by_key(|group| Reverse((group.is_stuck, group.retained_bytes)));
        groups
    }

    fn add_variables(self, group_of: &[Option<usize>], groups: &mut [TaskGroup]) {
        // The bytes of each variable, by group.
        let mut sums = vec![BTreeMap::<u32, u64>::new(); groups.len()];
        let is_counted = ref_counted(self.view.types);
        for holding in &self.tasks.holdings {
            let Some(group) = group_of[holding.task as usize] else {
                continue;
            };
            let bytes = match holding.block {
                None => self.tasks.variables[holding.variable as usize]
                    .inline_bytes
                    .into(),
                Some(block) if self.memory.task_of[block as usize] == Some(holding.task) => {
                    self.retention.bytes[block as usize]
                }
                Some(block) if is_counted(block) => 0,
                // The variable borrows it, or has been moved from.
                Some(_) => continue,
            };
            let sum = sums[group].entry(holding.variable).or_default();
            *sum = sum.saturating_add(bytes);
        }

        let usage = |(index, bytes): (u32, u64)| VariableUsage {
            variable: self.tasks.variables[index as usize].clone(),
            bytes,
        };
        for (group, sums) in groups.iter_mut().zip(sums) {
            group.variables = sums.into_iter().map(usage).collect();
            (group.variables)
                .sort_by_key(|usage| (Reverse(usage.bytes), usage.variable.name.clone()));
        }
    }
}

/// The distinct frames to blame, and the index of each stack's.
fn spawn_lines(
    stacks: impl Iterator<Item = StackId>,
    name: impl FnOnce(&[StackId]) -> FrameTable,
) -> (Vec<Option<SourceFrame>>, HashMap<StackId, usize>) {
    let mut line_of: HashMap<_, _> = stacks.map(|stack| (stack, 0)).collect();
    let table = name(&line_of.keys().copied().collect::<Vec<_>>());
    let mut lines = Indexed::default();
    for (&stack, line) in &mut line_of {
        *line = lines.intern(&table.blamed(stack).map(|frame| frame.source.clone())) as usize;
    }
    (lines.values, line_of)
}

/// Gives the chain of a task, in which the user's functions are told from a library's.
fn chains(tasks: &Tasks, modules: &[Module]) -> impl FnMut(&Task) -> Vec<AwaitStep> {
    let mut classifier = Classifier::new(modules, &Names::default());
    move |task| {
        let step = |&Link { depth, point }: &Link| {
            let point = tasks.points[point as usize].clone();
            let frame = SourceFrame {
                function: Some(point.name.clone()),
                file: point.file.clone(),
                line: point.line,
            };
            AwaitStep {
                depth,
                is_users: !point.is_leaf && classifier.origin(&frame, None) == Origin::User,
                point,
            }
        };
        tasks.chains[task.chain as usize].iter().map(step).collect()
    }
}

/// The blocks of the tasks that seem stuck, ascending. It leaves out those in which only a library's
/// code awaits `pending()`: that is by design, and the user cannot change it.
pub fn suspects(tasks: &Tasks, modules: &[Module]) -> Vec<u32> {
    let (mut chain_of, mut verdicts) = (chains(tasks, modules), HashMap::new());
    let mut is_by_design = |task: &Task| {
        *verdicts.entry(task.chain).or_insert_with(|| {
            let steps = chain_of(task);
            let is_librarys = |step: &AwaitStep| {
                if step.point.is_leaf {
                    *step.point.name == *PENDING
                } else {
                    !step.is_users
                }
            };
            steps.len() > 1 && steps.iter().all(is_librarys)
        })
    };
    let suspects = tasks
        .all
        .iter()
        .filter(|task| task.seems_stuck && !is_by_design(task));
    suspects.map(|task| task.block).collect()
}
