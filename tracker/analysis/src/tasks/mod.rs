//! Async tasks, added up by where they were spawned and where they are parked.

mod diff;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use heaplens_common::toolchain::futures::PENDING;

pub use self::diff::{TaskDelta, changes};
use crate::blame;
use crate::frames::FrameTable;
use crate::graph::retention::Retention;
use crate::graph::{View, ref_counted};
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

/// A group while it is being added up.
struct Draft {
    group: TaskGroup,
    /// The bytes of each variable.
    variables: BTreeMap<u32, u64>,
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
        let mut chains = Chains::new(tasks, self.modules);

        let (mut drafts, mut indices) = (Vec::new(), HashMap::new());
        let mut draft_of = vec![None; tasks.all.len()];
        for (at, task) in wanted {
            let block = &view.blocks[task.block as usize];
            let (kind, line) = (view.kind(task.block), line_of[&block.stack]);
            let is_stuck = task.seems_stuck && self.proves_loss;
            let key = (kind, line, task.chain, task.state, is_stuck);
            let index = *indices.entry(key).or_insert_with(|| {
                let group = TaskGroup {
                    type_name: view.kinds.name(kind),
                    state: task.state,
                    is_stuck,
                    blocks: Vec::new(),
                    retained_bytes: 0,
                    oldest: Duration::ZERO,
                    youngest: Duration::MAX,
                    stack: block.stack,
                    spawned: lines[line].clone(),
                    awaits: chains.steps(task),
                    variables: Vec::new(),
                };
                let variables = BTreeMap::new();
                drafts.push(Draft { group, variables });
                drafts.len() - 1
            });
            let group = &mut drafts[index].group;
            group.blocks.push(task.block);
            group.retained_bytes += self.memory.bytes[at];
            group.oldest = group.oldest.max(block.age());
            group.youngest = group.youngest.min(block.age());
            draft_of[at] = Some(index);
        }
        self.add_variables(&draft_of, &mut drafts);
        let mut groups: Vec<_> = drafts.into_iter().map(|it| self.finish(it)).collect();
        groups.sort_by_key(|group| Reverse((group.is_stuck, group.retained_bytes)));
        groups
    }

    fn add_variables(self, draft_of: &[Option<usize>], drafts: &mut [Draft]) {
        let is_counted = ref_counted(self.view.types);
        for holding in &self.tasks.holdings {
            let Some(draft) = draft_of[holding.task as usize] else {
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
            let sum = drafts[draft].variables.entry(holding.variable).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }

    fn finish(
        self,
        Draft {
            mut group,
            variables,
        }: Draft,
    ) -> TaskGroup {
        let usage = |(index, bytes): (u32, u64)| VariableUsage {
            variable: self.tasks.variables[index as usize].clone(),
            bytes,
        };
        group.variables = variables.into_iter().map(usage).collect();
        (group.variables).sort_by_key(|it| (Reverse(it.bytes), it.variable.name.clone()));
        group
    }
}

/// The distinct frames to blame, and the index of each stack's.
fn spawn_lines(
    stacks: impl Iterator<Item = StackId>,
    name: impl FnOnce(&[StackId]) -> FrameTable,
) -> (Vec<Option<SourceFrame>>, HashMap<StackId, usize>) {
    let mut line_of: HashMap<_, _> = stacks.map(|stack| (stack, 0)).collect();
    let table = name(&line_of.keys().copied().collect::<Vec<_>>());
    let (mut lines, mut indices) = (Vec::new(), HashMap::new());
    for (&stack, line) in &mut line_of {
        let frames: Vec<_> = table.frames(stack).collect();
        let source = blame::blamed_frame(&frames).map(|at| frames[at].source.clone());
        *line = *indices.entry(source).or_insert_with_key(|source| {
            lines.push(source.clone());
            lines.len() - 1
        });
    }
    (lines, line_of)
}

/// Tells the user's functions in chains from a library's.
struct Chains<'a> {
    tasks: &'a Tasks,
    classifier: Classifier,
}

impl<'a> Chains<'a> {
    fn new(tasks: &'a Tasks, modules: &[Module]) -> Self {
        let classifier = Classifier::new(modules, &Names::default());
        Self { tasks, classifier }
    }

    fn steps(&mut self, task: &Task) -> Vec<AwaitStep> {
        let step = |&Link { depth, point }: &Link| {
            let point = self.tasks.points[point as usize].clone();
            let frame = SourceFrame {
                function: Some(point.name.clone()),
                file: point.file.clone(),
                line: point.line,
            };
            AwaitStep {
                depth,
                is_users: !point.is_leaf && self.classifier.origin(&frame, None) == Origin::User,
                point,
            }
        };
        self.tasks.chains[task.chain as usize]
            .iter()
            .map(step)
            .collect()
    }
}

/// The blocks of the tasks that seem stuck, ascending. It leaves out those in which only a library's
/// code awaits `pending()`: that is by design, and the user cannot change it.
pub fn suspects(tasks: &Tasks, modules: &[Module]) -> Vec<u32> {
    let (mut chains, mut verdicts) = (Chains::new(tasks, modules), HashMap::new());
    let mut is_by_design = |task: &Task| {
        *verdicts.entry(task.chain).or_insert_with(|| {
            let steps = chains.steps(task);
            let is_librarys = |step: &AwaitStep| match step.point.is_leaf {
                true => *step.point.name == *PENDING,
                false => !step.is_users,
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
