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
    // SAFETY: the first check exists, and there is room at `end`. It is one store, so that the CPU
    // can forward it to the loop's one load.
    unsafe { *(end as *mut u64) = *(start as *const u64) ^ 1 << 32 }
}

pub const GROUP_CHECKS: usize = 7;

/// Checks of neighbouring frames. A stack's are run innermost first, so the first to fail has read
/// a true return address or frame pointer, of a stack that is the same up to there.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Group {
    /// Each is a `Check`, innermost first.
    pub checks: [u64; GROUP_CHECKS],
    /// Offset of the group of their callers.
    pub outer: u32,
}

const _: () = assert!(size_of::<Group>() == 64, "`mismatch` relies on it");

impl Group {
    pub const EMPTY: Self = Self {
        checks: [0; GROUP_CHECKS],
        outer: 0,
    };

    #[inline(always)]
    pub fn equals(&self, other: &Self) -> bool {
        // Comparing arrays takes several calls in a dev build.
        let ([a, b, c, d, e, f, g], theirs) = (self.checks, &other.checks);
        let inner = a ^ theirs[0] | b ^ theirs[1] | c ^ theirs[2] | d ^ theirs[3];
        self.outer == other.outer && inner | e ^ theirs[4] | f ^ theirs[5] | g ^ theirs[6] == 0
    }

    /// A word that depends on all of it, for a hash.
    #[inline(always)]
    pub fn fold(&self) -> u64 {
        let [a, b, c, d, e, f, g] = self.checks;
        let folded = a ^ b << 1 ^ c << 2 ^ d << 3 ^ e << 4 ^ f << 5 ^ g << 6;
        folded ^ folded >> 32 ^ (self.outer as u64) << 8
    }
}
