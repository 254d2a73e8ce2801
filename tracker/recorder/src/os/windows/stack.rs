//! Which memory an unwinder may read.

use std::ops::Range;

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEMORY_BASIC_INFORMATION, PAGE_READWRITE, VirtualQuery,
};
use windows_sys::Win32::System::Threading::GetCurrentThreadStackLimits;

use crate::os::KeepErrno;

/// The unwinder keeps offsets into a stack in 32 bits.
const MAX_STACK_BYTES: usize = 1 << 30;

/// The calling thread's own stack; empty on a fiber, whose stack the thread can outlive.
pub fn own_bounds() -> Range<usize> {
    if super::exit::is_on_a_fiber() {
        return 0..0;
    }
    let (mut low, mut high) = (0, 0);
    // SAFETY: it writes only these two.
    unsafe { GetCurrentThreadStackLimits(&raw mut low, &raw mut high) };
    low.max(high.saturating_sub(MAX_STACK_BYTES))..high
}

/// Whether the aligned word at `address` can be read, as part of a stack.
pub fn is_readable(address: usize) -> bool {
    let (mut low, mut high, mut region) = (0, 0, MEMORY_BASIC_INFORMATION::default());
    let here = &raw const low as usize;
    // SAFETY: it writes only these two.
    unsafe { GetCurrentThreadStackLimits(&raw mut low, &raw mut high) };
    // Fibers, and most other coroutines, tell the thread of the stack that they switch to.
    if low <= here && here <= address && address < high {
        return true;
    }
    let _errno = KeepErrno::new();
    // SAFETY: it writes at most the size that it is given, and reads nothing at the address.
    unsafe { VirtualQuery(address as _, &raw mut region, size_of_val(&region)) };
    region.State == MEM_COMMIT && region.Protect == PAGE_READWRITE
}
