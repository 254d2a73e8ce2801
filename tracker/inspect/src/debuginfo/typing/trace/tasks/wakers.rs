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

use std::collections::{BTreeMap, HashMap};

use heaplens_analysis::model::graph::EdgeKind;

use super::Note;
use super::counts::Counts;
use super::spawned::{Purpose, Spawned, SpawnedTask};
use super::usage::WordUse;
use super::values::Value;
use super::word_reader::WordReader;
use crate::debuginfo::typing::trace::scan::{Alignment, Hit};
use crate::debuginfo::typing::trace::threads::ThreadRoots;
use crate::debuginfo::typing::trace::{Tracer, flag};

struct Proof<'t, 'a, 'p> {
    reader: WordReader<'t, 'a, 'p>,
    /// The tasks that may be stuck.
    parked: &'t [&'t SpawnedTask],
    /// Indexed by block.
    is_suspect: Vec<bool>,
    counts: Counts,
    /// Cleared, but not yet searched.
    pending: Vec<u32>,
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
        let on_threads = threads
            .iter()
            .flat_map(|thread| self.words_in_reach(thread));
        let on_threads: Vec<_> = on_threads.collect();
        let reader = WordReader::new(self, spawned, boxes, &on_threads);
        let mut proof = Proof::new(reader, &parked);
        let note = proof.clear_all(&on_threads).unwrap_or_else(|note| {
            proof.is_suspect.fill(false);
            Some(note)
        });
        // A task of which no waker exists needs no search.
        let is_stuck = |task: &&&SpawnedTask| {
            task.references() == Some(0) || proof.is_suspect[task.block as usize]
        };
        let stuck = parked.iter().filter(is_stuck);
        let stuck = stuck.map(|task| task.block).collect();
        spawned.notes.extend(note);
        stuck
    }
}

impl<'t, 'a, 'p> Proof<'t, 'a, 'p> {
    fn new(mut reader: WordReader<'t, 'a, 'p>, parked: &'t [&'t SpawnedTask]) -> Self {
        let tracer = &*reader.tracer;
        let mut is_suspect = vec![false; tracer.blocks.len()];
        let mut pending: Vec<_> = parked.iter().map(|task| task.block).collect();
        for &block in &pending {
            is_suspect[block as usize] = true;
        }
        while let Some(block) = pending.pop() {
            for edge in &tracer.edges[tracer.states[block as usize].edges()] {
                let is_owned = edge.kind() <= EdgeKind::Raw && reader.task(edge.target).is_none();
                if is_owned && !std::mem::replace(&mut is_suspect[edge.target as usize], true) {
                    pending.push(edge.target);
                }
            }
        }
        Self {
            counts: Counts::of(&mut reader, &is_suspect),
            reader,
            parked,
            is_suspect,
            pending,
        }
    }

    /// Clears each suspect that it can. It fails if part of the process cannot be searched.
    fn clear_all(&mut self, on_threads: &[Hit]) -> Result<Option<Note>, Note> {
        self.clear_from_roots();
        for hit in on_threads {
            self.clear_unless_stale(hit, WordUse::Possible);
        }
        self.search(false);
        // The rest is slow, and a healthy program seldom gets this far.
        if self.suspected_tasks() > 0 {
            self.search(true);
        }
        let are_all_threads_stopped = self.reader.tracer.areas.incomplete.is_empty();
        if self.suspected_tasks() > 0 && are_all_threads_stopped {
            self.clear_from_outside()?;
        }
        let out_of_reach = self.suspected_tasks();
        if out_of_reach > 0 {
            self.clear_by_counts();
        }
        let unproved = out_of_reach - self.suspected_tasks();
        Ok((unproved > 0 && are_all_threads_stopped).then_some(Note::OwnerNotFound(unproved)))
    }

    /// How many of those that have a waker or a handle are left.
    fn suspected_tasks(&self) -> u64 {
        let is_left = |task: &&&SpawnedTask| {
            task.references() != Some(0) && self.is_suspect[task.block as usize]
        };
        self.parked.iter().filter(is_left).count() as u64
    }

    fn clear(&mut self, block: u32) {
        if std::mem::take(&mut self.is_suspect[block as usize]) {
            self.pending.push(block);
        }
    }

    fn clear_unless_stale(&mut self, hit: &Hit, usage: WordUse) {
        let is_stale = match usage {
            WordUse::Unused => true,
            WordUse::Possible => {
                self.reader.is_to_header(hit)
                    && self.counts.has_only_known_wakers(&self.reader, hit.block)
            }
            WordUse::Waker => false,
        };
        if !is_stale {
            self.clear(hit.block);
        }
    }

    fn clear_by_counts(&mut self) {
        for block in 0..self.is_suspect.len() as u32 {
            if self.is_suspect[block as usize]
                && !self.counts.is_accounted_for(&mut self.reader, block)
            {
                self.clear(block);
            }
        }
        self.drain(true);
    }

    /// But for the stacks and registers of the threads that may still run the program's code.
    fn clear_from_roots(&mut self) {
        let tracer = &*self.reader.tracer;
        let mut blocks: Vec<_> = tracer
            .unused_variants
            .iter()
            .map(|&(_, block)| block)
            .collect();
        for found in tracer
            .roots
            .iter()
            .filter(|found| !found.root.kind.is_on_stack())
        {
            blocks.extend(found.edges.iter().map(|edge| edge.target));
            blocks.extend(&found.fallbacks);
        }
        for found in &tracer.harness_roots {
            let is_stale =
                |block: u32| found.root.kind.is_on_stack() && tracer.areas.of_test[block as usize];
            let targets = found.edges.iter().map(|edge| edge.target);
            blocks.extend(targets.filter(|&block| !is_stale(block)));
            blocks.extend(&found.fallbacks);
        }
        for block in blocks {
            self.clear(block);
        }
    }

    /// Clears what the kernel, C code and the program's own mappings point to.
    fn clear_from_outside(&mut self) -> Result<(), Note> {
        let tracer = &mut *self.reader.tracer;
        let words = tracer.pages.memory.words_in_kernel();
        let words = words.ok_or(Note::KernelMayWake)?.into_iter();
        let mut blocks: Vec<_> = words.filter_map(|word| tracer.index.find(word)).collect();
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
            self.clear_from_block(block, in_full);
        }
    }

