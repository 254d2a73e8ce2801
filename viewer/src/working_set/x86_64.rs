//! Registers and breakpoints on x86_64.

use framehop::x86_64::UnwindRegsX86_64;
pub use framehop::x86_64::{CacheX86_64 as UnwindCache, UnwinderX86_64 as Unwinder};

/// As perf numbers them: `bp`, `sp` and `ip`.
pub const SAMPLED_REGISTERS: u64 = 0b111 << 6;

/// The instruction pointer, the stack pointer, and what the unwinder starts from.
pub fn unwind_registers(sampled: &[u64]) -> Option<(u64, u64, UnwindRegsX86_64)> {
    let &[bp, sp, ip] = sampled else { return None };
    Some((ip, sp, UnwindRegsX86_64::new(ip, sp, bp)))
}

/// `int3`
pub const BREAKPOINT: &[u8] = &[0xcc];
/// How far beyond a breakpoint a thread is when it stops.
pub const BREAKPOINT_SKIP: u64 = 1;

pub fn instruction_pointer(registers: &mut libc::user_regs_struct) -> &mut u64 {
    &mut registers.rip
}
