//! The scopes that the command line puts around plain tests.
//!
//! A test was not written for its scope, so that must not change what the test's own calls of heaplens
//! mean.

use std::sync::{Mutex, PoisonError};

use heaplens_recorder::record::{self, own_memory};

struct Running {
    scope: u64,
    thread: u64,
    /// As the journal has it.
    name: &'static str,
    has_own_verdict: bool,
}

static RUNNING: Mutex<Vec<Running>> = Mutex::new(Vec::new());

/// `None` in a forked child, where the lock may never be released.
fn with_running<R>(work: impl FnOnce(&mut Vec<Running>) -> R) -> Option<R> {
    let lock = || RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    (!record::is_forked_child()).then(|| own_memory(|| work(&mut lock())))
}

/// A test's scope counts as injected until this is dropped.
pub(crate) struct InjectedScope(u64);

impl InjectedScope {
    /// Call it on the test's thread.
    pub fn begin(scope: u64, name: &'static str) -> Self {
        let test = Running {
            scope,
            thread: record::current_thread_id(),
            name,
            has_own_verdict: false,
        };
        with_running(|running| running.push(test));
        Self(scope)
    }

    pub fn has_own_verdict(&self) -> bool {
        let has = |test: &Running| test.scope == self.0 && test.has_own_verdict;
        with_running(|running| running.iter().any(has)) == Some(true)
    }
}

impl Drop for InjectedScope {
    fn drop(&mut self) {
        with_running(|running| running.retain(|test| test.scope != self.0));
    }
}

/// The names of the tests that have begun and have not been judged.
pub(crate) fn unfinished() -> Vec<&'static str> {
    let names = |running: &mut Vec<Running>| running.iter().map(|test| test.name).collect();
    with_running(names).unwrap_or_default()
}

pub(crate) fn is_injected(scope: u64) -> bool {
    with_running(|running| running.iter().any(|test| test.scope == scope)) == Some(true)
}

/// The test that the calling thread works for has the attribute, or a check that has excused or
/// reported a loss. What the test makes of that stands.
pub(crate) fn note_own_verdict() {
    let (scope, thread) = (record::current_scope_id(), record::current_thread_id());
    with_running(|running| {
        for test in running {
            test.has_own_verdict |= test.scope == scope || test.thread == thread;
        }
    });
}
