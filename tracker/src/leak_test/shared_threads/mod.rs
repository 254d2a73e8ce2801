//! The blocks that shared threads, such as a pool's workers, allocated while a test ran.
//!
//! Such a block is the test's if its stack names the test, or if the test ran alone and no thread
//! [woke by itself](wakeups). The others are *unattributed*: those that are lost when the program ends
//! are printed, with the tests that were running. Call everything here inside `own_memory`.

mod wakeups;

use std::cell::Cell;
use std::collections::HashSet;
use std::sync::LazyLock;

use heaplens_analysis::model::heap::{Block, HeapState, Identity};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::{survivors, test_threads};
use heaplens_inspect::capture;
use heaplens_recorder::record;

use self::wakeups::Wakeups;
use super::{Global, lock, map_stacks};
use crate::suppress::Suppressions;
use crate::{Capture, Error};

/// What the leak tests of a process know of each other.
#[derive(Default)]
struct Registry {
    /// Every leak test that has begun, as the harness names it.
    tests: Vec<&'static str>,
    /// The blocks that have failed a test.
    blamed: HashSet<Identity>,
    /// The threads on which a test's body has returned, and no other has begun.
    past_their_body: HashSet<u64>,
}

static REGISTRY: Global<Registry> = LazyLock::new(Default::default);

/// What shared threads allocated during a test, and no other leak test is responsible for.
#[derive(Default)]
pub(super) struct SharedBlocks {
    /// Ascending.
    pub of_test: Vec<Identity>,
    /// Those of their stacks that name the test.
    pub naming_stacks: HashSet<StackId>,
    pub unattributed: Vec<Identity>,
}

/// The other threads as they were when a test began.
pub(super) struct SharedThreads {
    test: &'static str,
    /// Threads with a greater id were spawned since.
    last_thread: u64,
    /// `None` if no shared thread was running.
    start_epoch: Option<u32>,
    wakeups: Wakeups,
    /// The epoch up to which their blocks have been searched, if there were shared threads.
    pub searched_epoch: Cell<Option<u32>>,
}

impl SharedThreads {
    pub fn at_start_of(test: &'static str) -> Self {
        lock(&REGISTRY).tests.push(test);
        lock(&REGISTRY)
            .past_their_body
            .remove(&record::current_thread_id());
        let wakeups = Wakeups::once_idle();
        let threads = record::concurrent_threads();
        Self {
            test,
            last_thread: threads.last_thread,
            start_epoch: threads
                .has_helpers
                .then(capture::end_epoch)
                .and_then(Result::ok),
            wakeups,
            searched_epoch: Cell::new(None),
        }
    }

    /// Whether no other test has run since, and no job that one has left can have.
    pub fn is_test_alone(&self) -> bool {
        !self.wakeups.may_have_happened()
    }

    /// Whether one is running, or one of C code's has been since the test began.
    pub fn exist(&self) -> bool {
        let threads = record::concurrent_threads();
        threads.has_helpers || threads.last_without_parent > self.last_thread
    }

    /// Whether another process could give a shared thread work.
    pub fn can_be_woken_externally(&self) -> bool {
        self.wakeups.may_be_external
    }

    /// Leaves out the blocks that `scope` is responsible for anyway.
    pub fn blocks(
        &self,
        scope: u64,
        is_alone: bool,
        suppressions: &Suppressions,
    ) -> Result<SharedBlocks, Error> {
        let mut shared = SharedBlocks::default();
        wakeups::wait_for_jobs();
        if !self.exist() {
            return Ok(shared);
        }
        let process = Capture::all_blocks().take_data()?;
        self.searched_epoch.set(Some(process.state().moment.epoch));
        // Another test may have begun meanwhile, or a timer fired.
        let is_alone = is_alone && self.is_test_alone();
        let blocks = self.allocated_since(process.state(), scope, is_alone);

        let mut tests = vec![self.test];
        tests.extend(&lock(&REGISTRY).tests);
        let leak_tests = tests.len();
        // A name that the kernel has truncated fits other functions too, so it counts only in doubt.
        let names = test_threads::names_of_tests(process.state()).into_iter();
        tests.extend(names.filter(|name| {
            self.can_be_woken_externally() || !test_threads::may_be_truncated(name)
        }));
        let of_stack = map_stacks(&process, &blocks, |table, stack| {
            let is_suppressed = suppressions.find(table, stack).is_some();
            let test = test_threads::test_on_stack(table.frames(stack), &tests);
            (test, is_suppressed)
        });

        for block in blocks {
            match of_stack[&block.stack] {
                (Some(0), _) => {
                    shared.of_test.push(block.identity());
                    shared.naming_stacks.insert(block.stack);
                }
                (None, _) if is_alone => shared.of_test.push(block.identity()),
                // That test is responsible for it, at the latest when the program ends.
                (Some(other), _) if other < leak_tests => {}
                (_, is_suppressed) if is_suppressed => {}
                _ => shared.unattributed.push(block.identity()),
            }
        }
        shared.of_test.sort();
        Ok(shared)
    }

    fn allocated_since<'a>(
        &self,
        heap: &'a HeapState,
        scope: u64,
        is_alone: bool,
    ) -> Vec<&'a Block> {
        let shared = test_threads::shared_threads(heap, record::current_thread_id());
        let is_in_scope = survivors::responsible_owners(heap, scope, is_alone);
        let is_wanted = |block: &&Block| {
            let owner = &heap.owners[block.owner as usize];
            let is_new = owner.thread > self.last_thread
                || self.start_epoch.is_some_and(|epoch| block.epoch > epoch);
            // A thread that has entered a scope has said whose work it does.
            is_new
                && !is_in_scope[block.owner as usize]
                && (owner.scope == 0 || owner.inherited)
                && shared.binary_search(&owner.thread).is_ok()
        };
        heap.blocks.iter().filter(is_wanted).collect()
    }
}

/// Notes that the calling thread has only the harness left to run.
pub(super) fn note_body_returned() {
    lock(&REGISTRY)
        .past_their_body
        .insert(record::current_thread_id());
}

pub(super) fn threads_past_their_body() -> HashSet<u64> {
    lock(&REGISTRY).past_their_body.clone()
}

/// Notes that these blocks have failed a test.
pub(super) fn note_blamed(blocks: impl Iterator<Item = Identity>) {
    lock(&REGISTRY).blamed.extend(blocks);
}

pub(super) fn is_blamed(block: Identity) -> bool {
    lock(&REGISTRY).blamed.contains(&block)
}
