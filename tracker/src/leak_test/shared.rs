//! The blocks that shared threads, such as a pool's workers, allocated while a test ran.
//!
//! The test answers for such a block if it ran alone beside [idle] threads, or if the block's stack
//! names it. The others are *unsettled*: those that are lost when the program ends are printed, with
//! the tests that were running. Everything here allocates, so call it inside `own_memory`.

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::{culprit, survivors};
use heaplens_inspect::capture;
use heaplens_recorder::record::{self, ConcurrentThreads};

use super::at_exit;
use super::idle::{self, Sleepers};
use crate::suppress::Suppressions;
use crate::{Capture, Error};

/// Its address and its epoch, which no other block of the run has.
pub(super) type BlockId = (u64, u32);

pub(super) fn id_of(block: &Block) -> BlockId {
    (block.address, block.epoch)
}

#[derive(Default)]
struct Ledger {
    /// Every leak test that has begun, as the harness names it.
    tests: Vec<&'static str>,
    /// The blocks that have failed a test.
    blamed: HashSet<BlockId>,
    /// The threads on which a test's body has returned, and no other has begun.
    finished: HashSet<u64>,
}

fn with_ledger<R>(work: impl FnOnce(&mut Ledger) -> R) -> R {
    static LEDGER: Mutex<Option<Ledger>> = Mutex::new(None);
    let mut ledger: MutexGuard<_> = LEDGER.lock().unwrap_or_else(PoisonError::into_inner);
    work(ledger.get_or_insert_default())
}

/// The blocks of shared threads that a test answers for.
#[derive(Default)]
pub(super) struct Answerable {
    /// Ascending.
    pub blocks: Vec<BlockId>,
    /// Those of their stacks that name the test.
    pub naming: HashSet<StackId>,
}

/// The other threads as they were when a test began.
pub(super) struct Start {
    /// As the harness has it.
    pub name: &'static str,
    concurrent_threads: ConcurrentThreads,
    /// Not needed, and not taken, if no helper was running.
    epoch: Option<u32>,
    sleepers: Sleepers,
    /// The epoch up to which the blocks of shared threads have been judged, if there were such threads.
    pub last_look: Cell<Option<u32>>,
}

impl Start {
    pub fn now(name: &'static str) -> Self {
        with_ledger(|ledger| {
            ledger.tests.push(name);
            ledger.finished.remove(&record::current_thread_id());
        });
        let sleepers = Sleepers::now();
        let concurrent_threads = record::concurrent_threads();
        let epoch = concurrent_threads
            .has_helpers
            .then(|| capture::end_epoch().ok());
        Self {
            name,
            concurrent_threads,
            epoch: epoch.flatten(),
            sleepers,
            last_look: Cell::new(None),
        }
    }

    /// Whether no other test has run since, and no job that one has left can have.
    pub fn is_alone(&self) -> bool {
        !self.sleepers.may_have_woken()
    }

    /// Whether another process could give a shared thread work.
    pub fn hears_outside(&self) -> bool {
        self.sleepers.hears_outside
    }

    /// The blocks that the test answers for besides those of `scope`.
    pub fn answerable(
        &self,
        scope: u64,
        is_alone: bool,
        suppressions: &Suppressions,
    ) -> Result<Answerable, Error> {
        idle::wait_for_jobs();
        if !record::concurrent_threads().has_helpers {
            return Ok(Answerable::default());
        }
        let capture = Capture::new().whole_process(true).without_counters();
        let process = capture.take_data()?;
        self.last_look.set(Some(process.state().moment.epoch));
        // Another test may have begun meanwhile, or a timer rung.
        let is_alone = is_alone && self.is_alone();
        let blocks = self.born_since(process.state(), scope, is_alone);
        let mut stacks: Vec<_> = blocks.iter().map(|it| it.stack).collect();
        stacks.sort();
        stacks.dedup();
        let table = process.name(&stacks);

        let mut tests = vec![self.name];
        with_ledger(|ledger| tests.extend(&ledger.tests));
        let leak_tests = tests.len();
        // A name that was cut fits other functions too, so it counts only where there is doubt.
        let names = culprit::names_of_tests(process.state()).into_iter();
        tests.extend(names.filter(|it| self.hears_outside() || !culprit::may_be_cut(it)));
        let culprits = stacks
            .iter()
            .map(|&it| culprit::named_by(table.frames(it), &tests));
        let culprits: Vec<_> = culprits.collect();

        let (mut answerable, mut unsettled) = (Answerable::default(), Vec::new());
        for block in blocks {
            match culprits[stacks.partition_point(|&it| it < block.stack)] {
                Some(0) => {
                    answerable.blocks.push(id_of(block));
                    answerable.naming.insert(block.stack);
                }
                None if is_alone => answerable.blocks.push(id_of(block)),
                // That test answers for it, at the latest when the program ends.
                Some(other) if other < leak_tests => {}
                _ if suppressions.find(&table, block.stack).is_some() => {}
                _ => unsettled.push(id_of(block)),
            }
        }
        at_exit::leave_unsettled(self.name, &unsettled);
        answerable.blocks.sort();
        Ok(answerable)
    }

    fn born_since<'a>(&self, heap: &'a HeapState, scope: u64, is_alone: bool) -> Vec<&'a Block> {
        let shared = culprit::shared_threads(heap, record::current_thread_id());
        let is_own = survivors::answering_owners(heap, scope, is_alone);
        let is_wanted = |block: &&Block| {
            let owner = &heap.owners[block.owner as usize];
            let is_new = owner.thread > self.concurrent_threads.last_thread
                || self.epoch.is_some_and(|epoch| block.epoch > epoch);
            // A thread that has entered a scope says whose work it does.
            is_new
                && !is_own[block.owner as usize]
                && (owner.scope == 0 || owner.inherited)
                && shared.binary_search(&owner.thread).is_ok()
        };
        heap.blocks.iter().filter(is_wanted).collect()
    }
}

/// Notes that the calling thread has only the harness left to run.
pub(super) fn finish_body() {
    with_ledger(|ledger| ledger.finished.insert(record::current_thread_id()));
}

pub(super) fn finished_threads() -> HashSet<u64> {
    with_ledger(|ledger| ledger.finished.clone())
}

/// Notes that these blocks have failed a test.
pub(super) fn blame(blocks: impl Iterator<Item = BlockId>) {
    with_ledger(|ledger| ledger.blamed.extend(blocks));
}

pub(super) fn is_blamed(block: BlockId) -> bool {
    with_ledger(|ledger| ledger.blamed.contains(&block))
}
