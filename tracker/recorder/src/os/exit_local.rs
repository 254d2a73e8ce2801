//! Learning of a thread's exit through a thread-local: where there are no pthread keys, and on
//! Apple's systems, which free thread-locals before they destroy keys.

use std::cell::Cell;

/// Calls `callback` when the calling thread exits.
pub(crate) fn at_thread_exit(callback: fn()) {
    struct RunOnDrop(Cell<fn()>);
    impl Drop for RunOnDrop {
        fn drop(&mut self) {
            self.0.get()();
        }
    }
    // Since Rust 1.93, registering the destructor does not use the global allocator.
    thread_local!(static AT_EXIT: RunOnDrop = const { RunOnDrop(Cell::new(|| ())) });
    let _ = AT_EXIT.try_with(|at_exit| at_exit.0.set(callback));
}