    fn clear_from_block(&mut self, block: u32, in_full: bool) {
        let state = self.reader.tracer.states[block as usize];
        let is_future = self.reader.is_future(block);
        let purpose = if is_future {
            &Purpose::None
        } else {
            self.reader.purpose(block)
        };
        // Only the word itself tells whether such an edge is in use, and is more than a link. Each
        // target comes with whether its word has been found.
        let mut in_doubt = BTreeMap::new();
        for at in state.edges().filter(|_| !is_future) {
            let edge = self.reader.tracer.edges[at];
            let may_be_link =
                self.reader.task(edge.target).is_some() && !matches!(purpose, Purpose::None);
            if edge.kind() != EdgeKind::Maybe && !may_be_link {
                self.clear(edge.target);
            } else if self.is_suspect[edge.target as usize] {
                in_doubt.insert(edge.target, false);
            }
        }
        let may_have_missed = state.has(flag::NEEDS_SCAN)
            || state.has(flag::BUFFER | flag::SHARED)
            || state.has(flag::STD_PRIVATE)
            || state.is_unconfirmed();
        let counts_every_word = is_future || in_full && may_have_missed;
        if in_doubt.is_empty() && !counts_every_word {
            return;
        }
        let alignment = if in_full {
            Alignment::Any
        } else {
            Alignment::Words
        };
        let is_suspect = |target| self.is_suspect[target as usize];
        for (hit, usage) in self.reader.read(block, alignment, is_suspect) {
            let has_edge = in_doubt.get_mut(&hit.block).map(|found| *found = true);
            if (counts_every_word || has_edge.is_some()) && !self.is_link(purpose, &hit) {
                self.clear_unless_stale(&hit, usage);
            }
        }
        for (target, _) in in_doubt.into_iter().filter(|&(_, is_found)| !is_found) {
            self.clear(target);
        }
    }

    /// Whether a word in a block of this purpose only lists or queues a task.
    fn is_link(&mut self, purpose: &Purpose, hit: &Hit) -> bool {
        self.reader.is_to_header(hit)
            && match purpose {
                Purpose::None => false,
                Purpose::WakerList => true,
                Purpose::Scheduling | Purpose::Task(..) => !self.reader.is_in_waker(hit),
            }
    }
}
