//! What `#[heaplens::test]` expands to, and what the command line makes of a plain test.
//!
//! | File | Job |
//! |---|---|
//! | `run` | one test from start to verdict |
//! | `injected` | the same for a plain test or a doctest |
//! | `returned` | what the body's value means |
//! | `limits`, `baseline` | the limits on a scope's figures |
//! | `leaks` | which of the blocks that outlive the body fail the test |
//! | `shared_threads` | which blocks of threads that tests share are this test's |
//! | `at_exit` | the blocks that can be judged only when the program ends |
//! | `failure`, `error` | the message and the evidence |
//!
//! The public functions here are generic, so each does no more than hold the body's value.

mod at_exit;
pub(crate) mod baseline;
mod error;
mod failure;
pub mod injected;
mod leaks;
mod limits;
mod over_budget;
mod returned;
mod run;
mod shared_threads;
mod unchecked;

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::hint::black_box;
use std::panic::{self, Location};
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};

use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::journal::LeakTest;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_recorder::record::own_memory;

use self::error::TestError;
pub use self::returned::{Returned, Value};
use self::run::TestRun;
use crate::evidence::Caller;
use crate::fail::fail;
use crate::suppress::{SuppressionError, Suppressions};
use crate::{Scope, untracked};

/// The test harness exits with this when a test has failed.
const FAILURE_STATUS: i32 = 101;

/// A test's options, as the attribute documents them.
#[allow(missing_docs)]
#[derive(Clone)]
pub struct Test {
    /// The function's path, starting with the crate's name.
    pub path: &'static str,
    pub max_peak: Option<u64>,
    pub max_allocations: Option<u64>,
    pub max_allocated: Option<u64>,
    pub baseline: bool,
    pub tolerance_percent: f64,
    pub strict: bool,
    pub heap: Option<&'static str>,
    pub repeat: bool,
    pub iterations: Option<u64>,
    pub patterns: &'static [&'static str],
    pub pattern_files: &'static [&'static str],
    /// It has no attribute: the command line has made it a leak test.
    pub injected: bool,
    /// A doctest's file and line, which the command line knows it by.
    pub doctest: Option<&'static str>,
}

impl Test {
    /// With no option set.
    pub const PLAIN: Self = Self {
        path: "",
        max_peak: None,
        max_allocations: None,
        max_allocated: None,
        baseline: false,
        tolerance_percent: 10.0,
        strict: false,
        heap: None,
        repeat: false,
        iterations: None,
        patterns: &[],
        pattern_files: &[],
        injected: false,
        doctest: None,
    };

    /// Runs `body`, and panics if it leaks or exceeds a limit. A failure of its own comes first.
    #[track_caller]
    #[inline(never)]
    pub fn run<R>(&self, body: fn() -> R, meaning: fn(&R) -> Value) -> R {
        let run = or_fail(TestRun::start(self, Location::caller().into()));
        if self.repeat {
            let mut last = None;
            or_fail(run.repeat(&mut || meaning(last.insert(body())) != Value::Failure));
            return last.expect("the body runs at least once");
        }
        let value = run.scope.run(body);
        match meaning(&value) {
            Value::Failure => value,
            // Its padding could hold a stale pointer, so it must not be copied to the heap.
            Value::Plain => {
                or_fail(run.finish());
                value
            }
            Value::Owning => {
                let (value, verdict) = keeping_reachable(value, || run.finish());
                or_fail(verdict);
                value
            }
        }
    }

    /// For `#[should_panic]`. A panic of ours would pass such a test, so it fails by returning.
    #[track_caller]
    #[inline(never)]
    pub fn run_expecting_panic(&self, body: fn()) {
        let run = match TestRun::start(self, Location::caller().into()) {
            Ok(run) => run,
            Err(error) => return withhold_panic(&error),
        };
        hide_panic_hook();
        let Err(payload) = run.scope.run(|| panic::catch_unwind(body)) else {
            return;
        };
        match keeping_reachable(untracked_payload(payload), || run.finish()) {
            (payload, Ok(())) => panic::resume_unwind(payload),
            (_, Err(error)) => withhold_panic(&error),
        }
    }

