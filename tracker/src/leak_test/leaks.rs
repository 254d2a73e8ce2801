//! Which of the blocks that outlive a test's body fail it. Call it inside `own_memory`.
//!
//! Each step costs more than the one before, and runs only if blocks are still suspected:
//!
//! 1. The scope's counters tell whether anything is left at all.
//! 2. A capture that stops no thread clears what statics, thread-locals and waiting threads hold.
//! 3. A capture with all threads stopped proves the rest held or lost.
//!
//! A block that only stacks hold may be lost, since their words can be stale. Step 3 shows which words
//! of a waiting thread are. For a running thread the search is repeated, to outlast a parallel test.
//! What stacks hold even then is judged again when the program ends.
//!
//! A task that can never be woken fails the test although its runtime holds it. That search is
//! repeated too, to outlast a runtime that is shutting down on other threads.

use std::collections::HashSet;
use std::thread;

use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::{Root, RootKind};
use heaplens_analysis::model::heap::{Block, HeapState, Identity};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use heaplens_analysis::survivors::{self, Claims};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::capture::Threads;
use heaplens_inspect::{capture, os};

use super::at_exit::LateLoss;
use super::error::TestError;
use super::failure::Leak;
use super::shared_threads::{self, SharedBlocks, SharedThreads};
use super::{Test, at_exit, unchecked};
use crate::loss::{RETRY_DELAYS, Search};
use crate::suppress::{Match, Suppressions, is_output_capture};
use crate::{Capture, Error, Snapshot, snapshot};

/// A test whose body has returned.
pub(super) struct FinishedBody<'a> {
    pub test: &'a Test,
    pub scope: u64,
    pub shared: &'a SharedThreads,
    /// By the scope's counters.
    pub live_blocks: u64,
    /// Whatever a shared thread did meanwhile, it did for this test.
    pub is_alone: bool,
}

pub(super) fn find(
    body: &FinishedBody,
    suppressions: &mut Suppressions,
) -> Result<Option<Leak>, TestError> {
    if let Some(name) = body.test.heap
        && let Some(cause) = capture::heap_names()?.unknown_heap_message(name)
    {
        return Err(TestError::UnknownHeap(cause));
    }
    if body.live_blocks == 0 && !body.shared.exist() {
        return Ok(None);
    }
    let no_graph = match snapshot::references_available() {
        Err(cause) if !cause.is_unavailable() => return Err(TestError::References(cause)),
        available => available.err(),
    };
    let shared = body
        .shared
        .blocks(body.scope, body.is_alone, suppressions)?;
    if let Some(cause) = no_graph {
        return body.without_graph(&shared, &cause).map(|()| None);
    }
    at_exit::add_unattributed(body.test.name(), &shared.unattributed);
    // What the harness keeps of a test's output is one block, and needs no graph.
    if shared.of_test.is_empty()
        && (body.live_blocks == 0 || body.live_blocks == 1 && !body.left_more_than_output()?)
    {
        return Ok(None);
    }

    let searcher = Searcher {
        body,
        shared: &shared,
        suppressions,
    };
    let mut found = match searcher.search_until_proven() {
        Ok(found) => found,
        // The first capture can show that this system has no graph after all.
        Err(error) => match snapshot::references_available() {
            Ok(()) => return Err(error),
            Err(cause) => return body.without_graph(&shared, &cause).map(|()| None),
        },
    };
    for delay in RETRY_DELAYS {
        if !found.may_hide_a_loss && found.leak.stuck.is_empty() {
            break;
        }
        thread::sleep(delay);
        // A block that has been seen held stays so unless it is proven lost.
        let Ok(again) = searcher.search_until_proven() else {
            break;
        };
        found = again;
    }
    for &(rule, size) in &found.suppressed {
        suppressions.count(rule, Usage::of_block(size));
    }
    at_exit::add_unattributed(body.test.name(), &found.unattributed);
    if found.leak.blocks.block_count() == 0 {
        let name = body.test.name();
        at_exit::add_held(name, LateLoss::HeldByStack, &found.of_stacks);
        at_exit::add_held(name, LateLoss::HeldByThreadLocal, &found.of_thread_locals);
        return Ok(None);
    }
    shared_threads::note_blamed(found.leak.blocks.state().blocks.iter().map(Block::identity));
    Ok(Some(found.leak))
}

struct Searcher<'a> {
    body: &'a FinishedBody<'a>,
    shared: &'a SharedBlocks,
    suppressions: &'a Suppressions,
}

