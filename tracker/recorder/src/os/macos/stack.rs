//! Which memory an unwinder may read.

use std::ops::Range;

/// The unwinder keeps offsets into a stack in 32 bits.
const MAX_STACK_BYTES: usize = 1 << 30;

/// The calling thread's own stack.
pub fn own_bounds() -> Range<usize> {
    // SAFETY: the calling thread's handle is always valid.
    let (top, size) = unsafe {
        let thread = libc::pthread_self();
        let top = libc::pthread_get_stackaddr_np(thread) as usize;
        (top, libc::pthread_get_stacksize_np(thread))
    };
    top.saturating_sub(size.min(MAX_STACK_BYTES))..top
}

/// Asks the kernel whether the eight bytes at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    super::memory::read(address as u64, &mut [0; 8])
}