    /// Call it inside `own_memory`.
    fn suppressions(&self) -> Result<Suppressions, SuppressionError> {
        let mut suppressions = Suppressions::of_test(self.id());
        for pattern in self.patterns {
            suppressions.add_pattern(pattern)?;
        }
        for file in self.pattern_files {
            suppressions.add_file(file.as_ref())?;
        }
        suppressions.add_from_environment()?;
        Ok(suppressions)
    }

    /// As the harness prints it.
    fn name(&self) -> &'static str {
        self.path
            .split_once("::")
            .map_or(self.path, |(_, name)| name)
    }

    /// `package/crate/name`, which no other test of the workspace has. Call it inside `own_memory`.
    fn id(&self) -> String {
        // A test may clear the environment.
        static PACKAGE: LazyLock<String> =
            LazyLock::new(|| std::env::var("CARGO_PKG_NAME").unwrap_or_default());
        format!("{}/{}", *PACKAGE, self.path.replacen("::", "/", 1))
    }

    fn in_journal(&self, caller: Option<Caller>) -> LeakTest {
        LeakTest {
            id: self.id(),
            place: caller.map(|caller| (caller.file.into(), caller.line)),
            injected: self.injected,
            is_doctest: self.doctest.is_some(),
        }
    }

    fn has_limits(&self) -> bool {
        self.baseline || self.limits() != [None; 3]
    }

    fn limits(&self) -> [Option<u64>; 3] {
        [self.max_peak, self.max_allocations, self.max_allocated]
    }

    /// Accepts the blocks of the heap that the `heap` option names, or else all.
    fn heap_filter(&self, heap: &HeapState) -> impl Fn(&Block) -> bool {
        let heaps = &heap.stacks.heaps;
        let choice = self.heap.map(|name| heaps.choose(name));
        move |block| heaps.covers(choice, block.stack)
    }
}

/// Names the stacks of `blocks`, and calls `describe` once for each distinct one.
fn map_stacks<T>(
    process: &SnapshotData,
    blocks: &[&Block],
    describe: impl Fn(&FrameTable, StackId) -> T,
) -> BTreeMap<StackId, T> {
    let stacks: BTreeSet<_> = blocks.iter().map(|block| block.stack).collect();
    let table = process.name(&stacks.iter().copied().collect::<Vec<_>>());
    let entry = |stack| (stack, describe(&table, stack));
    stacks.into_iter().map(entry).collect()
}

/// State that parallel tests share, locked inside `own_memory`.
///
/// The lock is std's. A thread that waits for one of parking_lot's may replace that crate's global
/// table, and only the new table points to the old. Our memory holds nothing, so a table that the
/// program had allocated would then be reported as lost.
type Global<T> = LazyLock<Mutex<T>>;

fn lock<T>(global: &Global<T>) -> MutexGuard<'_, T> {
    global.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This thread's stack is no root while a test is judged, but an untracked block is.
fn keeping_reachable<T, R>(value: T, work: impl FnOnce() -> R) -> (T, R) {
    let kept = untracked(|| black_box(Box::new(value)));
    let result = work();
    (*black_box(kept), result)
}

/// A message is copied out of the test's scope, so that a test that leaves nothing else needs no graph.
fn untracked_payload(payload: Box<dyn Any + Send>) -> Box<dyn Any + Send> {
    untracked(|| {
        if let Some(&message) = payload.downcast_ref::<&'static str>() {
            Box::new(message)
        } else if let Some(message) = payload.downcast_ref::<String>() {
            Box::new(message.clone())
        } else {
            payload
        }
    })
}

#[track_caller]
fn or_fail<T>(result: Result<T, TestError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => fail(own_memory(|| error.to_string())),
    }
}

fn withhold_panic(error: &TestError) {
    let message = own_memory(|| error.to_string());
    eprintln!("{message}\nnote: heaplens fails a `#[should_panic]` test by not panicking");
}

/// Printing a backtrace takes megabytes, and a limit must not depend on `RUST_BACKTRACE`. A printed
/// message would also make the test search the heap. The hook's blocks stay tracked, in a scope of their
/// own: untracked ones are roots, whose padding would hide the test's losses.
fn hide_panic_hook() {
    static HIDDEN: Once = Once::new();
    HIDDEN.call_once(|| {
        untracked(|| {
            let (hook, scope) = (panic::take_hook(), Scope::named("panic hook"));
            panic::set_hook(Box::new(move |info| scope.run(|| hook(info))));
        })
    });
}
