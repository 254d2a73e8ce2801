//! What the unwinder needs to know of aarch64.

use std::arch::asm;

/// The bits of a saved return address that are the address; the rest can be a signature.
pub const ADDRESS_BITS: usize = (1 << if cfg!(target_os = "macos") { 47 } else { 48 }) - 1;

/// The body of a function that passes its three arguments on, with the caller's registers. Having
/// no frame, it sees those exactly, and no frame of ours needs unwinding.
macro_rules! jump_with_registers {
    ($_from:path, $record:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "hint #34", // A landing pad, where branch targets are checked.
            "mov x3, x30",
            "mov x4, sp",
            "mov x5, x29",
            "b {record}",
            ".cfi_endproc",
            record = sym $record,
        )
    };
}
pub(super) use jump_with_registers;

/// The address of the first `Check` from `start` on that fails on the stack at `base`.
///
/// # Safety
/// One fails, and the slots of all up to it are readable.
#[inline(always)]
pub unsafe fn first_failed_check(base: usize, mut start: usize) -> usize {
    // SAFETY: the loop only reads checks and their slots, and stops at the first that fails.
    unsafe {
        asm!(
            "2: ldp {slot:w}, {value:w}, [{at}], #8",
            "ldr {slot:w}, [{base}, {slot}]",
            "cmp {slot:w}, {value:w}",
            "b.eq 2b",
            at = inout(reg) start,
            base = in(reg) base,
            slot = out(reg) _,
            value = out(reg) _,
            options(nostack, readonly),
        );
    }
    start - 8
}

/// Runs the checks of `count` groups on the stack at `base`: those of `group`, then of the outer
/// ones, whose offsets count from `groups`. Returns 0 if all hold; else a word that is not 0, and
/// has in its low half what the first to fail has found.
///
/// # Safety
/// `count` is not 0, there are that many, and all their slots are readable.
#[inline(always)]
pub unsafe fn mismatch(base: usize, group: usize, groups: usize, count: usize) -> usize {
    let found;
    // SAFETY: the loop only reads `count` groups and their slots, which are all readable.
    unsafe {
        asm!(
            "2: .rept 7",
            "ldp {word:w}, {value:w}, [{at}], #8",
            "ldr {word:w}, [{base}, {word}]",
            "cmp {word:w}, {value:w}",
            "b.ne 3f",
            ".endr",
            "ldr {at:w}, [{at}]",
            "add {at}, {at}, {groups}",
            "subs {count}, {count}, #1",
            "b.ne 2b",
            "b 4f",
            "3: orr {count}, {word}, #0x100000000",
            "4:",
            at = inout(reg) group => _,
            count = inout(reg) count => found,
            base = in(reg) base,
            groups = in(reg) groups,
            word = out(reg) _,
            value = out(reg) _,
            options(nostack, readonly),
        );
    }
    found
}

/// Reads a word of another function's frame, which Rust's own loads may not.
///
/// # Safety
/// The word at `address` is readable.
#[inline(always)]
pub unsafe fn read_slot(address: usize) -> usize {
    let word;
    // SAFETY: the word at `address` is readable.
    unsafe {
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags))
    };
    word
}
