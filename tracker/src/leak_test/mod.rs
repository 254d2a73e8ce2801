//! What `#[heaplens::test]` expands to.
//!
//! | File | Job |
//! |---|---|
//! | `trial` | one test from start to verdict |
//! | `returned` | what the body's value means |
//! | `budget`, `baseline` | the limits on a scope's figures |
//! | `leftovers` | which of the blocks that outlive the body fail it |
//! | `shared` | which blocks of shared threads it answers for |
//! | `idle` | whether those threads may have worked without being asked |
//! | `aftermath` | which blocks are allocated for it once it has passed |
//! | `at_exit` | the blocks that can be judged only when the program ends |
//! | `failure` | the message and the evidence |
//!
//! The functions here are generic, so each does no more than hold the body's value.

mod aftermath;
mod at_exit;
pub(crate) mod baseline;
mod budget;
mod failure;
mod idle;
mod leftovers;
mod returned;
mod shared;
mod trial;

use std::hint::black_box;
use std::panic::{self, Location};
use std::sync::Once;

pub use self::returned::{Returned, Value};
use self::trial::Trial;
use crate::fail::fail;
use crate::suppress::Suppressions;
use crate::untracked;

/// A test's options, as the attribute documents them.
#[allow(missing_docs)]
#[derive(Clone)]
pub struct Test {
    /// From the crate's name on.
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
    };

    /// Runs `body`, and panics if it leaks or passes a limit. A failure of its own comes first.
    #[track_caller]
    #[inline(never)]
    pub fn run<R>(&self, body: fn() -> R, meaning: fn(&R) -> Value) -> R {
        let trial = pass(Trial::begin(self, Location::caller()));
        if self.repeat {
            let mut last = None;
            pass(trial.repeat(&mut || meaning(last.insert(body())) != Value::Failure));
            return last.expect("the body runs at least once");
        }
        let value = trial.scope.run(body);
        match meaning(&value) {
            Value::Failure => value,
            // Its padding could hold a stale pointer, so it must not become a root.
            Value::Plain => {
                pass(trial.judge());
                value
            }
            Value::Owning => {
                let (value, verdict) = keeping_reachable(value, || trial.judge());
                pass(verdict);
                value
            }
        }
    }

    /// For `#[should_panic]`. A panic of ours would pass such a test, so it fails by returning.
    #[track_caller]
    #[inline(never)]
    pub fn run_expecting_panic(&self, body: fn()) {
        let trial = match Trial::begin(self, Location::caller()) {
            Ok(trial) => trial,
            Err(message) => return withhold_panic(&message),
        };
        if self.has_limits() {
            hide_panic_hook();
        }
        let Err(payload) = trial.scope.run(|| panic::catch_unwind(body)) else {
            return;
        };
        match keeping_reachable(payload, || trial.judge()) {
            (payload, Ok(())) => panic::resume_unwind(payload),
            (_, Err(message)) => withhold_panic(&message),
        }
    }

    /// Call it inside `own_memory`.
    fn suppressions(&self) -> Result<Suppressions, String> {
        let mut suppressions = Suppressions::default();
        for pattern in self.patterns {
            suppressions.add_pattern(pattern)?;
        }
        for file in self.pattern_files {
            suppressions.add_file(file.as_ref())?;
        }
        suppressions.add_from_environment()?;
        Ok(suppressions)
    }

    /// As the harness has it.
    fn name(&self) -> &'static str {
        self.path.split_once("::").map_or(self.path, |it| it.1)
    }

    fn has_limits(&self) -> bool {
        self.baseline
            || (self
                .max_peak
                .or(self.max_allocations)
                .or(self.max_allocated))
            .is_some()
    }
}

/// This thread's stack is no root while a test is judged, but an untracked block is.
fn keeping_reachable<T, R>(value: T, work: impl FnOnce() -> R) -> (T, R) {
    let kept = untracked(|| black_box(Box::new(value)));
    let result = work();
    (*black_box(kept), result)
}

#[track_caller]
fn pass<T>(verdict: Result<T, String>) -> T {
    match verdict {
        Ok(value) => value,
        Err(message) => fail(message),
    }
}

fn withhold_panic(message: &str) {
    eprintln!("{message}\nnote: heaplens fails a `#[should_panic]` test by not panicking");
}

/// Printing a backtrace takes megabytes, and a limit must not depend on `RUST_BACKTRACE`.
fn hide_panic_hook() {
    static HIDDEN: Once = Once::new();
    HIDDEN.call_once(|| {
        untracked(|| {
            let hook = panic::take_hook();
            panic::set_hook(Box::new(move |info| untracked(|| hook(info))));
        })
    });
}
