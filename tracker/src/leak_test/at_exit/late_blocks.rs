//! The blocks that are allocated for a test once it has passed: by the destructors of its thread's
//! thread-locals, and by the jobs that it left on other threads. Call it inside `own_memory`.

use std::cell::RefCell;
use std::collections::HashMap;

use heaplens_analysis::model::heap::{Block, Thread};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::{survivors, test_threads};
use heaplens_common::FIRST_THREAD;
use heaplens_inspect::os;
use heaplens_recorder::record::{Reserved, ScopeHandle};

use super::{Attributed, LateLoss};
use crate::leak_test::{Test, map_stacks, shared_threads};
use crate::{Capture, Error};

thread_local! {
    /// The destructor that was registered last runs first. This one is set when the test has passed,
    /// so it can put the thread in a scope before those of the test's thread-locals run.
    static FIRST_DESTRUCTOR: RefCell<Option<Reserved>> = const { RefCell::new(None) };
}

#[derive(Default)]
pub(super) struct PassedTests {
    pub by_name: HashMap<&'static str, Test>,
    thread_exits: Vec<ThreadExit>,
    /// The tests that shared threads outlived, each with the last epoch that it has searched.
    outlived: Vec<(Test, u32)>,
}

/// The end of a test's thread.
struct ThreadExit {
    test: Test,
    os_id: u64,
    /// What the destructors run in.
    scope: ScopeHandle,
}

impl ThreadExit {
    fn has_blocks(&self) -> bool {
        self.scope
            .usage(false)
            .is_none_or(|usage| usage.live_blocks > 0)
    }
}

impl PassedTests {
    /// `test` has passed on the calling thread.
    pub fn add(&mut self, test: &Test, epoch: Option<u32>) {
        self.by_name.insert(test.name(), test.clone());
        self.outlived
            .extend(epoch.map(|epoch| (test.clone(), epoch)));
        let is_running = |exit: &ThreadExit| os::thread_name(exit.os_id).is_some();
        self.thread_exits
            .retain(|exit| is_running(exit) || exit.has_blocks());
        // The access fails if the test itself runs in a destructor.
        let _ = FIRST_DESTRUCTOR.try_with(|first| {
            if first.borrow().is_none()
                && let Some(scope) = ScopeHandle::open(test.path)
                && let Some(reserved) = scope.reserve()
            {
                first.replace(Some(reserved));
                os::before_destructors(|| drop(FIRST_DESTRUCTOR.try_with(RefCell::take)));
                let (test, os_id) = (test.clone(), os::thread_id());
                self.thread_exits.push(ThreadExit { test, os_id, scope });
            }
        });
    }

    /// Adds the late blocks that are live. If no thread outlived a test and no destructor left a
    /// block, it takes no snapshot.
    pub fn attribute(&self, attributed: &mut Attributed) -> Result<(), Error> {
        let exits = self.thread_exits.iter();
        let exits: Vec<_> = exits.filter(|exit| exit.has_blocks()).collect();
        if exits.is_empty() && self.outlived.is_empty() {
            return Ok(());
        }
        let process = Capture::all_blocks().take_data()?;
        let heap = process.state();
        self.attribute_jobs(&process, attributed);
        for ThreadExit { test, scope, .. } in exits {
            let is_owner = survivors::responsible_owners(heap, scope.id(), false);
            let is_watched = test.heap_filter(heap);
            for block in &heap.blocks {
                if is_owner[block.owner as usize] && is_watched(block) {
                    attributed.insert(
                        block.identity(),
                        (test.name(), LateLoss::AllocatedByDestructor),
                    );
                }
            }
        }
        Ok(())
    }

    fn attribute_jobs(&self, process: &SnapshotData, attributed: &mut Attributed) {
        let heap = process.state();
        let epochs = self.outlived.iter().map(|&(_, epoch)| epoch);
        let Some(earliest) = epochs.min() else { return };
        // The harness runs each test on a child of the first thread.
        let is_below_a_test = |id| {
            let thread = Thread::with_id(&heap.threads, id);
            id != FIRST_THREAD && thread.is_some_and(|thread| thread.parent != Some(FIRST_THREAD))
        };
        let is_late = |block: &&Block| {
            let owner = &heap.owners[block.owner as usize];
            block.epoch > earliest
                && (owner.scope == 0 || owner.inherited)
                && is_below_a_test(owner.thread)
                && !shared_threads::is_blamed(block.identity())
        };
        let blocks: Vec<_> = heap.blocks.iter().filter(is_late).collect();
        let paths: Vec<_> = self.outlived.iter().map(|(test, _)| test.path).collect();
        let test_of_stack = map_stacks(process, &blocks, |table, stack| {
            test_threads::test_of_closure(table.frames(stack), &paths).map(|at| &self.outlived[at])
        });
        for block in blocks {
            if let Some((test, epoch)) = test_of_stack[&block.stack]
                && block.epoch > *epoch
                && test.heap_filter(heap)(block)
            {
                attributed.insert(block.identity(), (test.name(), LateLoss::AllocatedByJob));
            }
        }
    }

    /// Takes out of `lost`, which ascends, what the test of this name suppresses.
    pub fn remove_suppressed(&self, name: &str, process: &SnapshotData, lost: &mut Vec<u32>) {
        // An error in the suppressions would have failed the test when it began.
        if let Some(Ok(suppressions)) = self.by_name.get(name).map(Test::suppressions) {
            let suspects: Vec<_> = lost.iter().map(|&at| at as usize).collect();
            let rest = suppressions.claim(process, &suspects).rest;
            *lost = rest.iter().map(|&at| at as u32).collect();
        }
    }
}
