//! Reads the async tasks of a frozen process.
//!
//! | File | Job |
//! |---|---|
//! | `spawned`, `layouts` | which blocks are an executor's tasks, and where their parts are |
//! | `values` | one value in memory: its variant and its variables |
//! | `awaits`, `sets` | the futures that a task awaits |
//! | `points` | what those are called |
//! | `variables` | the blocks that a task's variables hold |
//! | `wakers` | which tasks can never be woken |
//! | `counts` | whether a block has owners that were not found |
//! | `word_reader`, `usage`, `idle_threads` | which words of a block and of a stack cannot wake one |

mod awaits;
mod counts;
mod idle_threads;
mod layouts;
mod points;
mod sets;
mod spawned;
mod usage;
mod values;
mod variables;
mod wakers;
mod word_reader;

use std::collections::{BTreeSet, HashMap, HashSet};

use heaplens_analysis::figures::counted;
use heaplens_analysis::model::graph::EdgeKind;
use heaplens_analysis::model::tasks::{Holding, Task, TaskState, Tasks};

use self::awaits::{Awaits, ChainReader};
use self::spawned::{Spawned, SpawnedTask};
use self::values::Value;
use super::threads::ThreadRoots;
use super::{Tracer, flag};

/// Why tasks are missing, or none is said to be stuck.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
enum Note {
    #[error(
        "the tasks of {0} cannot be read without full debug info: set `debug = true` in the profile"
    )]
    NoTypes(&'static str),
    #[error("heaplens misreads the tasks of {package} {version}, so they are left out")]
    Misread {
        package: &'static str,
        version: String,
    },
    #[error(
        "heaplens does not know {package} {version}, so the states of its tasks are a guess, and \
         it does not tell which can never be woken"
    )]
    UnknownVersion {
        package: &'static str,
        version: String,
    },
    #[error(
        "which tasks can never be woken is not known: the kernel may hold wakers, as in an io_uring, a completion port or a kqueue"
    )]
    KernelMayWake,
    #[error("which tasks can never be woken is not known: {0}")]
    NotSearched(String),
    #[error(
        "{} may be stuck: no waker is in reach, but a reference count shows one, or a sender, that \
         was forgotten or is kept out of sight",
        counted(*.0, "parked task")
    )]
    OwnerNotFound(u64),
}

impl Tracer<'_, '_> {
    /// Call it once all blocks are walked, and before `mark_reachable` drops any edge.
    pub fn read_tasks(&mut self, mut spawned: Spawned, threads: &[ThreadRoots]) -> Tasks {
        let unowned = self.futures_outside(&spawned);
        let mut reader = ChainReader::new(self, &spawned);
        let (mut found, mut boxes) = (Vec::new(), HashMap::new());
        // A future that a task or another future awaits is part of that one's chain.
        let mut inner = HashSet::new();
        for task in spawned.tasks.iter().filter(|task| task.is_listed()) {
            let awaits = reader.of_task(task);
            inner.extend(awaits.entered.iter().copied());
            boxes.extend(awaits.boxes.iter().copied());
            found.push(reader.describe(task.block, state_of(task, &awaits), awaits));
        }
        let mut others = Vec::new();
        for (block, future) in unowned {
            let awaits = reader.of_value(future, false);
            inner.extend(awaits.entered.iter().copied());
            if let Some(is_started) = awaits.is_started {
                let state = if is_started {
                    TaskState::Parked
                } else {
                    TaskState::NotStarted
                };
                others.push(reader.describe(block, state, awaits));
            }
        }
        found.extend(
            others
                .into_iter()
                .filter(|(task, _)| !inner.contains(&task.block)),
        );
        found.sort_by_key(|(task, _)| task.block);

        let mut tasks = reader.finish();
        let stuck = self.stuck_tasks(&mut spawned, &boxes, threads);
        for (index, (mut task, held)) in (0..).zip(found) {
            task.seems_stuck = stuck.binary_search(&task.block).is_ok();
            tasks.all.push(task);
            let holding = |(variable, block)| Holding {
                task: index,
                variable,
                block,
            };
            tasks.holdings.extend(held.into_iter().map(holding));
        }
        tasks.notes = spawned.notes.iter().map(Note::to_string).collect();
        tasks
    }

    /// The blocks that may be futures, and are not the property of a known executor's task.
    fn futures_outside(&mut self, spawned: &Spawned) -> Vec<(u32, Value)> {
        let mut futures = std::mem::take(&mut self.boxed_futures);
        futures.retain(|&(block, _)| !spawned.is_of_executor(self.blocks[block as usize].stack));
        let mut owned = BTreeSet::new();
        let tasks = spawned.tasks.iter().take_while(|_| !futures.is_empty());
        let mut pending: Vec<_> = tasks.map(|task| task.block).collect();
        while let Some(block) = pending.pop() {
            for edge in &self.edges[self.states[block as usize].edges()] {
                let is_sole_owner =
                    edge.kind() == EdgeKind::Owning && !self.has(edge.target, flag::COUNTED);
                if is_sole_owner && owned.insert(edge.target) {
                    pending.push(edge.target);
                }
            }
        }
        futures.retain(|(block, _)| !owned.contains(block));
        let value = |(block, contents)| {
            let contents = self.plans.contents(contents);
            let address = self.blocks[block as usize].address + contents.header;
            let (die, _) = contents.value?;
            Some((block, Value { die, address }))
        };
        futures.into_iter().filter_map(value).collect()
    }
}

impl ChainReader<'_, '_, '_> {
    /// A task, and each of its variables with a block that it points to.
    fn describe(
        &mut self,
        block: u32,
        state: TaskState,
        awaits: Awaits,
    ) -> (Task, Vec<(u32, Option<u32>)>) {
        let task = Task {
            block,
            chain: self.chains.intern(&awaits.links),
            state,
            seems_stuck: false,
        };
        (task, self.holdings(&awaits.variables))
    }

    fn finish(self) -> Tasks {
        Tasks {
            chains: self.chains.values,
            points: self.points.values,
            variables: self.variables.values,
            ..Tasks::default()
        }
    }
}

fn state_of(task: &SpawnedTask, awaits: &Awaits) -> TaskState {
    if task.is_complete() {
        TaskState::Finished
    } else if task.is_parked() {
        TaskState::Parked
    } else if awaits.is_started == Some(false) {
        TaskState::NotStarted
    } else {
        TaskState::Running
    }
}
