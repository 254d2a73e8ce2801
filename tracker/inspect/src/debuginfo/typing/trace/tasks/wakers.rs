//! Proves that a parked task can never be woken.
//!
//! The *suspects* are the parked tasks and the blocks that they own. Everything else counts as
//! *live*, whether or not a root reaches it. A suspect is cleared, and is then live too, if
//!
//! - a live block, a root or the kernel has any kind of pointer into it, or
//! - it has a reference count, and the suspects do not have that many pointers to it.
//!
//! A task that is never cleared has all its wakers and handles among things that cannot run. Each
//! rule covers a gap of the other: a variable that was moved from makes a count seem complete, and
//! a pointer that is kept in disguise escapes the search.
//!
//! The lists and queues in which an executor keeps its tasks clear nothing.

use std::collections::HashMap;

use heaplens_analysis::model::graph::{EdgeKind, RootKind};

use super::Note;
use super::spawned::{Purpose, Spawned, SpawnedTask};
use super::unused::UnusedWords;
use super::values::Value;
use crate::debuginfo::typing::trace::scan::{Alignment, Hit};
use crate::debuginfo::typing::trace::threads::ThreadRoots;
use crate::debuginfo::typing::trace::{Tracer, flag};

/// How many functions a `RawWakerVTable` has.
const WAKER_FUNCTIONS: u64 = 4;

struct Proof<'t, 'a, 'p> {
    tracer: &'t mut Tracer<'a, 'p>,
    spawned: &'t Spawned,
    /// For each task and each boxed future, the words of it that are in use and point into a block.
    of_futures: HashMap<u32, Vec<Hit>>,
    /// Indexed by block, as is the next.
    is_suspect: Vec<bool>,
    is_task: Vec<bool>,
    /// Cleared, but not yet searched.
    pending: Vec<u32>,
    are_waker_vtables: HashMap<u64, bool>,
}

/// The pointers to one block that the suspects have.
#[derive(Clone, Copy, Default)]
struct Count {
    /// `Rc`s, `Arc`s and `Weak`s, or a task's wakers and handles.
    counted: u64,
    raw: u64,
}

impl Tracer<'_, '_> {
    /// The blocks of the tasks that nothing was seen able to wake, ascending. `boxes` are those of
    /// the futures that the tasks await.
    pub(super) fn stuck_tasks(
        &mut self,
        spawned: &mut Spawned,
        boxes: &HashMap<u32, Value>,
        threads: &[ThreadRoots],
    ) -> Vec<u32> {
        let may_be_stuck = |task: &&SpawnedTask| task.is_parked() && task.is_version_known;
        let parked: Vec<_> = spawned.tasks.iter().filter(may_be_stuck).collect();
        if parked.is_empty() {
            return Vec::new();
        }
        let mut proof = Proof::new(self, spawned, boxes);
        proof.suspect(&parked);
        proof.clear_by_counts();
        proof.clear_from_roots(threads);
        proof.search(false);
        // The rest is slow, and a healthy program seldom gets this far.
        let has_suspect = |proof: &Proof| {
            let mut with_wakers = parked.iter().filter(|task| task.references() != Some(0));
            with_wakers.any(|task| proof.is_suspect[task.block as usize])
        };
        if has_suspect(&proof) {
            proof.search(true);
        }
        let mut note = None;
        if has_suspect(&proof) && proof.tracer.areas.incomplete.is_empty() {
            note = proof.clear_from_outside().err();
        }
        // A task of which no waker exists needs no search.
        let is_stuck = |task: &&&SpawnedTask| {
            task.references() == Some(0) || note.is_none() && proof.is_suspect[task.block as usize]
        };
        let stuck = parked
            .iter()
            .filter(is_stuck)
            .map(|task| task.block)
            .collect();
        spawned.notes.extend(note);
        stuck
    }
}

impl<'t, 'a, 'p> Proof<'t, 'a, 'p> {
    fn new(
        tracer: &'t mut Tracer<'a, 'p>,
        spawned: &'t Spawned,
        boxes: &HashMap<u32, Value>,
    ) -> Self {
        let mut proof = Self {
            is_suspect: vec![false; tracer.blocks.len()],
            is_task: vec![false; tracer.blocks.len()],
            tracer,
            spawned,
            of_futures: HashMap::new(),
            pending: Vec::new(),
            are_waker_vtables: HashMap::new(),
        };
        let mut unused = UnusedWords::default();
        for (&block, &future) in boxes {
            let mut hits = proof.hits(block);
            hits.retain(|hit| !unused.is_unused(proof.tracer, future, hit.address));
            proof.of_futures.insert(block, hits);
        }
        for task in &spawned.tasks {
            let mut hits = proof.hits(task.block);
            hits.retain(|hit| !unused.is_unused_in_task(proof.tracer, task, hit.address));
            proof.of_futures.insert(task.block, hits);
            proof.is_task[task.block as usize] = true;
        }
        proof
    }

