//! Registers and breakpoints on aarch64.

pub use framehop::aarch64::{CacheAarch64 as UnwindCache, UnwinderAarch64 as Unwinder};
use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

/// As perf numbers them: `x29`, `lr`, `sp` and `pc`.
pub const SAMPLED_REGISTERS: u64 = 0b1111 << 29;

/// The instruction pointer, the stack pointer, and what the unwinder starts from.
pub fn unwind_registers(sampled: &[u64]) -> Option<(u64, u64, UnwindRegsAarch64)> {
    let &[fp, lr, sp, pc] = sampled else {
        return None;
    };
    let mask = PtrAuthMask(u64::MAX >> 16);
    Some((
        pc,
        sp,
        UnwindRegsAarch64::new_with_ptr_auth_mask(mask, lr, sp, fp),
    ))
}

/// `brk #0`
pub const BREAKPOINT: &[u8] = &[0, 0, 0x20, 0xd4];
/// How far beyond a breakpoint a thread is when it stops.
pub const BREAKPOINT_SKIP: u64 = 0;

pub fn instruction_pointer(registers: &mut libc::user_regs_struct) -> &mut u64 {
    &mut registers.pc
}
