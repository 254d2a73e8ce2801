//! Which test a block of a shared thread was allocated for.
//!
//! The harness runs each test on a child of the first thread. The threads below those are
//! *helpers*. One that is still running, such as a pool's worker, is *shared*: it may work for any
//! test, and so may the threads that it spawns.

use heaplens_common::FIRST_THREAD;

use super::frames::NamedFrame;
use super::origin::Origin;
use crate::model::heap::{HeapState, Thread};

/// The kernel keeps so much of a thread's name.
const THREAD_NAME_BYTES: usize = 15;

/// The ids of the shared threads, ascending, as the thread `observer` sees them.
pub fn shared_threads(heap: &HeapState, observer: u64) -> Vec<u64> {
    let is_helper = |it: &Thread| {
        it.id != FIRST_THREAD
            && it.id != observer
            && (observer == FIRST_THREAD || it.parent != Some(FIRST_THREAD))
    };
    let mut shared = Vec::new();
    // Parents come first.
    for thread in heap.threads.iter().filter(|it| is_helper(it)) {
        if !thread.exited
            || thread
                .parent
                .is_some_and(|it| shared.binary_search(&it).is_ok())
        {
            shared.push(thread.id);
        }
    }
    shared
}

/// The names of the tests whose threads the snapshot knows, as far as the kernel keeps them.
pub fn names_of_tests(heap: &HeapState) -> Vec<&str> {
    let tests = heap
        .threads
        .iter()
        .filter(|it| it.parent == Some(FIRST_THREAD));
    tests.filter_map(|it| it.name.as_deref()).collect()
}

pub fn may_be_cut(name: &str) -> bool {
    name.len() == THREAD_NAME_BYTES
}

/// Which of `tests`, named as the harness does, has the innermost function or closure of a stack.
pub fn named_by<'a>(frames: impl Iterator<Item = &'a NamedFrame>, tests: &[&str]) -> Option<usize> {
    frames
        .filter(|it| it.origin == Origin::User)
        .find_map(|frame| {
            let (_, path) = frame.source.function.as_deref()?.split_once("::")?;
            tests.iter().position(|test| is_in_test(path, test))
        })
}

/// Which of the tests with these full paths has the innermost closure of a stack.
pub fn closure_of<'a>(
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
        // What a name has lost may be the rest of the function's, but no whole segment.
        let function = rest.split("::{").next().unwrap_or_default();
        function.is_empty() || may_be_cut(test) && !function.contains("::")
    })
}

#[cfg(test)]
mod tests {
    use super::is_in_test;

    #[test]
    fn a_test_has_its_closures_and_no_other_function() {
        for (path, test, expected) in [
            ("pool::adds", "pool::adds", true),
            ("pool::adds::{{closure}}::{{closure}}", "pool::adds", true),
            ("pool::adds::{closure#0}", "pool::adds", true),
            ("pool::adds_twice::{{closure}}", "pool::adds", false),
            (
                "pool::starts_the_workers::{{closure}}",
                "pool::starts_th",
                true,
            ),
            (
                "integration_tests::helper::{{closure}}",
                "integration_tes",
                false,
            ),
        ] {
            assert_eq!(is_in_test(path, test), expected, "{path}");
        }
    }
}