    fn hits(&mut self, block: u32) -> Vec<Hit> {
        let block = self.tracer.blocks[block as usize];
        let (mut hits, has_holes) =
            (self.tracer).hits(block.address..block.end(), Alignment::Words);
        self.tracer.is_any_block_unreadable |= has_holes;
        hits.retain(|hit| !self.tracer.is_vacant(hit.address));
        hits
    }

    fn suspect(&mut self, parked: &[&SpawnedTask]) {
        let mut pending: Vec<_> = parked.iter().map(|task| task.block).collect();
        for &block in &pending {
            self.is_suspect[block as usize] = true;
        }
        while let Some(block) = pending.pop() {
            for edge in &self.tracer.edges[self.tracer.states[block as usize].edges()] {
                let target = edge.target as usize;
                if edge.kind() <= EdgeKind::Raw && !self.is_task[target] && !self.is_suspect[target]
                {
                    self.is_suspect[target] = true;
                    pending.push(edge.target);
                }
            }
        }
    }

    fn purpose(&self, block: u32) -> &'t Purpose {
        &self.spawned.purposes[self.tracer.blocks[block as usize].stack.index()]
    }

    /// Whether the word is the address of a task, as in a waker or a handle.
    fn is_to_header(&self, hit: &Hit) -> bool {
        let block = hit.block as usize;
        self.is_task[block] && hit.word == self.tracer.blocks[block].address
    }

    /// Whether the word has the address of a waker's vtable beside it.
    fn is_in_waker(&mut self, hit: &Hit) -> bool {
        [hit.address - 8, hit.address + 8]
            .into_iter()
            .any(|beside| {
                let vtable = self.tracer.integer(beside, 8);
                if vtable & 7 != 0 || vtable >> 48 != 0 || self.tracer.index.find(vtable).is_some()
                {
                    return false;
                }
                *self.are_waker_vtables.entry(vtable).or_insert_with(|| {
                    let functions = self.tracer.pages.window(vtable, WAKER_FUNCTIONS * 8).words;
                    functions
                        .iter()
                        .all(|&function| self.tracer.is_code(function))
                })
            })
    }

    fn clear_by_counts(&mut self) {
        let mut counts: HashMap<u32, Count> = HashMap::new();
        let mut listed = Vec::new();
        for block in 0..self.is_suspect.len() as u32 {
            match self.purpose(block) {
                Purpose::WakerList => listed.extend(self.hits(block)),
                _ if self.is_suspect[block as usize] => self.count_pointers_of(block, &mut counts),
                _ => {}
            }
        }
        listed.retain(|hit| self.is_to_header(hit));
        listed.sort_by_key(|hit| hit.block);
        listed.dedup_by_key(|hit| hit.block);
        for hit in listed {
            counts.entry(hit.block).or_default().counted += 1;
        }
        for block in 0..self.is_suspect.len() as u32 {
            if self.is_suspect[block as usize] && !self.is_accounted_for(block, &counts) {
                self.is_suspect[block as usize] = false;
            }
        }
    }

    fn is_accounted_for(&mut self, block: u32, counts: &HashMap<u32, Count>) -> bool {
        let found = || counts.get(&block).copied().unwrap_or_default();
        if self.is_task[block as usize] {
            let task = self
                .spawned
                .position(block)
                .map(|at| &self.spawned.tasks[at]);
            let references = task.and_then(SpawnedTask::references);
            return references.is_some_and(|references| references <= found().counted);
        }
        if !self.tracer.has(block, flag::COUNTED) {
            return true;
        }
        let address = self.tracer.blocks[block as usize].address;
        let [strong, weak] = [0, 8].map(|offset| self.tracer.integer(address + offset, 8));
        // Beside an `Arc`, a raw pointer is a borrow. With none, it comes from `into_raw`.
        let Count { counted, raw } = found();
        let found = if counted > 0 { counted } else { raw };
        // The strong pointers together add one to the weak count.
        strong.saturating_add(weak) <= found + u64::from(strong > 0)
    }

    fn count_pointers_of(&mut self, block: u32, counts: &mut HashMap<u32, Count>) {
        let is_counted = |kind| matches!(kind, EdgeKind::Owning | EdgeKind::Weak);
        let mut add = |target, is_counted| match counts.entry(target).or_default() {
            count if is_counted => count.counted += 1,
            count => count.raw += 1,
        };
        let edges = &self.tracer.edges[self.tracer.states[block as usize].edges()];
        let mut to_tasks = Vec::new();
        if let Some(hits) = self.of_futures.get(&block) {
            // The edges of a future include those of its arguments, which it has moved.
            let owned = edges.iter().filter(|edge| is_counted(edge.kind()));
            let mut owned: Vec<_> = owned.map(|edge| edge.target).collect();
            owned.sort_unstable();
            for hit in hits {
                if self.is_task[hit.block as usize] {
                    to_tasks.push(*hit);
                } else if self.tracer.has(hit.block, flag::COUNTED) {
                    let is_start = hit.word == self.tracer.blocks[hit.block as usize].address;
                    add(
                        hit.block,
                        is_start && owned.binary_search(&hit.block).is_ok(),
                    );
                }
            }
        } else {
            for edge in edges
                .iter()
                .filter(|edge| self.tracer.has(edge.target, flag::COUNTED))
            {
                add(edge.target, is_counted(edge.kind()));
            }
            if edges.iter().any(|edge| self.is_task[edge.target as usize]) {
                to_tasks = self.hits(block);
            }
        }
        let may_have_handles = !matches!(self.purpose(block), Purpose::Scheduling);
        for hit in to_tasks {
            if self.is_to_header(&hit)
                && (may_have_handles && hit.block != block || self.is_in_waker(&hit))
            {
                add(hit.block, true);
            }
        }
    }

    fn clear(&mut self, block: u32) {
        if std::mem::take(&mut self.is_suspect[block as usize]) {
            self.pending.push(block);
        }
    }

    fn clear_from_roots(&mut self, threads: &[ThreadRoots]) {
        let tracer = &mut *self.tracer;
        let mut blocks: Vec<_> = tracer.unused_variants.iter().map(|&(_, it)| it).collect();
        let is_on_stack = |kind| {
            matches!(
                kind,
                RootKind::Local | RootKind::StackWord | RootKind::Register
            )
        };
        for found in tracer.roots.iter().filter(|it| !is_on_stack(it.root.kind)) {
            blocks.extend(found.edges.iter().map(|edge| edge.target));
            blocks.extend(&found.fallbacks);
        }
        for found in &tracer.harness_roots {
            let is_stale =
                |block: u32| is_on_stack(found.root.kind) && tracer.areas.of_test[block as usize];
            blocks.extend(
                found
                    .edges
                    .iter()
                    .map(|edge| edge.target)
                    .filter(|&it| !is_stale(it)),
            );
            blocks.extend(&found.fallbacks);
        }
        for thread in threads {
            blocks.extend(tracer.blocks_in_reach(thread));
        }
        for block in blocks {
            self.clear(block);
        }
    }

    /// Clears what the kernel, C code and the program's own mappings point to.
    fn clear_from_outside(&mut self) -> Result<(), Note> {
        let tracer = &mut *self.tracer;
        let words = tracer
            .pages
            .memory
            .words_in_kernel()
            .ok_or(Note::KernelMayWake)?;
        let mut blocks: Vec<_> = words
            .into_iter()
            .filter_map(|it| tracer.index.find(it))
            .collect();
        let areas = tracer.pages.memory.extra_roots(tracer.heap, tracer.areas);
        for area in areas.map_err(|error| Note::NotSearched(error.to_string()))? {
            let mut hits = tracer.hits(area, Alignment::Words).0;
            hits.retain(|hit| !tracer.may_be_malloc_link(hit) || tracer.may_be_counted_value(hit));
            blocks.extend(hits.iter().map(|hit| hit.block));
        }
        for block in blocks {
            self.clear(block);
        }
        self.drain(true);
        Ok(())
    }

    /// Clears all that live blocks lead to: by their edges, or `in_full` by each word that the edges
    /// may have missed.
    fn search(&mut self, in_full: bool) {
        self.pending.clear();
        let blocks = 0..self.is_suspect.len() as u32;
        self.pending
            .extend(blocks.filter(|&block| !self.is_suspect[block as usize]));
        self.drain(in_full);
    }

    fn drain(&mut self, in_full: bool) {
        while let Some(block) = self.pending.pop() {
            match self.of_futures.get_mut(&block).map(std::mem::take) {
                Some(hits) => hits.iter().for_each(|hit| self.clear(hit.block)),
                None => self.clear_from_block(block, in_full),
            }
        }
    }

    fn clear_from_block(&mut self, block: u32, in_full: bool) {
        let (state, purpose) = (self.tracer.states[block as usize], self.purpose(block));
        // Only the word itself tells whether an executor's edge to a task is more than a link.
        let mut in_doubt = Vec::new();
        for at in state.edges() {
            let target = self.tracer.edges[at].target;
            if self.is_task[target as usize] && !matches!(purpose, Purpose::None) {
                in_doubt.push(target);
            } else {
                self.clear(target);
            }
        }
        let may_have_missed = state.has(flag::NEEDS_SCAN)
            || state.has(flag::BUFFER | flag::SHARED)
            || state.has(flag::STD_PRIVATE)
            || state.is_unconfirmed();
        let counts_every_word = in_full && may_have_missed;
        if in_doubt.is_empty() && !counts_every_word {
            return;
        }
        in_doubt.sort_unstable();
        for hit in self.hits(block) {
            let counts = counts_every_word || in_doubt.binary_search(&hit.block).is_ok();
            if counts
                && !self.tracer.is_in_padding(block, hit.address)
                && !self.is_link(purpose, &hit)
            {
                self.clear(hit.block);
            }
        }
    }

    /// Whether a word in a block of this purpose only lists or queues a task.
    fn is_link(&mut self, purpose: &Purpose, hit: &Hit) -> bool {
        self.is_to_header(hit)
            && match purpose {
                Purpose::None => false,
                Purpose::WakerList => true,
                Purpose::Scheduling | Purpose::Task(..) => !self.is_in_waker(hit),
            }
    }
}
