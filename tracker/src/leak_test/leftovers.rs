//! Which of the blocks that outlive a test's body fail it. Call it inside `own_memory`.
//!
//! Each step costs more than the one before, and runs only if blocks are still under suspicion:
//!
//! 1. Counters tell whether anything is left at all.
//! 2. A look that stops no thread clears what statics, thread-locals and waiting threads hold.
//! 3. A look with all threads stopped proves the rest held or lost. It waits for each thread to get
//!    a processor.
//!
//! Where only stacks hold a block, their words may be stale. Step 3 shows which words of a waiting
//! thread are. For a running one the look is repeated, to outlast a neighbouring test.

use std::collections::HashSet;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::{Root, RootKind};
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};
use heaplens_analysis::survivors::{self, Claims};
use heaplens_analysis::usage::Usage;
use heaplens_inspect::capture::Threads;
use heaplens_inspect::{capture, os};
use heaplens_recorder::record;

use super::at_exit;
use super::shared::{self, Answerable, BlockId, Start, id_of};
use crate::suppress::{Match, Suppressions, is_output_capture};
use crate::{Capture, Error, snapshot};

/// Before each repetition of a look. A thread that is starting or ending cannot always be stopped.
const WAITS: [Duration; 3] = [
    Duration::from_millis(10),
    Duration::from_millis(100),
    Duration::from_millis(500),
];

/// A test whose body has returned.
pub(super) struct Subject<'a> {
    pub scope: u64,
    pub start: &'a Start,
    /// How many live blocks it answers for, by the counters.
    pub blocks: u64,
    /// Whatever a shared thread did, it did for this test.
    pub is_alone: bool,
    /// What a static or a thread-local holds fails it too.
    pub is_strict: bool,
    /// The one heap whose blocks can fail it.
    pub heap: Option<&'static str>,
}

/// The blocks that fail a test.
pub(super) struct Leak {
    /// The process that they are part of.
    pub process: SnapshotData,
    pub blocks: SnapshotData,
    /// The same by their index in `process`: those that nothing holds, and the rest.
    pub lost: Vec<u32>,
    pub held: Vec<u32>,
}

/// An error says why the test cannot be judged.
pub(super) fn find(
    subject: &Subject,
    suppressions: &mut Suppressions,
) -> Result<Option<Leak>, String> {
    if let Some(name) = subject.heap
        && let Some(why) = capture::heap_names()
            .map_err(|it| it.to_string())?
            .complaint_about(name)
    {
        return Err(format!("heaplens cannot judge this test: {why}"));
    }
    if subject.blocks == 0 && !record::concurrent_threads().has_helpers {
        return Ok(None);
    }
    match snapshot::references_available() {
        Ok(()) => {}
        Err(cause) if cause.is_unavailable() => return give_notice(subject, &cause).map(|()| None),
        Err(cause) => return Err(cause.to_string()),
    }
    let shared = (subject.start).answerable(subject.scope, subject.is_alone, suppressions);
    let shared = shared.map_err(cannot_look)?;
    // What the harness keeps of a test's output is one block, and needs no graph.
    if shared.blocks.is_empty()
        && (subject.blocks == 0 || subject.blocks == 1 && !has_more_than_output(subject)?)
    {
        return Ok(None);
    }

    let search = Search {
        subject,
        shared: &shared,
        suppressions,
    };
    let mut look = search
        .look(Threads::Running)
        .and_then(|it| search.prove(it))?;
    for wait in WAITS {
        if !look.may_hide_a_loss {
            break;
        }
        thread::sleep(wait);
        // What has been seen held stays so unless it is proven lost.
        match search
            .look(Threads::Running)
            .and_then(|it| search.prove(it))
        {
            Ok(again) => look = again,
            Err(_) => break,
        }
    }
    for &(found, size) in &look.suppressed {
        suppressions.count(found, Usage::of_block(size));
    }
    at_exit::leave_unsettled(subject.start.name, &look.unsettled);
    if look.leak.blocks.block_count() == 0 {
        at_exit::await_destructors(subject.start.name, &look.of_thread_locals);
    }
    shared::blame(look.leak.blocks.state().blocks.iter().map(id_of));
    Ok((look.leak.blocks.block_count() > 0).then_some(look.leak))
}

struct Search<'a> {
    subject: &'a Subject<'a>,
    shared: &'a Answerable,
    suppressions: &'a Suppressions,
}

