//! System calls and registers on x86_64.

mod observer;
mod resume;

use std::arch::asm;
use std::arch::x86_64::__cpuid_count;

pub(super) use self::observer::Observer;
pub(super) use self::resume::{
    OVERWRITES_FIRST_ARGUMENT, Resumption, complete_call, failed_call, is_observed,
};
use super::{CallerRegisters, ReadWords, Registers};

/// How far below the stack pointer a function may keep values.
pub(crate) const RED_ZONE: u64 = 128;

/// Returns minus the error number on failure, and leaves `errno` alone.
///
/// # Safety
/// The arguments, with 0 for the fifth, must be valid for that call: each pointer leads to memory
/// that the call may read or write.
#[inline(always)]
pub(super) unsafe fn syscall(number: i64, a: usize, b: usize, c: usize, d: usize) -> isize {
    let result;
    // SAFETY: the arguments are valid for the call, which changes only the listed registers.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number as isize => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") 0usize,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

#[inline(always)]
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
    unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly)) };
    pointer
}

impl From<CallerRegisters> for Registers {
    fn from(CallerRegisters(words): CallerRegisters) -> Self {
        Self {
            instruction_pointer: words[16],
            general: words[..16].to_vec(),
            vector: Vec::new(),
        }
    }
}

/// The registers in the `ucontext_t` at `context`.
pub(crate) fn saved_registers(context: u64, read: ReadWords<'_>) -> Option<Registers> {
    use libc::{REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    const FIRST_EIGHT: [i32; 8] = [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
    ];
    let machine = context + std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;
    let saved: [u64; 24] = read(machine, 24).try_into().ok()?;
    let mut general = FIRST_EIGHT.map(|index| saved[index as usize]).to_vec();
    general.extend(&saved[..8]);
    let mut registers = Registers {
        instruction_pointer: saved[REG_RIP as usize],
        general,
        vector: vector_registers(saved[23], read),
    };
    resume::leave_wait(&mut registers, read);
    Some(registers)
}

/// Reads an XSAVE area, in which the parts that were not in use hold stale bytes.
fn vector_registers(area: u64, read: ReadWords<'_>) -> Vec<u64> {
    const EXTENDED_MAGIC: u32 = 0x4650_5853;
    /// The upper parts of ymm and zmm 0 to 15, zmm 16 to 31, and r16 to r31.
    const PARTS: [u32; 4] = [2, 6, 7, 19];
    let mut words = read(area + 160, 32);
    if let [magic, .., in_use] = read(area + 464, 7)[..]
        && magic as u32 == EXTENDED_MAGIC
    {
        for part in PARTS.into_iter().filter(|part| in_use >> part & 1 != 0) {
            #[allow(unused_unsafe)] // Safe in newer versions of Rust.
            // SAFETY: a processor with XSAVE has this leaf.
            let place = unsafe { __cpuid_count(0xd, part) };
            words.extend(read(area + u64::from(place.ebx), place.eax as usize / 8));
        }
    }
    words
}
