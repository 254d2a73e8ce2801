//! The registers of the calling thread.

use std::arch::asm;

/// The registers that a call preserves.
#[repr(transparent)]
pub struct CallerRegisters(pub [u64; Self::WORDS]);

impl CallerRegisters {
    pub const WORDS: usize = 17;

    /// As they are in the function that this is inlined into.
    #[inline(always)]
    pub fn now() -> Self {
        let mut words = [0u64; Self::WORDS];
        // SAFETY: writes within `words`.
        unsafe {
            asm!(
                "mov [rdi + 8 * 3], rbx",
                "mov [rdi + 8 * 6], rbp",
                "mov [rdi + 8 * 7], rsp",
                "mov [rdi + 8 * 12], r12",
                "mov [rdi + 8 * 13], r13",
                "mov [rdi + 8 * 14], r14",
                "mov [rdi + 8 * 15], r15",
                "lea rax, [rip]",
                "mov [rdi + 8 * 16], rax",
                in("rdi") &raw mut words,
                out("rax") _,
            );
        }
        Self(words)
    }
}
