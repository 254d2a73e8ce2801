//! The words of a block that point into other blocks, and which of them are in use.

use std::collections::{HashMap, HashSet};

use super::spawned::{Purpose, Spawned, SpawnedTask};
use super::usage::{WordUse, WordUses};
use super::values::Value;
use crate::debuginfo::typing::site_type::Shape;
use crate::debuginfo::typing::trace::scan::{Alignment, Hit};
use crate::debuginfo::typing::trace::{Tracer, flag};

/// How many functions a `RawWakerVTable` has.
const WAKER_FUNCTIONS: u64 = 4;

pub(super) struct WordReader<'t, 'a, 'p> {
    pub tracer: &'t mut Tracer<'a, 'p>,
    spawned: &'t Spawned,
    /// Those of the futures that tasks await.
    boxes: &'t HashMap<u32, Value>,
    /// The blocks that a thread points into, and may be halfway through changing.
    in_change: HashSet<u32>,
    /// Indexed by block.
    tasks: Vec<Option<&'t SpawnedTask>>,
    usages: WordUses,
    are_waker_vtables: HashMap<u64, bool>,
}

impl<'t, 'a, 'p> WordReader<'t, 'a, 'p> {
    pub fn new(
        tracer: &'t mut Tracer<'a, 'p>,
        spawned: &'t Spawned,
        boxes: &'t HashMap<u32, Value>,
        on_threads: &[Hit],
    ) -> Self {
        let mut tasks = vec![None; tracer.blocks.len()];
        for task in &spawned.tasks {
            tasks[task.block as usize] = Some(task);
        }
        Self {
            tracer,
            spawned,
            boxes,
            in_change: on_threads.iter().map(|hit| hit.block).collect(),
            tasks,
            usages: WordUses::default(),
            are_waker_vtables: HashMap::new(),
        }
    }

    pub fn task(&self, block: u32) -> Option<&'t SpawnedTask> {
        self.tasks[block as usize]
    }

    /// The edges of such a block include those of the arguments that it has moved.
    pub fn is_future(&self, block: u32) -> bool {
        self.task(block).is_some() || self.boxes.contains_key(&block)
    }

    pub fn purpose(&self, block: u32) -> &'t Purpose {
        &self.spawned.purposes[self.tracer.blocks[block as usize].stack.index()]
    }

    pub fn is_to_start(&self, hit: &Hit) -> bool {
        hit.word == self.tracer.blocks[hit.block as usize].address
    }

    /// Whether the word is the address of a task, as in a waker or a handle.
    pub fn is_to_header(&self, hit: &Hit) -> bool {
        self.task(hit.block).is_some() && self.is_to_start(hit)
    }

    /// The words that point into a block that is wanted.
    pub fn read(
        &mut self,
        block: u32,
        alignment: Alignment,
        is_wanted: impl Fn(u32) -> bool,
    ) -> Vec<(Hit, WordUse)> {
        let whole = self.tracer.blocks[block as usize];
        let (mut hits, has_holes) = self.tracer.hits(whole.address..whole.end(), alignment);
        self.tracer.is_any_block_unreadable |= has_holes;
        hits.retain(|hit| is_wanted(hit.block));
        let value = self.boxes.get(&block).copied();
        let value = value.or_else(|| self.shared_value(block));
        let with_usage = |hit: Hit| {
            let usage = match (self.task(block), value) {
                _ if self.tracer.is_vacant(hit.address) => WordUse::Unused,
                (Some(task), _) => self.usages.in_task(self.tracer, task, hit.address),
                (_, Some(value)) => self.usages.in_value(self.tracer, value, hit.address),
                _ if self.tracer.is_in_padding(block, hit.address) => WordUse::Unused,
                _ => WordUse::Possible,
            };
            (hit, usage)
        };
        hits.into_iter().map(with_usage).collect()
    }

    /// What is in an `Rc` or `Arc`, if its stack and a pointer agree on that. A `Box` would not do,
    /// since it can outlast its value. Nor would a future, whose name does not tell it from others.
    fn shared_value(&mut self, block: u32) -> Option<Value> {
        let tracer = &mut *self.tracer;
        let (whole, state) = (tracer.blocks[block as usize], tracer.states[block as usize]);
        let contents = *tracer.plans.contents(tracer.site_of(block).contents?);
        let is_known = state.has(flag::COUNTED | flag::CONFIRMED)
            && state.block_type.name_index() == Some(contents.name as usize)
            && contents.shape == Shape::One
            && contents.fits(whole.size, 1)
            && !contents.may_be_future;
        let is_at_rest =
            is_known && !self.in_change.contains(&block) && tracer.integer(whole.address, 8) > 0;
        let (die, _) = contents.value.filter(|_| is_at_rest)?;
        let address = whole.address + contents.header;
        Some(Value { die, address })
    }

    /// Whether the word has the address of a waker's vtable beside it.
    pub fn is_in_waker(&mut self, hit: &Hit) -> bool {
        let tracer = &mut *self.tracer;
        [hit.address - 8, hit.address + 8].into_iter().any(|at| {
            let vtable = tracer.integer(at, 8);
            if vtable & 7 != 0 || vtable >> 48 != 0 || tracer.index.find(vtable).is_some() {
                return false;
            }
            *self.are_waker_vtables.entry(vtable).or_insert_with(|| {
                let functions = tracer.pages.window(vtable, WAKER_FUNCTIONS * 8).words;
                functions.iter().all(|&function| tracer.is_code(function))
            })
        })
    }
}
