//! Finds the tasks of tokio and async-task.
//!
//! The stack of a block says that it is a task, and its vtable gives its layout. That must then
//! agree with the block: in its size, in where the vtable is, and in whether the state word says
//! that there is a future.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::types::BlockType;
use heaplens_common::toolchain::executors::{
    ASYNC_TASK, EXECUTORS, Executor, SCHEDULERS, WAKER_LIST, tokio,
};

use super::Note;
use super::layouts::{Layout, Parts, Unread};
use super::values::Value;
use crate::debuginfo::typing::program::Field;
use crate::debuginfo::typing::site_type;
use crate::debuginfo::typing::trace::block_types::Extent;
use crate::debuginfo::typing::trace::contents::{ContentsId, Key};
use crate::debuginfo::typing::trace::queue::Visit;
use crate::debuginfo::typing::trace::walk_plans::Member;
use crate::debuginfo::typing::trace::{Tracer, flag};
use crate::debuginfo::typing::type_name::short;

/// The pointer to a task's vtable is within so many bytes of its start.
const MAX_HEADER_BYTES: u64 = 128;

/// What the blocks of a stack are to an executor.
#[derive(Clone, Default)]
pub(super) enum Purpose {
    #[default]
    None,
    /// With the executor's version.
    Task(&'static Executor, Option<Rc<str>>),
    /// See `executors::SCHEDULERS`.
    Scheduling,
    /// See `executors::WAKER_LIST`.
    WakerList,
}

/// The tasks of the known executors.
#[derive(Default)]
pub(in super::super) struct Spawned {
    /// Ascending by block.
    pub(super) tasks: Vec<SpawnedTask>,
    /// Indexed by stack.
    pub(super) purposes: Vec<Purpose>,
    pub(super) notes: BTreeSet<Note>,
}

pub(super) struct SpawnedTask {
    pub block: u32,
    pub layout: Rc<Layout>,
    state: u64,
    pub is_version_known: bool,
    /// Neither is there while it is being polled, when they may be half written.
    pub future: Option<Value>,
    pub output: Option<Value>,
}

impl Spawned {
    pub(super) fn is_of_executor(&self, stack: StackId) -> bool {
        matches!(self.purposes[stack.index()], Purpose::Task(..))
    }

    /// The index in `tasks`.
    pub(super) fn position(&self, block: u32) -> Option<usize> {
        let found = self.tasks.binary_search_by_key(&block, |task| task.block);
        found.ok()
    }
}

impl SpawnedTask {
    fn has(&self, bits: u64) -> bool {
        self.state & bits != 0
    }

    pub fn is_being_polled(&self) -> bool {
        self.has(self.layout.executor.bits.running)
    }

    pub fn is_complete(&self) -> bool {
        self.has(self.layout.executor.bits.complete)
    }

    pub fn is_parked(&self) -> bool {
        let bits = &self.layout.executor.bits;
        !self.has(bits.running | bits.scheduled | bits.complete | bits.closed)
    }

    /// Not one that is over, of which only the memory is left, nor a blocking one before its end.
    pub fn is_listed(&self) -> bool {
        let bits = &self.layout.executor.bits;
        if self.is_complete() {
            self.output.is_some() && self.has(bits.has_handle)
        } else {
            !self.layout.is_blocking && !self.has(bits.closed)
        }
    }

    /// How many wakers and handles a parked task has.
    pub fn references(&self) -> Option<u64> {
        let bits = &self.layout.executor.bits;
        let counted = Some(self.state >> bits.count_shift).filter(|&count| count > 0)?;
        let uncounted = self.has(bits.has_handle) && !bits.counts_handle;
        Some(counted + u64::from(uncounted) - u64::from(bits.counts_list))
    }
}

impl Tracer<'_, '_> {
    /// It also types tasks, so call it before `claim_the_rest`.
    pub fn find_tasks(&mut self) -> Spawned {
        let mut spawned = Spawned {
            purposes: vec![Purpose::None; self.sites.len()],
            ..Spawned::default()
        };
        let (mut is_seen, mut layouts) = (vec![false; self.sites.len()], HashMap::new());
        for (index, block) in (0..).zip(self.blocks) {
            let stack = block.stack.index();
            if !std::mem::replace(&mut is_seen[stack], true) {
                spawned.purposes[stack] = self.purpose_of(block.stack);
            }
            let Purpose::Task(executor, version) = &spawned.purposes[stack] else {
                continue;
            };
            let package = executor.package;
            let is_known = version
                .as_ref()
                .is_some_and(|version| executor.knows(version));
            let version = || {
                version
                    .as_deref()
                    .unwrap_or("of unknown version")
                    .to_owned()
            };
            match self.read_task(index, executor, is_known, &mut layouts) {
                Ok(task) => {
                    if !is_known {
                        let version = version();
                        spawned
                            .notes
                            .insert(Note::UnknownVersion { package, version });
                    }
                    self.claim_task(&task);
                    spawned.tasks.push(task);
                }
                Err(Unread::NoTypes) => _ = spawned.notes.insert(Note::NoTypes(package)),
                // A thread may be halfway through making it.
                Err(_) if self.has(index, flag::ON_STACK) || !self.areas.incomplete.is_empty() => {}
                Err(Unread::Mismatch) => {
                    let version = version();
                    spawned.notes.insert(Note::Misread { package, version });
                }
            }
        }
        for note in &spawned.notes {
            if let Note::Misread { package, .. } = note {
                (spawned.tasks).retain(|task| task.layout.executor.package != *package);
            }
        }
        spawned
    }

