//! Hand-written frames whose unwind rules cannot be cached, are missing, or lie.

#![cfg(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(heaplens_portable)
))]

use std::arch::naked_asm;
use std::hint::black_box;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use heaplens_recorder::record::{STATUS, stack_of_block};
use heaplens_tests::isolated;

use crate::stacks::assert_equal_with_fallbacks;

/// Defines a function that calls `callback` with `value` in the frame pointer's register and its
/// own stack pointer in another, under the given unwind directives.
macro_rules! frame {
    ($name:ident, x86_64: [$($x86_64:literal),*], aarch64: [$($aarch64:literal),*]) => {
        // SAFETY: it follows the C calling convention, and restores what it changes.
        #[unsafe(naked)]
        extern "C" fn $name(callback: extern "C" fn(), value: usize) {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "push rbp", "push rbx", "push rax", "mov rbx, rsp", "mov rbp, rsi",
                $($x86_64,)* "call rdi", frame!(@end $($x86_64)*),
                "pop rax", "pop rbx", "pop rbp", "ret",
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "str x19, [sp, #-32]!", "stp x29, x30, [sp, #16]", "mov x19, sp", "mov x29, x1",
                $($aarch64,)* "blr x0", frame!(@end $($aarch64)*),
                "ldp x29, x30, [sp, #16]", "ldr x19, [sp], #32", "ret",
            );
        }
    };
    (@end) => { "" };
    (@end $($directive:literal)+) => { "nop; .cfi_endproc" };
}

frame!(
    based_on_another_register,
    x86_64: [".cfi_startproc", ".cfi_def_cfa rbx, 32", ".cfi_offset rbp, -16", ".cfi_offset rbx, -24"],
    aarch64: [".cfi_startproc", ".cfi_def_cfa x19, 32", ".cfi_offset x30, -8", ".cfi_offset x29, -16", ".cfi_offset x19, -32"]
);
frame!(
    based_on_the_value,
    x86_64: [".cfi_startproc", ".cfi_def_cfa rbp, 16"],
    aarch64: [".cfi_startproc", ".cfi_def_cfa x29, 16", ".cfi_offset x30, -8"]
);
frame!(without_a_rule, x86_64: [], aarch64: []);

static BLOCK: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

extern "C" fn allocate() {
    BLOCK.store(black_box(Box::leak(Box::new(0))), SeqCst);
}

/// The stack ends in the hand-written frame, and then in a gap.
fn assert_marked_after(frame: extern "C" fn(extern "C" fn(), usize), value: usize) {
    frame(allocate, value);
    let mut stack = [0; 64];
    let depth = stack_of_block(BLOCK.load(SeqCst) as usize, &mut stack).unwrap();
    let [.., last, gap] = stack[..depth] else {
        panic!("{depth} frames")
    };
    assert!(
        last - (frame as usize) < 32 && gap == 0,
        "{value:#x}: {:x?}",
        &stack[..depth]
    );
}

#[test]
fn a_rule_that_cannot_be_cached_goes_to_backtrace() {
    isolated(|| {
        let workload = || (0..2000).for_each(|_| based_on_another_register(allocate, 0));
        assert_equal_with_fallbacks(2000, 2000, workload);
    });
}

#[test]
fn code_without_unwind_rules_ends_the_stack() {
    isolated(|| (0..2000).for_each(|_| assert_marked_after(without_a_rule, 0)));
}

#[test]
fn a_rule_that_points_outside_the_stack_is_not_followed() {
    isolated(|| {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let guard =
            unsafe { libc::mmap(std::ptr::null_mut(), 4096, libc::PROT_NONE, flags, -1, 0) };
        for value in [
            0,
            8,
            13,
            guard.addr(),
            1 << 47,
            usize::MAX - 15,
            usize::MAX - 7,
        ] {
            assert_marked_after(based_on_the_value, value);
        }
        assert_eq!(STATUS.fallback_unwinds.load(SeqCst), 0);
    });
}
