//! Plain tests and doctests, which the command line makes leak tests.
//!
//! Their authors asked for no verdict. So where the program or the system rules one out, such a test
//! keeps its own result, and the journal says that it was not checked.

use std::ffi::c_int;
use std::hint::black_box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::LazyLock;

use heaplens_analysis::model::journal::Entry;
use heaplens_inspect::os;
use heaplens_recorder::record::own_memory;

use super::error::TestError;
use super::run::TestRun;
use super::{
    FAILURE_STATUS, Test, hide_panic_hook, keeping_reachable, untracked_payload, withhold_panic,
};
use crate::evidence::journal;
use crate::evidence::{Caller, Layout};
use crate::injected_scope::{self, InjectedScope};

/// Call it before the harness starts.
pub fn announce_harness() {
    hide_panic_hook();
    os::handlers::at_exit(report_unfinished);
    own_memory(|| {
        let harness = journal::program();
        journal::append(Entry::Harness { harness });
    });
}

/// Runs the test that the harness calls `name`. An error fails it, as a panic would.
#[inline(never)]
pub fn run_test(
    name: &str,
    caller: Caller,
    should_panic: bool,
    body: fn() -> Result<(), String>,
) -> Result<(), String> {
    let test = described(name);
    let run = start(&test, caller, test.name());
    // Unseen by the optimiser, so that its frames are gone afterwards.
    let body = || within(&run, black_box(body));
    if !should_panic {
        body()?;
        return judge(name, None, run).map_err(|error| {
            eprintln!("{}", own_memory(|| error.to_string()));
            String::new()
        });
    }
    let payload = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => return result,
        Err(payload) => payload,
    };
    match keeping_reachable(untracked_payload(payload), || judge(name, None, run)) {
        (payload, Ok(())) => panic::resume_unwind(payload),
        (_, Err(error)) => withhold_panic(&error),
    }
    Ok(())
}

/// Runs the C `main` of a doctest's process, and returns its exit code. `name` is its name in a file of
/// suppressions.
#[inline(never)]
pub fn run_doctest(name: &str, caller: Caller, main: &dyn Fn() -> c_int) -> c_int {
    os::handlers::at_exit(report_unfinished);
    let shown = own_memory(|| &*format!("{} #{}", caller.file, caller.line).leak());
    let test = Test {
        doctest: Some(shown),
        ..described(name)
    };
    let run = start(&test, caller, shown);
    // Only rustdoc knows whether it should panic, so one that has is judged too.
    let status = within(&run, black_box(main));
    match judge(shown, Some(caller), run) {
        Ok(()) => status,
        Err(error) => {
            eprintln!("{}", own_memory(|| error.to_string()));
            if status == 0 { FAILURE_STATUS } else { status }
        }
    }
}

extern "C" fn report_unfinished() {
    const CAUSE: &str = "the process exited while it ran, so it and any later test were not judged";
    own_memory(|| {
        for unchecked in injected_scope::unfinished() {
            journal::append(Entry::Unchecked {
                unchecked: unchecked.into(),
                cause: CAUSE.into(),
                program: journal::program(),
            });
        }
    });
}

fn described(name: &str) -> Test {
    static CRATE: LazyLock<String> = LazyLock::new(|| Layout::of_this_program().name);
    Test {
        // It is needed until the program ends.
        path: own_memory(|| format!("{}::{name}", *CRATE).leak()),
        injected: true,
        ..Test::PLAIN
    }
}

type Started<'a> = Result<(TestRun<'a>, InjectedScope), TestError>;

fn start<'a>(test: &'a Test, caller: Caller, name: &'static str) -> Started<'a> {
    let run = TestRun::start(test, caller)?;
    let scope = InjectedScope::begin(run.scope.id(), name);
    Ok((run, scope))
}

fn within<R>(run: &Started, body: impl FnOnce() -> R) -> R {
    let _entered = run.as_ref().map(|(run, _)| run.scope.enter());
    body()
}

/// Call it once the body has passed.
fn judge(name: &str, doctest: Option<Caller>, run: Started) -> Result<(), TestError> {
    let verdict = run.and_then(|(run, scope)| {
        if scope.has_own_verdict() {
            run.scope.end();
            return Ok(());
        }
        run.finish()
    });
    own_memory(|| {
        let program = journal::program();
        match verdict {
            // An earlier or later `Unchecked` overrides it.
            Ok(()) => journal::append(Entry::Passed {
                passed: name.into(),
                program,
                doctest: doctest.map(|caller| (caller.file.into(), caller.line)),
            }),
            Err(cause @ (TestError::Recorder(_) | TestError::Sampled | TestError::Paused)) => {
                journal::append(Entry::Unchecked {
                    unchecked: name.into(),
                    cause: cause.to_string(),
                    program,
                })
            }
            Err(error) => return Err(error),
        }
        Ok(())
    })
}
