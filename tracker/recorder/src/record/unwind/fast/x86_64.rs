//! What the unwinder needs to know of x86_64.

use std::arch::asm;

/// The bits of a saved return address that are the address.
pub const ADDRESS_BITS: usize = usize::MAX;

/// The body of a function that passes its three arguments on, with the caller's registers. Having
/// no frame, it sees those exactly, and no frame of ours needs unwinding.
#[cfg(not(windows))]
macro_rules! jump_with_registers {
    ($_from:path, $record:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "mov rcx, [rsp]",
            "lea r8, [rsp + 8]",
            "mov r9, rbp",
            "jmp {record}",
            ".cfi_endproc",
            record = sym $record,
        )
    };
}
/// On Windows the last two arguments go on the stack, so it needs a frame, and a table that tells
/// the system's unwinder of that.
#[cfg(windows)]
macro_rules! jump_with_registers {
    ($from:path, $record:path) => {
        std::arch::naked_asm!(
            ".seh_proc {from}",
            "sub rsp, 56",
            ".seh_stackalloc 56",
            ".seh_endprologue",
            "mov r9, [rsp + 56]",
            "lea rax, [rsp + 64]",
            "mov [rsp + 32], rax",
            "mov [rsp + 40], rbp",
            "call {record}",
            "nop", // A return address at the epilogue would be taken to be inside it.
            "add rsp, 56",
            "ret",
            ".seh_endproc",
            from = sym $from,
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
            // Unrolled, because a taken branch costs more than a check.
            ".p2align 4",
            "2: .rept 4",
            "mov {value}, [{at}]",
            "add {at}, 8",
            "mov {slot:e}, {value:e}",
            "shr {value}, 32",
            "cmp {value:e}, [{base} + {slot}]",
            "jne 3f",
            ".endr",
            "jmp 2b",
            "3:",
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
            // One load for both halves of a check, since loads are what limits this loop.
            "2: .irp offset, 0, 8, 16, 24, 32, 40, 48",
            "mov {value}, [{at} + \\offset]",
            "mov {slot:e}, {value:e}",
            "shr {value}, 32",
            "cmp {value:e}, [{base} + {slot}]",
            "jne 3f",
            ".endr",
            "mov {at:e}, [{at} + 56]",
            "add {at}, {groups}",
            "dec {count}",
            "jnz 2b",
            "jmp 4f",
            "3: mov {count:e}, [{base} + {slot}]",
            "bts {count}, 32",
            "4:",
            at = inout(reg) group => _,
            count = inout(reg) count => found,
            base = in(reg) base,
            groups = in(reg) groups,
            slot = out(reg) _,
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
        asm!("mov {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags))
    };
    word
}
