//! Which of the blocks that outlive a test's body fail it. Call it inside `own_memory`.
//!
//! Each step costs more than the one before, and runs only if blocks are still under suspicion:
//!
//! 1. Counters tell whether anything is left at all.
//! 2. A look that stops no thread clears what statics, thread-locals and waiting threads hold.
//! 3. A look with all threads stopped proves the rest held or lost. Its signal can interrupt a
//!    neighbouring test's system calls, which is why it comes last.
//!
//! A word on a neighbouring test's stack can be left over from an older block at the same address.
//! So where only stacks hold a block, the look is repeated, to outlast that neighbour.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crate::analysis::survivors::{self, Claims};
use crate::analysis::usage::Usage;
use crate::model::coverage::Coverage;
use crate::model::graph::RootKind;
use crate::model::heap::Block;
use crate::model::sort::Sort;
use crate::site::SiteList;
use crate::suppress::{Match, Suppressions, is_output_capture};
use crate::{Capture, Error, Snapshot, capture, take};

/// Before each repetition of a look. A thread that is starting or ending cannot always be stopped.
const WAITS: [Duration; 3] = [
    Duration::from_millis(10),
    Duration::from_millis(100),
    Duration::from_millis(500),
];

/// A test whose body has returned.
pub(super) struct Subject {
    pub scope: u64,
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
    pub process: Snapshot,
    pub blocks: Snapshot,
    /// The addresses of those that nothing holds, ascending.
    pub lost: Vec<u64>,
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
    if subject.blocks == 0 {
        return Ok(None);
    }
    match take::references_available() {
        Ok(()) => {}
        Err(cause) if cause.is_unavailable() => return give_notice(subject, &cause).map(|()| None),
        Err(cause) => return Err(cause.to_string()),
    }
    // What the harness keeps of a test's output is one block, and needs no graph.
    if subject.blocks == 1 && !has_more_than_output(subject)? {
        return Ok(None);
    }

    let capture = Capture::new()
        .whole_process(true)
        .without_counters()
        .references(true)
        .after_test_body();
    let quiet_capture = capture.clone().without_signals();
    let mut look = Look::take(&quiet_capture, subject, suppressions)?;
    look = look.prove(&capture, subject, suppressions)?;
    for wait in WAITS {
        if !look.may_hide_a_loss {
            break;
        }
        thread::sleep(wait);
        // What has been seen held stays so unless it is proven lost.
        let again = Look::take(&quiet_capture, subject, suppressions);
        match again.and_then(|it| it.prove(&capture, subject, suppressions)) {
            Ok(again) => look = again,
            Err(_) => break,
        }
    }
    for &(found, size) in &look.suppressed {
        suppressions.count(found, Usage::of_block(size));
    }
    Ok((look.failing.blocks() > 0).then(|| Leak {
        process: look.process,
        blocks: look.failing,
        lost: look.lost,
    }))
}

/// What one capture makes of a test's blocks.
struct Look {
    process: Snapshot,
    failing: Snapshot,
    /// The addresses of those failing blocks that seem to have no holder.
    lost: Vec<u64>,
    suppressed: Vec<(Match, u64)>,
    has_stopped_threads: bool,
    is_proven: bool,
    /// Nothing fails the test, but a neighbour's stack may be all that holds one of its blocks.
    may_hide_a_loss: bool,
}

