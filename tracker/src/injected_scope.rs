//! The scope that the command line puts around a plain test.
//!
//! The test was not written for it, so it must not change what the test's own calls of heaplens mean.

use std::cell::Cell;

thread_local! {
    /// The id of the scope around this thread's test, or 0.
    static SCOPE: Cell<u64> = const { Cell::new(0) };
    static HAS_OWN_RULES: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn begin(scope: u64) {
    SCOPE.set(scope);
    HAS_OWN_RULES.set(false);
}

pub(crate) fn is(scope: u64) -> bool {
    SCOPE.get() == scope
}

/// The test on this thread has options or suppressions of its own, so its own verdict stands.
pub(crate) fn note_own_rules() {
    HAS_OWN_RULES.set(true);
}

pub(crate) fn has_own_rules() -> bool {
    HAS_OWN_RULES.get()
}
