//! The registers of the calling thread.

use std::arch::asm;

/// The registers that a call preserves.
#[repr(transparent)]
pub struct CallerRegisters(pub [u64; Self::WORDS]);

impl CallerRegisters {
    pub const WORDS: usize = 41;

    /// As they are in the function that this is inlined into.
    #[inline(always)]
    pub fn now() -> Self {
        let mut words = [0u64; Self::WORDS];
        // SAFETY: writes within `words`.
        unsafe {
            asm!(
                "stp x19, x20, [x0, 8 * 19]",
                "stp x21, x22, [x0, 8 * 21]",
                "stp x23, x24, [x0, 8 * 23]",
                "stp x25, x26, [x0, 8 * 25]",
                "stp x27, x28, [x0, 8 * 27]",
                "stp x29, x30, [x0, 8 * 29]",
                "mov x1, sp",
                "adr x2, .",
                "stp x1, x2, [x0, 8 * 31]",
                "stp d8, d9, [x0, 8 * 33]",
                "stp d10, d11, [x0, 8 * 35]",
                "stp d12, d13, [x0, 8 * 37]",
                "stp d14, d15, [x0, 8 * 39]",
                in("x0") &raw mut words,
                out("x1") _,
                out("x2") _,
            );
        }
        Self(words)
    }
}