/// A test's blocks in one capture, by what becomes of them.
struct Classified {
    leak: Leak,
    /// Each with its size.
    suppressed: Vec<(Match, u64)>,
    /// Lost on a shared thread that loses such blocks without the test too.
    unattributed: Vec<Identity>,
    /// Held only by thread-locals that end with the test's thread.
    of_thread_locals: Vec<Identity>,
    /// Held only by the stacks of other threads, and certainly the test's if they are lost later.
    of_stacks: Vec<Identity>,
    /// Nothing fails the test, but a parallel test's stack may be all that holds one of its blocks.
    may_hide_a_loss: bool,
}

impl Searcher<'_> {
    fn search_until_proven(&self) -> Result<Classified, TestError> {
        let first = self.search(Threads::Running)?;
        let (search, is_proven) = first.prove(&RETRY_DELAYS, || self.search(Threads::Stopped))?;
        if is_proven {
            return Ok(search.details);
        }
        Err(TestError::Unproven {
            doubts: search.doubts(),
            blocks: Snapshot(search.details.leak.blocks),
        })
    }

    /// For each block, whether it can fail the test.
    fn blocks_of_test(&self, heap: &HeapState) -> Vec<bool> {
        let is_owner = survivors::responsible_owners(heap, self.body.scope, self.body.is_alone);
        let is_watched = self.body.test.heap_filter(heap);
        let is_tests = |block: &Block| {
            (is_owner[block.owner as usize] || self.is_shared(block))
                && heap.stacks.heaps.cached_by(block.stack).is_none()
                && is_watched(block)
        };
        heap.blocks.iter().map(is_tests).collect()
    }

    fn is_shared(&self, block: &Block) -> bool {
        let blocks = &self.shared.of_test;
        !blocks.is_empty() && blocks.binary_search(&block.identity()).is_ok()
    }

    fn search(&self, threads: Threads) -> Result<Search<Classified>, Error> {
        let capture = Capture::all_blocks().references_for_loss(threads);
        let process = capture.take_after(Some(snapshot::EndedTest {
            blocks: &|heap| self.blocks_of_test(heap),
            other_ended_threads: &shared_threads::threads_past_their_body(),
        }))?;
        // The graph is indexed by all blocks, cached ones too.
        let process = process.whole().clone();
        let graph = process.graph().expect("references were asked for");
        let (body, heap) = (self.body, process.state());
        let (blocks, is_tests) = (&heap.blocks, self.blocks_of_test(heap));

        let is_held = survivors::reachable(graph, |_| true);
        let is_excused = if body.test.strict {
            &survivors::reachable(graph, |root| root.kind == RootKind::UnlistedBlock)
        } else {
            &is_held
        };
        let is_suspect = |&at: &usize| {
            is_tests[at] && !is_excused[at] && !(is_held[at] && self.is_shared(&blocks[at]))
        };
        let suspects: Vec<_> = (0..blocks.len()).filter(is_suspect).collect();
        let Claims {
            mut claimed,
            mut rest,
        } = self.suppressions.claim(&process, &suspects);
        let unattributed = self.split_off_background(heap, &is_held, &is_tests, &mut rest);

        let on_stacks = survivors::held_only_by_stacks(graph, &is_held).filter(|&at| is_tests[at]);
        let on_stacks: Vec<_> = on_stacks.collect();
        // A shared thread may lose a buffer of its own later, for another test.
        let stays_tests = |&at: &usize| {
            !self.is_shared(&blocks[at]) || self.shared.naming_stacks.contains(&blocks[at].stack)
        };
        let of_stacks: Vec<_> = on_stacks.iter().copied().filter(stays_tests).collect();
        // A thread that the test left running has good reason to hold its blocks.
        let may_hide_a_loss = rest.is_empty()
            && !body.is_alone
            && !survivors::has_running_inherited_thread(heap, body.scope)
            && !of_stacks.is_empty();

        let mut failing: Vec<_> = rest.iter().map(|&at| at as u32).collect();
        let (held, lost): (Vec<_>, Vec<_>) = failing.iter().partition(|&&at| is_held[at as usize]);
        let tasks = self.suspected_tasks(&process, |at| is_tests[at] && is_excused[at]);
        let is_in_doubt = !(lost.is_empty() && on_stacks.is_empty() && tasks.rest.is_empty());
        let mut stuck = Vec::new();
        if process.proves_loss() {
            claimed.extend(tasks.claimed);
            stuck.extend(tasks.rest.iter().map(|&at| at as u32));
            failing.extend(&stuck);
            failing.sort_unstable();
        }
        Ok(Search {
            process: process.clone(),
            unreachable: lost.clone(),
            needs_stop: threads == Threads::Running && is_in_doubt,
            details: Classified {
                suppressed: claimed
                    .iter()
                    .map(|&(at, rule)| (rule, blocks[at].size))
                    .collect(),
                unattributed,
                of_thread_locals: self.held_by_own_thread_locals(&process, &is_held, &is_tests),
                of_stacks: of_stacks.iter().map(|&at| blocks[at].identity()).collect(),
                may_hide_a_loss,
                leak: Leak {
                    blocks: process.part(body.coverage(), failing),
                    process,
                    lost,
                    held,
                    stuck,
                },
            },
        })
    }

    /// The wanted tasks that seem stuck, unless their runtime ends with the test's thread.
    fn suspected_tasks(
        &self,
        process: &SnapshotData,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Claims<Match> {
        let tasks = process.suspected_tasks().into_iter().map(|at| at as usize);
        let mut tasks: Vec<_> = tasks.filter(|&at| is_wanted(at)).collect();
        if !tasks.is_empty() {
            let stays_held = held_past_own_thread(process);
            tasks.retain(|&at| stays_held[at]);
        }
        self.suppressions.claim(process, &tasks)
    }

    fn held_by_own_thread_locals(
        &self,
        process: &SnapshotData,
        is_held: &[bool],
        is_tests: &[bool],
    ) -> Vec<Identity> {
        let stays_held = held_past_own_thread(process);
        let is_suspect = |&at: &usize| is_tests[at] && is_held[at] && !stays_held[at];
        let suspects: Vec<_> = (0..is_held.len()).filter(is_suspect).collect();
        let rest = self.suppressions.claim(process, &suspects).rest;
        let blocks = &process.state().blocks;
        rest.iter().map(|&at| blocks[at].identity()).collect()
    }

    /// Takes out of `failing` what shared threads may have lost for another process.
    ///
    /// If another process can wake them, running alone does not prove that a loss is the test's. It
    /// is excused if its stack does not name the test, and the same stack has also lost a block
    /// outside the test that failed no other.
    fn split_off_background(
        &self,
        heap: &HeapState,
        is_held: &[bool],
        is_tests: &[bool],
        failing: &mut Vec<usize>,
    ) -> Vec<Identity> {
        if !self.body.shared.can_be_woken_externally() {
            return Vec::new();
        }
        let lost_outside = (0..is_held.len()).filter(|&at| !is_held[at] && !is_tests[at]);
        let background: HashSet<StackId> = lost_outside
            .map(|at| &heap.blocks[at])
            .filter(|block| !self.shared.naming_stacks.contains(&block.stack))
            .filter(|block| !shared_threads::is_blamed(block.identity()))
            .map(|block| block.stack)
            .collect();
        let is_background =
            |block: &Block| background.contains(&block.stack) && self.is_shared(block);
        let blocks = failing.extract_if(.., |at| is_background(&heap.blocks[*at]));
        blocks.map(|at| heap.blocks[at].identity()).collect()
    }
}

