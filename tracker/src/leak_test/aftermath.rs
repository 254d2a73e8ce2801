//! The blocks that are allocated for a test once it has passed: by the destructors of its thread's
//! thread-locals, and by the jobs that it left on other threads. Call it inside `own_memory`.

use std::cell::OnceCell;

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::{culprit, survivors};
use heaplens_common::FIRST_THREAD;
use heaplens_inspect::os;
use heaplens_recorder::record::{Reserved, ScopeHandle};

use super::Test;
use super::at_exit::{Cause, Charges};
use super::shared::{self, id_of};
use crate::{Capture, Error, snapshot};

thread_local! {
    /// The destructor that was registered last runs first. So this one, which is set when the test has
    /// passed, puts the thread in a scope for those of the test's thread-locals.
    static FIRST_DESTRUCTOR: OnceCell<Reserved> = const { OnceCell::new() };
}

#[derive(Default)]
pub(super) struct Aftermath {
    endings: Vec<Ending>,
    /// The tests that shared threads outlived, each with the last epoch that it has been judged for.
    outlived: Vec<(Test, u32)>,
}

/// The end of a test's thread.
struct Ending {
    test: Test,
    os_id: u64,
    /// What the destructors run in.
    scope: ScopeHandle,
}

impl Ending {
    fn has_blocks(&self) -> bool {
        self.scope.usage(false).is_none_or(|it| it.live_blocks > 0)
    }
}

impl Aftermath {
    /// `test` has passed on the calling thread.
    pub fn watch(&mut self, test: &Test, epoch: Option<u32>) {
        self.outlived.extend(epoch.map(|it| (test.clone(), it)));
        let is_running = |it: &Ending| os::thread_name(it.os_id).is_some();
        self.endings.retain(|it| is_running(it) || it.has_blocks());
        // It fails if the test itself runs in a destructor.
        let _ = FIRST_DESTRUCTOR.try_with(|first| {
            if first.get().is_none()
                && let Some(scope) = ScopeHandle::open(test.path)
                && let Some(reserved) = scope.reserve()
            {
                first.get_or_init(|| reserved);
                let (test, os_id) = (test.clone(), os::thread_id());
                self.endings.push(Ending { test, os_id, scope });
            }
        });
    }

    /// The live blocks. If no thread outlived a test and no destructor left one, it takes no snapshot.
    pub fn charges(&self) -> Result<Charges, Error> {
        let endings = self.endings.iter().filter(|it| it.has_blocks());
        let (endings, mut charges) = (endings.collect::<Vec<_>>(), Charges::new());
        if endings.is_empty() && self.outlived.is_empty()
            || snapshot::references_available().is_err()
        {
            return Ok(charges);
        }
        let capture = Capture::new().whole_process(true).without_counters();
        let process = capture.take_data()?;
        let heap = process.state();
        self.charge_jobs(&process, &mut charges);
        for Ending { test, scope, .. } in endings {
            let is_its = survivors::answering_owners(heap, scope.id(), false);
            let blocks = heap.blocks.iter().filter(|it| is_its[it.owner as usize]);
            let charge = (test.name(), Cause::AllocatedByDestructor);
            let blocks = blocks.filter(|it| is_of_heap(test, heap, it));
            charges.extend(blocks.map(|it| (id_of(it), charge)));
        }
        Ok(charges)
    }

    fn charge_jobs(&self, process: &SnapshotData, charges: &mut Charges) {
        let (heap, epochs) = (process.state(), self.outlived.iter().map(|it| it.1));
        let Some(earliest) = epochs.min() else { return };
        let is_helper = |id| {
            let at = heap.threads.binary_search_by_key(&id, |it| it.id);
            id != FIRST_THREAD && at.is_ok_and(|at| heap.threads[at].parent != Some(FIRST_THREAD))
        };
        let is_late = |block: &&Block| {
            let owner = &heap.owners[block.owner as usize];
            block.epoch > earliest
                && (owner.scope == 0 || owner.inherited)
                && is_helper(owner.thread)
                && !shared::is_blamed(id_of(block))
        };
        let blocks: Vec<_> = heap.blocks.iter().filter(is_late).collect();
        let mut stacks: Vec<_> = blocks.iter().map(|it| it.stack).collect();
        stacks.sort();
        stacks.dedup();
        if stacks.is_empty() {
            return;
        }
        let table = process.name(&stacks);
        let paths: Vec<_> = self.outlived.iter().map(|it| it.0.path).collect();
        let culprits = stacks
            .iter()
            .map(|&it| culprit::closure_of(table.frames(it), &paths));
        let culprits: Vec<_> = culprits.collect();
        for block in blocks {
            let culprit = culprits[stacks.partition_point(|&it| it < block.stack)];
            if let Some((test, epoch)) = culprit.map(|it| &self.outlived[it])
                && block.epoch > *epoch
                && is_of_heap(test, heap, block)
            {
                charges.insert(id_of(block), (test.name(), Cause::AllocatedByJob));
            }
        }
    }

    /// Takes out of `lost`, which ascends, what the test of this name suppresses.
    pub fn remove_excused(&self, name: &str, process: &SnapshotData, lost: &mut Vec<u32>) {
        let outlived = self.outlived.iter().map(|it| &it.0);
        let mut tests = self.endings.iter().map(|it| &it.test).chain(outlived);
        // They could be read when the test began.
        if let Some(Ok(suppressions)) = tests.find(|it| it.name() == name).map(Test::suppressions) {
            let suspects: Vec<_> = lost.iter().map(|&at| at as usize).collect();
            let rest = suppressions.claim(process, &suspects).rest;
            *lost = rest.iter().map(|&at| at as u32).collect::<Vec<_>>();
        }
    }
}

fn is_of_heap(test: &Test, heap: &HeapState, block: &Block) -> bool {
    let heaps = &heap.stacks.heaps;
    let is_chosen = |name| heaps.is_chosen(heaps.id_of(block.stack), heaps.choose(name));
    test.heap.is_none_or(is_chosen)
}