impl Look {
    fn take(
        capture: &Capture,
        subject: &Subject,
        suppressions: &Suppressions,
    ) -> Result<Self, String> {
        // The graph is indexed by all blocks, cached ones too.
        let process = capture.take().map_err(cannot_look)?.behind().clone();
        let has_stopped_threads = capture.stops_threads();
        let graph = process.graph().expect("references were asked for");
        let blocks = &process.state().blocks;

        let held = survivors::reachable(graph, |_| true);
        let excused = match subject.is_strict {
            true => &survivors::reachable(graph, |root| root.kind == RootKind::UnlistedBlock),
            false => &held,
        };
        let is_owner =
            survivors::answering_owners(process.state(), subject.scope, subject.is_alone);
        let heaps = &process.state().stacks.heaps;
        let choice = subject.heap.map(|name| heaps.choose(name));
        let can_fail = |block: &Block| {
            heaps.cached_by(block.stack).is_none()
                && choice.is_none_or(|it| heaps.is_chosen(heaps.id_of(block.stack), it))
        };
        let is_suspect = |&at: &usize| {
            is_owner[blocks[at].owner as usize] && !excused[at] && can_fail(&blocks[at])
        };
        let suspects = Vec::from_iter((0..blocks.len()).filter(is_suspect));

        let mut stacks = Vec::from_iter(suspects.iter().map(|&at| blocks[at].stack));
        stacks.order();
        stacks.dedup();
        let table = process.name(&stacks);
        let matches = Vec::from_iter(stacks.iter().map(|&stack| suppressions.find(&table, stack)));
        let match_of = |at: usize| matches[stacks.binary_search(&blocks[at].stack).ok()?];
        let Claims { claimed, rest } = survivors::claim(graph, &suspects, match_of);

        // A thread that the test left running has good reason to hold its blocks.
        let may_hide_a_loss = rest.is_empty()
            && !subject.is_alone
            && !survivors::has_running_heir(process.state(), subject.scope)
            && survivors::held_only_by_stacks(graph, &held)
                .any(|at| is_owner[blocks[at].owner as usize] && can_fail(&blocks[at]));

        let address = |&at: &usize| blocks[at].address;
        let failing = Vec::from_iter(rest.iter().map(address));
        let lost = Vec::from_iter(rest.iter().filter(|&&at| !held[at]).map(address));
        let is_failing =
            |block: &Block| failing.binary_search(&block.address).is_ok() && can_fail(block);
        let failing = process.subset(subject.coverage(), is_failing);
        Ok(Self {
            is_proven: has_stopped_threads
                && process.doubts().is_empty()
                && (lost.is_empty() || are_still_live(&failing)?),
            suppressed: Vec::from_iter(claimed.iter().map(|&(at, by)| (by, blocks[at].size))),
            has_stopped_threads,
            may_hide_a_loss,
            failing,
            lost,
            process: process.clone(),
        })
    }

    /// Looks again with all threads stopped, for as long as blocks seem lost without proof.
    fn prove(
        mut self,
        capture: &Capture,
        subject: &Subject,
        suppressions: &Suppressions,
    ) -> Result<Self, String> {
        let mut waits = WAITS.iter();
        while !self.lost.is_empty() && !self.is_proven {
            if self.has_stopped_threads {
                thread::sleep(*waits.next().ok_or_else(|| self.why_unproven())?);
            }
            self = Self::take(capture, subject, suppressions)?;
        }
        Ok(self)
    }

    fn why_unproven(&self) -> String {
        let mut doubts = self.process.doubts();
        if doubts.is_empty() {
            doubts.push("another thread keeps freeing blocks that seem lost".to_owned());
        }
        format!(
            "heaplens cannot judge this test: it found no holder for these blocks, \
             but cannot prove them lost: {}\n{:.3}",
            doubts.join("; "),
            self.failing
        )
    }
}

impl Subject {
    pub fn coverage(&self) -> Coverage {
        Coverage {
            scope: Some(self.scope),
            ..Coverage::default()
        }
    }
}

/// A lost block is never freed. One that has been was in the hands of a thread all along.
fn are_still_live(suspects: &Snapshot) -> Result<bool, String> {
    let now = capture::heap_state().map_err(|cause| cause.to_string())?;
    Ok(suspects.state().blocks.iter().all(|then| {
        // Of the blocks at one address, the last is the one that is handed out.
        let end = now.blocks.partition_point(|it| it.address <= then.address);
        now.blocks[..end]
            .last()
            .is_some_and(|it| (it.address, it.epoch) == (then.address, then.epoch))
    }))
}

fn has_more_than_output(subject: &Subject) -> Result<bool, String> {
    let process = Capture::new()
        .whole_process(true)
        .without_counters()
        .take()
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
    if !GIVEN.load(Ordering::Relaxed)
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
