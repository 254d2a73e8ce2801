//! The blocks that can be judged only when the program ends. Call it inside `own_memory`.
//!
//! What a shared thread has lost, and no test has failed for, is printed. A test fails after all if
//! what only its thread-locals held is lost, or a block of its [`Aftermath`] is.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::{Mutex, Once, PoisonError};

use heaplens_analysis::export::printable;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::{Root, RootKind};
use heaplens_analysis::model::outcome::{FindingData, Outcome, Verdict};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::{findings, survivors};
use heaplens_inspect::os;
use heaplens_recorder::record::{self, own_memory};

use super::aftermath::Aftermath;
use super::leftovers::Leak;
use super::shared::{self, BlockId, id_of};
use super::{Test, failure};
use crate::evidence::{Evidence, journal};
use crate::{Capture, Report};

/// That of the test harness when a test has failed.
const FAILURE_STATUS: i32 = 101;

/// Why a block that is lost at exit fails a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    HeldByThreadLocal,
    AllocatedByDestructor,
    AllocatedByJob,
}

/// Tests are named as the harness does.
pub(super) type Charges = HashMap<BlockId, (&'static str, Cause)>;
/// Each block with the tests that were running when it was allocated.
type Unsettled = HashMap<BlockId, Vec<&'static str>>;

#[derive(Default)]
struct Pending {
    unsettled: Unsettled,
    charges: Charges,
    aftermath: Aftermath,
}

static PENDING: Mutex<Option<Pending>> = Mutex::new(None);

/// For blocks of shared threads that `test` may answer for.
pub(super) fn leave_unsettled(test: &'static str, blocks: &[BlockId]) {
    for &block in blocks {
        with_pending(|it| it.unsettled.entry(block).or_default().push(test));
    }
}

/// For blocks that only the thread-locals of `test`'s thread hold.
pub(super) fn await_destructors(test: &'static str, blocks: &[BlockId]) {
    for &block in blocks {
        with_pending(|it| _ = it.charges.insert(block, (test, Cause::HeldByThreadLocal)));
    }
}

/// For a test that has passed on the calling thread. Blocks of shared threads that were born after
/// `epoch` have yet to be judged.
pub(super) fn watch_aftermath(test: &Test, epoch: Option<u32>) {
    // Elsewhere no loss can be proven.
    if cfg!(target_os = "linux") {
        with_pending(|it| it.aftermath.watch(test, epoch));
    }
}

fn with_pending(work: impl FnOnce(&mut Pending)) {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| os::handlers::at_exit(judge));
    let mut pending = PENDING.lock().unwrap_or_else(PoisonError::into_inner);
    work(pending.get_or_insert_default());
}

extern "C" fn judge() {
    if record::is_forked_child() {
        return;
    }
    own_memory(|| {
        let pending = take(&mut *PENDING.lock().unwrap_or_else(PoisonError::into_inner));
        let Pending {
            mut unsettled,
            mut charges,
            aftermath,
        } = pending.unwrap_or_default();
        match aftermath.charges() {
            Ok(more) => charges.extend(more),
            Err(cause) => say_unjudged(&cause.to_string()),
        }
        unsettled.retain(|it, _| !shared::is_blamed(*it) && !charges.contains_key(it));
        if let Some((process, lost)) = lost_of(&unsettled) {
            print_unsettled(&process, &lost, &unsettled);
        }
        if let Some((process, lost)) = lost_of(&charges)
            && print_failures(&process, &lost, &charges, &aftermath)
        {
            os::handlers::exit_at_once(FAILURE_STATUS);
        }
    });
}

fn print_unsettled(process: &SnapshotData, lost: &[u32], unsettled: &Unsettled) {
    for group in findings::lost(process, lost) {
        let blocks = group
            .blocks
            .iter()
            .map(|&it| &process.state().blocks[it as usize]);
        let tests = blocks.flat_map(|it| unsettled[&id_of(it)].iter().copied());
        let tests: Vec<_> = tests.collect::<BTreeSet<_>>().into_iter().collect();
        let outcome = Outcome {
            findings: vec![FindingData {
                verdict: Verdict::Leak,
                ..group.found
            }],
            ..Outcome::of(Verdict::Leak)
        };
        let report = Report::new(outcome, Some(process.clone()));
        os::write_to_stderr(&format!(
            "\nheaplens: a thread that tests share has lost memory, and no test has failed for it\n\
             {report}\n\
             these leak tests were running: {}\n\
             run each alone to see whose it is, as `cargo heaplens test` does\n",
            printable(&tests.join(", "))
        ));
        journal::unsettled(&tests);
    }
}

/// Returns whether there were any.
fn print_failures(
    process: &SnapshotData,
    lost: &[u32],
    charges: &Charges,
    aftermath: &Aftermath,
) -> bool {
    let charge = |at: u32| charges[&id_of(&process.state().blocks[at as usize])];
    let mut by_test: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for &at in lost {
        by_test.entry(charge(at).0).or_default().push(at);
    }
    by_test.retain(|test, lost| {
        aftermath.remove_excused(test, process, lost);
        !lost.is_empty()
    });
    let has_failures = !by_test.is_empty();
    for (test, lost) in by_test {
        let causes: BTreeSet<Cause> = lost.iter().map(|&at| charge(at).1).collect();
        let causes: String = causes.into_iter().map(Cause::line).collect();
        let mut evidence = Evidence::of_test(test);
        evidence.snapshot("process", process);
        let leak = Leak {
            process: process.clone(),
            blocks: process.part(Coverage::default(), lost.clone()),
            lost,
            held: Vec::new(),
        };
        let message = causes + &failure::describe(leak, &mut evidence);
        evidence.message(&message);
        journal::late_failure(test);
        os::write_to_stderr(&format!(
            "\nheaplens: test {} has failed after all:\n{message}\n{}\n",
            printable(test),
            evidence.footer()
        ));
    }
    has_failures
}

impl Cause {
    fn line(self) -> &'static str {
        match self {
            Self::HeldByThreadLocal => {
                "a thread-local held this memory, and did not free it when the test's thread ended\n"
            }
            Self::AllocatedByDestructor => {
                "the destructor of a thread-local allocated this memory when the test's thread ended\n"
            }
            Self::AllocatedByJob => "a job that the test left running allocated this memory\n",
        }
    }
}

/// Each capture costs more than the one before, and is taken only if blocks are still in question.
fn lost_of<T>(blocks: &HashMap<BlockId, T>) -> Option<(SnapshotData, Vec<u32>)> {
    if blocks.is_empty() {
        return None;
    }
    let plain = Capture::new().whole_process(true).without_counters();
    let stopped = plain.clone().references(true).with_sightings();
    let mut last = None;
    let running = stopped.clone().without_signals();
    for (capture, is_final) in [(plain, false), (running, false), (stopped, true)] {
        let process = capture
            .take_data()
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
        let lost: Vec<_> = lost.map(|it| it.0).collect();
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
    os::write_to_stderr(&format!(
        "\nheaplens: blocks that tests left with thread-locals or shared threads could not be judged: {}\n",
        printable(why)
    ));
}