/// For each block, whether a root holds it that is no thread-local of this thread's.
fn held_past_own_thread(process: &SnapshotData) -> Vec<bool> {
    let graph = process.graph().expect("references were asked for");
    let own_name = os::thread_name(os::thread_id());
    let outlives_thread = |root: &Root| {
        root.kind != RootKind::ThreadLocal || root.thread.as_deref() != own_name.as_deref()
    };
    survivors::reachable(graph, outlives_thread)
}

impl FinishedBody<'_> {
    fn coverage(&self) -> Coverage {
        Coverage {
            scope: Some(self.scope),
            ..Coverage::default()
        }
    }

    fn left_more_than_output(&self) -> Result<bool, Error> {
        let process = Capture::all_blocks().take_data()?;
        let is_owner = survivors::responsible_owners(process.state(), self.scope, self.is_alone);
        let left = process.subset(self.coverage(), |block| is_owner[block.owner as usize]);
        let table = left.frames(SiteList::Live);
        let mut stacks = left.tally().stacks();
        Ok(stacks.any(|stack| !is_output_capture(table.frames(stack))))
    }

    fn without_graph(&self, shared: &SharedBlocks, cause: &Error) -> Result<(), TestError> {
        let on_shared_threads = !shared.of_test.is_empty() || !shared.unattributed.is_empty();
        if on_shared_threads || self.live_blocks > 0 && self.left_more_than_output()? {
            unchecked::report(self.test, cause);
        }
        Ok(())
    }
}
