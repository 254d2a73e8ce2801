//! Which test a block of a shared thread was allocated for.
//!
//! The harness runs each test on a child of the first thread. The threads below those are
//! *helpers*. One that is still running, such as a pool's worker, is *shared*: it may work for any
//! test. So may the threads that it spawns, and those whose parent is not known, such as C code's.

use heaplens_common::FIRST_THREAD;

use super::frames::NamedFrame;
use super::origin::Origin;
use crate::model::heap::{HeapState, Thread};

/// The kernel truncates a thread's name to this.
const MAX_THREAD_NAME_BYTES: usize = 15;

/// The ids of the shared threads, ascending, as the thread `observer` sees them.
pub fn shared_threads(heap: &HeapState, observer: u64) -> Vec<u64> {
    let is_helper = |thread: &Thread| {
        thread.id != FIRST_THREAD
            && thread.id != observer
            && (observer == FIRST_THREAD || thread.parent != Some(FIRST_THREAD))
    };
    let mut shared = Vec::new();
    // Parents come first.
    for thread in heap.threads.iter().filter(|thread| is_helper(thread)) {
        let is_shared = |id| shared.binary_search(&id).is_ok();
        if !thread.exited || thread.parent.is_none_or(is_shared) {
            shared.push(thread.id);
        }
    }
    shared
}

/// The names of the tests whose threads the snapshot knows, which may be truncated.
pub fn names_of_tests(heap: &HeapState) -> Vec<&str> {
    let tests = heap
        .threads
        .iter()
        .filter(|thread| thread.parent == Some(FIRST_THREAD));
    tests.filter_map(|thread| thread.name.as_deref()).collect()
}

pub fn may_be_truncated(name: &str) -> bool {
    name.len() == MAX_THREAD_NAME_BYTES
}

/// The index of the innermost of `tests` on a stack, as a function or one of its closures. Their
/// names are the harness's, without the crate.
pub fn test_on_stack<'a>(
    frames: impl Iterator<Item = &'a NamedFrame>,
    tests: &[&str],
) -> Option<usize> {
    frames
        .filter(|frame| frame.origin == Origin::User)
        .find_map(|frame| {
            let (_, path) = frame.source.function.as_deref()?.split_once("::")?;
            tests.iter().position(|test| is_in_test(path, test))
        })
}

/// The index of the test whose closure is innermost on a stack. `paths` include the crate.
pub fn test_of_closure<'a>(
    mut frames: impl Iterator<Item = &'a NamedFrame>,
    paths: &[&str],
) -> Option<usize> {
    frames.find_map(|frame| {
        let (function, _) = frame.source.function.as_deref()?.split_once("::{")?;
        paths.iter().position(|path| *path == function)
    })
}

fn is_in_test(path: &str, test: &str) -> bool {
    path.strip_prefix(test).is_some_and(|rest| {
        // A truncated name may lack the end of the function's name, but not a whole segment.
        let function = rest.split("::{").next().unwrap_or_default();
        function.is_empty() || may_be_truncated(test) && !function.contains("::")
    })
}

#[cfg(test)]
mod tests {
    use super::is_in_test;

    #[test]
    fn a_test_has_its_closures_and_no_other_function() {
        assert!(is_in_test("pool::adds", "pool::adds"));
        assert!(is_in_test(
            "pool::adds::{{closure}}::{{closure}}",
            "pool::adds"
        ));
        assert!(is_in_test("pool::adds::{closure#0}", "pool::adds"));
        assert!(!is_in_test("pool::adds_twice::{{closure}}", "pool::adds"));
        assert!(is_in_test(
            "pool::starts_the_workers::{{closure}}",
            "pool::starts_th"
        ));
        assert!(!is_in_test(
            "integration_tests::helper::{{closure}}",
            "integration_tes"
        ));
    }
}
