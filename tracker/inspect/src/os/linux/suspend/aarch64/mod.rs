//! System calls and registers on aarch64.

mod resume;

use std::arch::asm;

pub(super) use self::resume::{OVERWRITES_FIRST_ARGUMENT, Resumption, complete_call, failed_call};
use super::signal::Signal;
use super::{CallerRegisters, ReadWords, Registers};

/// A tracer would be of no use here: the kernel does not show it the argument that a failed call has lost.
pub(super) struct Observer;

impl Observer {
    pub fn new(_: Signal, _is_emulated: bool) -> Self {
        Self
    }

    pub fn attach(&mut self, _threads: impl Iterator<Item = u32>, _: Signal) {}

    pub fn detach(&mut self) {}
}

pub(super) fn is_observed(_: &libc::ucontext_t) -> bool {
    false
}

/// How far below the stack pointer a function may keep values.
pub(crate) const RED_ZONE: u64 = 0;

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
            "svc 0",
            in("x8") number,
            inlateout("x0") a as isize => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") 0usize,
            options(nostack),
        );
    }
    result
}

#[inline(always)]
pub(crate) fn thread_pointer() -> u64 {
    let pointer;
    // SAFETY: user code may always read this register, and the instruction has no other effect.
    unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem)) };
    pointer
}

impl From<CallerRegisters> for Registers {
    fn from(CallerRegisters(words): CallerRegisters) -> Self {
        Self {
            instruction_pointer: words[32],
            general: words[..32].to_vec(),
            vector: words[33..].to_vec(),
        }
    }
}

/// The registers in the `ucontext_t` at `context`.
pub(crate) fn saved_registers(context: u64, read: ReadWords<'_>) -> Option<Registers> {
    let machine = context + std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;
    let saved: [u64; 33] = read(machine + 8, 33).try_into().ok()?;
    Some(Registers {
        instruction_pointer: saved[32],
        general: saved[..32].to_vec(),
        vector: vector_registers(machine + 288, read),
    })
}

/// Reads the list of records that follows the general registers.
fn vector_registers(mut record: u64, read: ReadWords<'_>) -> Vec<u64> {
    const SIMD: u32 = 0x4650_8001;
    const SCALABLE: u32 = 0x5356_4501;
    const CONTINUED_ELSEWHERE: u32 = 0x4558_5401;
    let mut words = Vec::new();
    while let [header, elsewhere] = read(record, 2)[..]
        && header >> 32 >= 16
    {
        let size = header >> 32;
        if matches!(header as u32, SIMD | SCALABLE) {
            words.extend(read(record + 16, (size as usize - 16) / 8));
        }
        record = match header as u32 {
            CONTINUED_ELSEWHERE => elsewhere,
            _ => record + size,
        };
    }
    words
}
