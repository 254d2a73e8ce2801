//! Dropping the work of a check that has failed, so that the report gets to the caller.

use std::panic::{self, AssertUnwindSafe};

/// A panic of the drop is printed as usual, and goes no further: the leak is the failure to show.
///
/// What has piled up is often a linked list, whose drop recurses as deep as it is long. So the drop
/// gets a large stack where one can be had.
pub(super) fn drop_leaky<T>(work: T) {
    let drop_work = || drop(panic::catch_unwind(AssertUnwindSafe(|| drop(work))));
    #[cfg(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))]
    {
        /// Ten kilobytes for each block that a check lets pile up. Only what is used is resident.
        const STACK_BYTES: usize = 4 << 30;
        if let Ok(stack) = corosensei::stack::DefaultStack::new(STACK_BYTES) {
            return corosensei::on_stack(stack, drop_work);
        }
    }
    drop_work();
}