/// What one capture makes of a test's blocks.
struct Look {
    /// Its lost blocks may only seem so.
    leak: Leak,
    suppressed: Vec<(Match, u64)>,
    /// Lost on a shared thread that loses such blocks without the test too.
    unsettled: Vec<BlockId>,
    /// Held only by thread-locals that end with the test's thread.
    of_thread_locals: Vec<BlockId>,
    has_stopped_threads: bool,
    /// Nothing is left that stopping the threads could show.
    is_proven: bool,
    /// Nothing fails the test, but a neighbour's stack may be all that holds one of its blocks.
    may_hide_a_loss: bool,
}

impl Search<'_> {
    /// For each block, whether it can fail the test.
    fn answers_for(&self, heap: &HeapState) -> Vec<bool> {
        let subject = self.subject;
        let is_owner = survivors::answering_owners(heap, subject.scope, subject.is_alone);
        let heaps = &heap.stacks.heaps;
        let choice = subject.heap.map(|name| heaps.choose(name));
        let answers = |block: &Block| {
            (is_owner[block.owner as usize] || self.is_shared(block))
                && heaps.cached_by(block.stack).is_none()
                && choice.is_none_or(|it| heaps.is_chosen(heaps.id_of(block.stack), it))
        };
        heap.blocks.iter().map(answers).collect()
    }

    fn is_shared(&self, block: &Block) -> bool {
        !self.shared.blocks.is_empty() && self.shared.blocks.binary_search(&id_of(block)).is_ok()
    }

    fn look(&self, threads: Threads) -> Result<Look, String> {
        let (subject, has_stopped_threads) = (self.subject, threads == Threads::Stopped);
        let capture = Capture::new()
            .whole_process(true)
            .without_counters()
            .references(true);
        let capture = match threads {
            Threads::Stopped => capture.with_sightings(),
            Threads::Running => capture.without_signals(),
        };
        let process = capture.take_after(Some(snapshot::EndedTest {
            blocks: &|heap| self.answers_for(heap),
            neighbours: &shared::finished_threads(),
        }));
        // The graph is indexed by all blocks, cached ones too.
        let process = process.map_err(cannot_look)?.behind().clone();
        let graph = process.graph().expect("references were asked for");
        let (state, is_tests) = (process.state(), self.answers_for(process.state()));
        let blocks = &state.blocks;

        let held = survivors::reachable(graph, |_| true);
        let excused = if subject.is_strict {
            &survivors::reachable(graph, |root| root.kind == RootKind::UnlistedBlock)
        } else {
            &held
        };
        let is_suspect = |&at: &usize| {
            is_tests[at] && !excused[at] && !(held[at] && self.is_shared(&blocks[at]))
        };
        let suspects: Vec<_> = (0..blocks.len()).filter(is_suspect).collect();
        let Claims { claimed, mut rest } = self.suppressions.claim(&process, &suspects);
        let unsettled = self.split_off_background(state, &held, &is_tests, &mut rest);

        let on_stacks = survivors::held_only_by_stacks(graph, &held).filter(|&at| is_tests[at]);
        let on_stacks: Vec<_> = on_stacks.collect();
        // A thread that the test left running has good reason to hold its blocks.
        let may_hide_a_loss = rest.is_empty()
            && !subject.is_alone
            && !survivors::has_running_heir(state, subject.scope)
            && on_stacks.iter().any(|&at| !self.is_shared(&blocks[at]));

        let of_thread_locals = self.held_by_own_thread_locals(&process, &held, &is_tests);
        let failing: Vec<_> = rest.iter().map(|&at| at as u32).collect();
        let (held, lost): (Vec<u32>, Vec<u32>) = failing.iter().partition(|&&at| held[at as usize]);
        let failing = process.part(subject.coverage(), failing);
        let is_proven = if has_stopped_threads {
            lost.is_empty() || process.doubts().is_empty() && are_still_live(&failing)?
        } else {
            lost.is_empty() && on_stacks.is_empty()
        };
        Ok(Look {
            suppressed: claimed
                .iter()
                .map(|&(at, by)| (by, blocks[at].size))
                .collect::<Vec<_>>(),
            unsettled,
            of_thread_locals,
            has_stopped_threads,
            is_proven,
            may_hide_a_loss,
            leak: Leak {
                process: process.clone(),
                blocks: failing,
                lost,
                held,
            },
        })
    }

    fn held_by_own_thread_locals(
        &self,
        process: &SnapshotData,
        held: &[bool],
        is_tests: &[bool],
    ) -> Vec<BlockId> {
        let graph = process.graph().expect("references were asked for");
        let own_name = os::thread_name(os::thread_id());
        let lasts = |root: &Root| match root.kind {
            RootKind::ThreadLocal => root.thread.as_deref() != own_name.as_deref(),
            _ => true,
        };
        let lasting = survivors::reachable(graph, lasts);
        let ending = (0..held.len()).filter(|&at| is_tests[at] && held[at] && !lasting[at]);
        let ending = self
            .suppressions
            .claim(process, &ending.collect::<Vec<_>>())
            .rest;
        let blocks = &process.state().blocks;
        ending.iter().map(|&at| id_of(&blocks[at])).collect()
    }

    /// Where another process can give shared threads work, one that has lost blocks at the same stack
    /// before or after the test, and for no other test, may do so for that. Unless the stack names the
    /// test, running alone then proves nothing.
    fn split_off_background(
        &self,
        heap: &HeapState,
        held: &[bool],
        is_tests: &[bool],
        failing: &mut Vec<usize>,
    ) -> Vec<BlockId> {
        if !self.subject.start.hears_outside() {
            return Vec::new();
        }
        let is_shared = |&&at: &&usize| self.is_shared(&heap.blocks[at]);
        let stacks = failing
            .iter()
            .filter(is_shared)
            .map(|&at| heap.blocks[at].stack);
        let stacks: HashSet<StackId> = stacks.collect();
        let others = (0..held.len()).filter(|&at| !held[at] && !is_tests[at]);
        let others = others.map(|at| &heap.blocks[at]);
        let others =
            others.filter(|it| stacks.contains(&it.stack) && !shared::is_blamed(id_of(it)));
        let background: HashSet<StackId> = others.map(|it| it.stack).collect();
        let is_background = |at: &mut usize| {
            let block = &heap.blocks[*at];
            background.contains(&block.stack)
                && self.is_shared(block)
                && !self.shared.naming.contains(&block.stack)
        };
        let blocks = failing.extract_if(.., is_background);
        blocks.map(|at| id_of(&heap.blocks[at])).collect()
    }

    /// Looks again with all threads stopped, for as long as blocks seem lost without proof.
    fn prove(&self, mut look: Look) -> Result<Look, String> {
        let mut waits = WAITS.iter();
        while !look.is_proven {
            if look.has_stopped_threads {
                thread::sleep(*waits.next().ok_or_else(|| look.why_unproven())?);
            }
            look = self.look(Threads::Stopped)?;
        }
        Ok(look)
    }
}

