//! The blocks that can be judged only when the program ends. Call it inside `own_memory`.
//!
//! What a shared thread has lost, and no test has failed for, is printed. A test that has passed fails
//! after all if a block is lost that only its thread-locals or other threads' stacks held, or one of its
//! [`late_blocks`].

mod late_blocks;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::slice;
use std::sync::LazyLock;

use heaplens_analysis::export::printable;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::graph::{Root, RootKind};
use heaplens_analysis::model::heap::Identity;
use heaplens_analysis::model::journal::Entry;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::{findings, survivors};
use heaplens_inspect::capture::Threads;
use heaplens_inspect::os;
use heaplens_recorder::record::{self, own_memory};

use self::late_blocks::PassedTests;
use super::failure::{self, Leak};
use super::{FAILURE_STATUS, Global, Test, lock, shared_threads, unchecked};
use crate::evidence::Evidence;
use crate::evidence::journal;
use crate::loss::{RETRY_DELAYS, Search};
use crate::{Capture, Error};

/// Why a block that is lost at exit fails a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LateLoss {
    HeldByStack,
    HeldByThreadLocal,
    AllocatedByDestructor,
    AllocatedByJob,
}

/// Each block with the name of the test that fails if it is lost.
type Attributed = HashMap<Identity, (&'static str, LateLoss)>;
/// Each block with the names of the tests that were running when it was allocated.
type Unattributed = HashMap<Identity, Vec<&'static str>>;

#[derive(Default)]
struct Pending {
    unattributed: Unattributed,
    attributed: Attributed,
    passed: PassedTests,
}

static PENDING: Global<Pending> = LazyLock::new(|| {
    os::handlers::at_exit(report_losses);
    Default::default()
});

/// For blocks of shared threads that may be those of `test`.
pub(super) fn add_unattributed(test: &'static str, blocks: &[Identity]) {
    for &block in blocks {
        let mut pending = lock(&PENDING);
        pending.unattributed.entry(block).or_default().push(test);
    }
}

/// For blocks of `test` whose only holder may not last.
pub(super) fn add_held(test: &'static str, cause: LateLoss, blocks: &[Identity]) {
    for &block in blocks {
        lock(&PENDING).attributed.insert(block, (test, cause));
    }
}

/// For a test that has passed on the calling thread. The blocks of shared threads have been searched
/// up to `epoch`.
pub(super) fn watch_late_blocks(test: &Test, epoch: Option<u32>) {
    lock(&PENDING).passed.add(test, epoch);
}

extern "C" fn report_losses() {
    if record::is_forked_child() {
        return;
    }
    own_memory(|| {
        let mut pending = std::mem::take(&mut *lock(&PENDING));
        if let Err(error) = pending.passed.attribute(&mut pending.attributed) {
            print_unjudged(error);
        }
        pending.unattributed.retain(|block, _| {
            !shared_threads::is_blamed(*block) && !pending.attributed.contains_key(block)
        });
        if let Some(lost) = proven_lost(&pending.unattributed, Vec::as_slice, &pending.passed) {
            print_unattributed(&lost.process, &lost.unreachable, &pending.unattributed);
        }
        if let Some(lost) = proven_lost(
            &pending.attributed,
            |blame| slice::from_ref(&blame.0),
            &pending.passed,
        ) && print_failures(&lost.process, &lost.unreachable, &pending)
        {
            os::handlers::exit_at_once(FAILURE_STATUS);
        }
    });
}

fn print_unattributed(process: &SnapshotData, lost: &[u32], unattributed: &Unattributed) {
    let tests_of = |&at: &u32| &unattributed[&process.state().blocks[at as usize].identity()];
    for group in findings::lost(process, lost) {
        let tests: BTreeSet<_> = group.blocks.iter().flat_map(tests_of).copied().collect();
        let tests: Vec<_> = tests.into_iter().collect();
        os::write_to_stderr(&format!(
            "\nheaplens: a thread that tests share has lost memory, and no test has failed for it\n\
             {}\n\
             these leak tests were running: {}\n\
             run each alone to see whose it is, as `cargo heaplens test` does\n",
            failure::leak_report([group], 0, process),
            printable(&tests.join(", "))
        ));
        let unsettled = tests.into_iter().map(String::from).collect();
        journal::append(Entry::Unattributed { unsettled });
    }
}

/// Returns whether any test has failed.
fn print_failures(process: &SnapshotData, lost: &[u32], pending: &Pending) -> bool {
    let attribution = |at: u32| pending.attributed[&process.state().blocks[at as usize].identity()];
    let mut by_test: BTreeMap<&str, Vec<u32>> = BTreeMap::new();
    for &at in lost {
        by_test.entry(attribution(at).0).or_default().push(at);
    }
    by_test.retain(|test, lost| {
        pending.passed.remove_suppressed(test, process, lost);
        !lost.is_empty()
    });
    let has_failures = !by_test.is_empty();
    for (test, lost) in by_test {
        let causes: BTreeSet<LateLoss> = lost.iter().map(|&at| attribution(at).1).collect();
        let causes: String = causes.into_iter().map(LateLoss::line).collect();
        let mut evidence = Evidence::of_test(test);
        let passed = pending.passed.by_name.get(test);
        evidence.leak_test = passed.map(|test| test.in_journal(None));
        evidence.snapshot("process", process);
        let leak = Leak {
            process: process.clone(),
            blocks: process.part(Coverage::default(), lost.clone()),
            lost,
            held: Vec::new(),
            stuck: Vec::new(),
        };
        let report = leak.save_and_report(&mut evidence);
        let message = format!("{causes}{report}");
        evidence.message(&message, Some(&report));
        journal::append(Entry::LateFailure {
            late_failure: test.into(),
        });
        os::write_to_stderr(&format!(
            "\nheaplens: test {} has failed after all:\n{message}\n{}\n",
            printable(test),
            evidence.footer()
        ));
    }
    has_failures
}

impl LateLoss {
    fn line(self) -> &'static str {
        match self {
            Self::HeldByStack => {
                "only another thread's stack had the address of this memory when the test ended\n"
            }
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

/// `None` if none of `blocks` is lost, or if that cannot be told. Their tests then count as not checked.
fn proven_lost<T>(
    blocks: &HashMap<Identity, T>,
    tests_of: fn(&T) -> &[&'static str],
    passed: &PassedTests,
) -> Option<Search<()>> {
    if blocks.is_empty() {
        return None;
    }
    // Most have been freed by now, which a capture without the graph shows.
    let live: Vec<&T> = match Capture::all_blocks().take_data() {
        Ok(process) => {
            let all = process.whole().state().blocks.iter();
            all.filter_map(|block| blocks.get(&block.identity()))
                .collect()
        }
        Err(_) => blocks.values().collect(),
    };
    let tests: BTreeSet<_> = live.into_iter().flat_map(tests_of).collect();
    if tests.is_empty() {
        return None;
    }
    let proof = search(blocks, Threads::Running)
        .and_then(|first| first.prove(&RETRY_DELAYS, || search(blocks, Threads::Stopped)));
    let cause = match proof {
        Ok((lost, true)) => return (!lost.unreachable.is_empty()).then_some(lost),
        Ok((search, false)) => search.doubts(),
        Err(error) => error.to_string(),
    };
    let tests = tests
        .into_iter()
        .filter_map(|&name| passed.by_name.get(name));
    tests.for_each(|test| unchecked::report(test, &cause));
    None
}

fn search<T>(blocks: &HashMap<Identity, T>, threads: Threads) -> Result<Search<()>, Error> {
    let process = Capture::all_blocks()
        .references_for_loss(threads)
        .take_data()?;
    let process = process.whole().clone();
    // Only a stopped thread shows which words of its stack are stale.
    let holds = |root: &Root| threads == Threads::Stopped || root.kind != RootKind::StackWord;
    let is_held = survivors::reachable(process.graph().expect("references were asked for"), holds);
    let unreachable: Vec<_> = (0..)
        .zip(&process.state().blocks)
        .filter(|&(at, block)| !is_held[at as usize] && blocks.contains_key(&block.identity()))
        .map(|(at, _)| at)
        .collect();
    Ok(Search {
        needs_stop: threads == Threads::Running && !unreachable.is_empty(),
        process,
        unreachable,
        details: (),
    })
}

fn print_unjudged(cause: impl ToString) {
    os::write_to_stderr(&format!(
        "\nheaplens: blocks that tests left with thread-locals or other threads could not be judged: {}\n",
        printable(&cause.to_string())
    ));
}
