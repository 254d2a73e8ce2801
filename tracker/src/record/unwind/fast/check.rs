//! Checks: words of the stack that must be unchanged for a remembered stack to be the present one.
//!
//! Unwinding is decided by the words that it reads. If they all hold what they held last time, it
//! would find the same frames. Unlike the steps of unwinding, checks do not depend on each other,
//! which makes them many times cheaper.

/// The low half of a word is enough: to be confused, two calls in different libraries would have
/// to lie an exact multiple of 4 GiB apart, and in the same slot of otherwise equal stacks.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct Check {
    /// Offset from the lowest address of the thread's stack.
    pub slot: u32,
    pub value: u32,
}

pub const CHECK: usize = size_of::<Check>();

/// Ends the checks at `start..end` with one that fails if the first holds, which spares their
/// loop a test for the end.
///
/// # Safety
/// The range is not empty, and there is room for one more.
#[inline(always)]
pub unsafe fn terminate(start: usize, end: usize) {
    // SAFETY: the caller's promise. One store, so that the loop's one load can be forwarded.
    unsafe { *(end as *mut u64) = *(start as *const u64) ^ 1 << 32 }
}
