//! The blocks that can be judged only when the program ends. Call it inside `own_memory`.
//!
//! What a shared thread has lost, and no test has failed for, is printed. What only the thread-locals
//! of a test's thread held fails the program if their destructors have left it lost.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::{Mutex, Once, PoisonError};

use super::failure;
use super::leftovers::Leak;
use super::shared::{self, BlockId, id_of};
use crate::analysis::survivors;
use crate::evidence::{Evidence, journal};
use crate::export::printable;
use crate::model::collect::CollectVec;
use crate::model::coverage::Coverage;
use crate::model::graph::{Root, RootKind};
use crate::model::outcome::{Found, Outcome, Verdict};
use crate::record::{self, own_memory};
use crate::{Capture, Report, Snapshot, findings, os};

/// That of the test harness when a test has failed.
const FAILURE_STATUS: i32 = 101;

/// Each block with the names of tests, as the harness has them.
type Blocks = HashMap<BlockId, Vec<&'static str>>;

#[derive(Default)]
struct Pending {
    /// With the tests that were running when each was allocated.
    unsettled: Blocks,
    of_thread_locals: Blocks,
}

static PENDING: Mutex<Option<Pending>> = Mutex::new(None);

/// For blocks of shared threads that `test` may answer for.
pub(super) fn leave_unsettled(test: &'static str, blocks: &[BlockId]) {
    add(|it| &mut it.unsettled, test, blocks);
}

/// For blocks that only the thread-locals of `test`'s thread hold.
pub(super) fn await_destructors(test: &'static str, blocks: &[BlockId]) {
    add(|it| &mut it.of_thread_locals, test, blocks);
}

fn add(list: fn(&mut Pending) -> &mut Blocks, test: &'static str, blocks: &[BlockId]) {
    static AT_EXIT: Once = Once::new();
    for &block in blocks {
        AT_EXIT.call_once(|| os::handlers::at_exit(judge));
        let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
        let tests = list(pending.get_or_insert_default()).entry(block);
        tests.or_default().push(test);
    }
}

extern "C" fn judge() {
    if record::is_forked_child() {
        return;
    }
    own_memory(|| {
        let pending = take(&mut *PENDING.lock().unwrap_or_else(PoisonError::into_inner));
        let mut pending = pending.unwrap_or_default();
        pending.unsettled.retain(|&it, _| !shared::is_blamed(it));
        if let Some((process, lost)) = lost_of(&pending.unsettled) {
            print_unsettled(&process, &lost, &pending.unsettled);
        }
        if let Some((process, lost)) = lost_of(&pending.of_thread_locals) {
            print_failures(&process, &lost, &pending.of_thread_locals);
            os::handlers::exit_at_once(FAILURE_STATUS);
        }
    });
}

fn print_unsettled(process: &Snapshot, lost: &[u32], unsettled: &Blocks) {
    for group in findings::lost(process, lost) {
        let blocks = group
            .blocks
            .iter()
            .map(|&it| &process.state().blocks[it as usize]);
        let tests = blocks.flat_map(|it| unsettled[&id_of(it)].iter().copied());
        let tests = tests.collect::<BTreeSet<_>>().collect_vec();
        let outcome = Outcome {
            findings: vec![Found {
                verdict: Verdict::Leak,
                ..group.found
            }],
            ..Outcome::of(Verdict::Leak)
        };
        let report = Report::new(outcome, Some(process.clone()));
        os::handlers::write_to_stderr(&format!(
            "\nheaplens: a thread that tests share has lost memory, and no test has failed for it\n\
             {report}\n\
             these leak tests were running: {}\n\
             run each alone to see whose it is, as `cargo heaplens test` does\n",
            printable(&tests.join(", "))
        ));
        journal::unsettled(&tests);
    }
}

fn print_failures(process: &Snapshot, lost: &[u32], tests: &Blocks) {
    let mut by_test: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for &at in lost {
        let test = tests[&id_of(&process.state().blocks[at as usize])][0];
        by_test.entry(test).or_default().push(at);
    }
    for (test, lost) in by_test {
        let mut evidence = Evidence::of_test(test);
        evidence.snapshot("process", process);
        let leak = Leak {
            process: process.clone(),
            blocks: process.part(Coverage::default(), lost.clone()),
            lost,
            held: Vec::new(),
        };
        let message = format!(
            "a thread-local held this memory, and did not free it when the test's thread ended\n{}",
            failure::describe(leak, &mut evidence)
        );
        evidence.message(&message);
        journal::late_failure(test);
        os::handlers::write_to_stderr(&format!(
            "\nheaplens: test {} has failed after all:\n{message}\n{}\n",
            printable(test),
            evidence.footer()
        ));
    }
}

/// Each capture costs more than the one before, and is taken only if blocks are still in question.
fn lost_of(blocks: &Blocks) -> Option<(Snapshot, Vec<u32>)> {
    if blocks.is_empty() {
        return None;
    }
    let plain = Capture::new().whole_process(true).without_counters();
    let stopped = plain.clone().references(true).with_sightings();
    let mut last = None;
    let running = stopped.clone().without_signals();
    for (capture, is_final) in [(plain, false), (running, false), (stopped, true)] {
        let process = capture
            .take()
            .inspect_err(|it| say_unjudged(&it.to_string()))
            .ok()?;
        let process = process.behind().clone();
        // Only a stopped thread shows which words of its stack are dead.
        let holds = |root: &Root| is_final || root.kind != RootKind::StackWord;
        let is_held = process.graph().map(|it| survivors::reachable(it, holds));
        let all = (0..).zip(&process.state().blocks);
        let lost = all.filter(|&(at, block)| {
            is_held.as_ref().is_none_or(|it| !it[at as usize]) && blocks.contains_key(&id_of(block))
        });
        let lost = lost.map(|it| it.0).collect_vec();
        last = Some((process, Some(lost).filter(|it| !it.is_empty())?));
    }
    let (process, lost) = last?;
    if !process.proves_loss() {
        say_unjudged(&process.doubts().join("; "));
        return None;
    }
    Some((process, lost))
}

fn say_unjudged(why: &str) {
    os::handlers::write_to_stderr(&format!(
        "\nheaplens: blocks that tests left with thread-locals or shared threads could not be judged: {}\n",
        printable(why)
    ));
}