    fn purpose_of(&mut self, stack: StackId) -> Purpose {
        // A runtime also boxes a large future of the program's.
        let contents = self.sites[stack.index()].contents;
        let is_future = contents.is_some_and(|id| self.plans.contents(id).may_be_future);
        let mut callers = site_type::callers(self.plans.program, &self.heap.stacks, stack);
        let Some(first) = callers.next() else {
            return Purpose::None;
        };
        let path = first.path();
        let is_in = |prefix: &str| path.trim_start_matches('<').starts_with(prefix);
        if let Some(executor) = EXECUTORS.iter().find(|executor| is_in(executor.allocator))
            && (executor.is_boxed || self.sites[stack.index()].block_type == BlockType::UNKNOWN)
        {
            let version = first
                .file
                .as_deref()
                .and_then(|file| executor.version_in(file));
            return Purpose::Task(executor, version.map(Rc::from));
        }
        if SCHEDULERS.into_iter().any(is_in) && !is_future {
            return Purpose::Scheduling;
        }
        let (container, caller) = WAKER_LIST;
        let mut paths = callers.map(|call| call.path());
        let is_list = is_in(container)
            && (paths.find(|path| !path.starts_with(container)))
                .is_some_and(|path| path.starts_with(caller));
        if is_list {
            Purpose::WakerList
        } else {
            Purpose::None
        }
    }

    fn read_task(
        &mut self,
        index: u32,
        executor: &'static Executor,
        is_version_known: bool,
        layouts: &mut HashMap<u64, Result<Rc<Layout>, Unread>>,
    ) -> Result<SpawnedTask, Unread> {
        let block = self.blocks[index as usize];
        let header = self
            .pages
            .window(block.address, block.size.min(MAX_HEADER_BYTES));
        let mut found = Err(Unread::Mismatch);
        for (offset, &word) in (0..).step_by(8).zip(&header.words) {
            if word < self.plans.program.bias.max(1)
                || word & 7 != 0
                || self.index.find(word).is_some()
            {
                continue;
            }
            match (layouts.entry(word)).or_insert_with(|| self.layout_of(word, executor)) {
                Ok(layout) if (layout.vtable_at, layout.size) == (offset, block.size) => {
                    found = Ok(Rc::clone(layout));
                    break;
                }
                Err(Unread::NoTypes) => found = Err(Unread::NoTypes),
                _ => {}
            }
        }
        let layout = found?;
        let mut task = SpawnedTask {
            block: index,
            state: self.integer(block.address + layout.state_at, 8),
            is_version_known,
            future: None,
            output: None,
            layout,
        };
        if !task.is_being_polled() {
            self.find_stage(&mut task).ok_or(Unread::Mismatch)?;
        }
        Ok(task)
    }

    /// Fills in the future or the output. `None` if they contradict the state word.
    fn find_stage(&mut self, task: &mut SpawnedTask) -> Option<()> {
        let address = self.blocks[task.block as usize].address + task.layout.stage.start;
        let at = |die| Some(Value { die, address });
        match task.layout.parts {
            Parts::AsyncTask(_) if task.has(ASYNC_TASK.bits.closed) => {}
            Parts::AsyncTask([.., output]) if task.is_complete() => task.output = at(output.die),
            Parts::AsyncTask([.., future, _]) => task.future = at(future.die),
            Parts::Tokio(die) => {
                let stage = self.type_of(die);
                let (_, variant) = self.variant(&stage, address)?;
                let fields = &self.type_of(variant.fields.die).fields;
                let value = fields.first().map(|field| Value::of(field, address));
                match variant.fields.name {
                    tokio::FUTURE => task.future = value,
                    tokio::OUTPUT => task.output = value,
                    _ => {}
                }
                return (task.future.is_some() != task.is_complete()).then_some(());
            }
        }
        Some(())
    }

    /// Types a task, unless its stack tells the same. That of async-task's never does, and that of
    /// tokio's may not in optimised code.
    fn claim_task(&mut self, task: &SpawnedTask) {
        let contents = match task.layout.parts {
            Parts::Tokio(_) => self.plans.of_allocation(task.layout.die),
            Parts::AsyncTask(parts) => self.async_task_contents(task, parts),
        };
        let Some(contents) = contents else {
            return;
        };
        let name = self.plans.contents(contents).name;
        let site = self.site_of(task.block);
        let told = site.contents.map(|id| self.plans.contents(id));
        let is_told = told.is_some_and(|told| (told.name, told.stride) == (name, task.layout.size));
        if is_told || self.has(task.block, flag::CLAIMED) {
            return;
        }
        let visit = Visit {
            block: task.block,
            contents,
            extent: Some(Extent::all(1)),
        };
        self.set(task.block, flag::NEEDS_SCAN);
        self.accept(visit, BlockType::new(name, cfg!(debug_assertions)));
        self.drain_queue();
    }

    fn async_task_contents(
        &mut self,
        task: &SpawnedTask,
        [header, schedule, future, _]: [Field; 4],
    ) -> Option<ContentsId> {
        let stage = task.future.or(task.output).map(|value| value.die);
        let mut parts = vec![
            Member::new(header.die, 0, ""),
            Member::new(schedule.die, schedule.offset, ".schedule"),
        ];
        parts.extend(stage.map(|die| Member::new(die, future.offset, "").as_future()));
        let name = format!("async-task of {}", short(&self.type_of(future.die).name));
        let key = Key::Task(task.layout.die, stage);
        self.plans.of_parts(key, &name, task.layout.size, parts)
    }
}
