//! Dropping the work of a check that has failed, so that the report gets to the caller.
//!
//! What has piled up is often a chain, which is dropped by a recursion as deep as it is long.

use std::panic::{self, AssertUnwindSafe};

/// A panic of the drop is printed as usual, and goes no further: the leak is the failure to show.
pub(super) fn drop_leaky<T>(work: T) {
    on_deep_stack(|| drop(panic::catch_unwind(AssertUnwindSafe(|| drop(work)))));
}

#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
fn on_deep_stack(job: impl FnOnce()) {
    /// Ten kilobytes for each block that a check lets pile up. Only what is used is resident.
    const STACK_BYTES: usize = 4 << 30;
    match corosensei::stack::DefaultStack::new(STACK_BYTES) {
        Ok(stack) => corosensei::on_stack(stack, job),
        Err(_) => job(),
    }
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
fn on_deep_stack(job: impl FnOnce()) {
    job();
}