impl Look {
    fn why_unproven(&self) -> String {
        let mut doubts = self.leak.process.doubts();
        if doubts.is_empty() {
            doubts.push("another thread keeps freeing blocks that seem lost".to_owned());
        }
        format!(
            "heaplens cannot judge this test: it found no holder for these blocks, \
             but cannot prove them lost: {}\n{:.3}",
            doubts.join("; "),
            crate::Snapshot(self.leak.blocks.clone())
        )
    }
}

impl Subject<'_> {
    pub fn coverage(&self) -> Coverage {
        Coverage {
            scope: Some(self.scope),
            ..Coverage::default()
        }
    }
}

fn are_still_live(suspects: &SnapshotData) -> Result<bool, String> {
    capture::are_still_live(&suspects.state().blocks).map_err(|cause| cause.to_string())
}

fn has_more_than_output(subject: &Subject) -> Result<bool, String> {
    let process = Capture::new()
        .whole_process(true)
        .without_counters()
        .take_data()
        .map_err(cannot_look)?;
    let is_owner = survivors::answering_owners(process.state(), subject.scope, subject.is_alone);
    let left = process.subset(subject.coverage(), |block| is_owner[block.owner as usize]);
    let table = left.frames(SiteList::Live);
    let mut stacks = left.tally().stacks();
    Ok(stacks.any(|stack| !is_output_capture(table.frames(stack))))
}

/// Once for each process, and past the harness, which would hide a passing test's output.
fn give_notice(subject: &Subject, cause: &Error) -> Result<(), String> {
    static GIVEN: AtomicBool = AtomicBool::new(false);
    if subject.blocks > 0
        && !GIVEN.load(Ordering::Relaxed)
        && has_more_than_output(subject)?
        && !GIVEN.swap(true, Ordering::Relaxed)
    {
        let notice = format!(
            "\nheaplens: blocks outlive a test, but whether they are lost is not checked: {cause}\n\
             heaplens: budgets and `repeat` work as usual\n"
        );
        // A closed standard error must not fail a test.
        let _ = io::stderr().write_all(notice.as_bytes());
    }
    Ok(())
}

fn cannot_look(cause: Error) -> String {
    format!(
        "heaplens cannot judge the blocks that outlive this test: {cause}\n\
         to run without this part of the test, set HEAPLENS_REFERENCES=off"
    )
}
