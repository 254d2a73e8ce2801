//! Which memory an unwinder may read.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use heaplens_common::toolchain::glibc::REUSED_STACK_BYTES;

use crate::os::KeepErrno;

/// The calling thread's own stack; empty if unknown. May call the C library's `malloc`.
pub(crate) fn own_bounds() -> Range<usize> {
    let _errno = KeepErrno::new();
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they are initialised.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return 0..0;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    let top = low as usize + size;
    // With no limit set, glibc gives the first thread a range that the heap can grow into. The
    // kernel keeps this much free below it; anything deeper is treated as a foreign stack.
    top - size.min(120 << 20)..top
}

/// The same from glibc's own records. `pthread_getattr_np` cannot be asked inside `malloc`, which it
/// calls while it holds the thread's lock.
pub(crate) fn own_bounds_without_locks() -> Range<usize> {
    const WORD: usize = size_of::<usize>();
    /// The control block is smaller, and has the stack's address, size and guard size in a row.
    const SEARCHED_BYTES: usize = 2048;
    const MAX_PAGE: usize = 64 << 10;
    let _errno = KeepErrno::new();
    let here = 0u8;
    let here = &raw const here as usize;
    // SAFETY: takes no argument.
    let block = unsafe { libc::pthread_self() } as usize;
    if is_readable(block + SEARCHED_BYTES + 2 * WORD) {
        for address in (block..block + SEARCHED_BYTES).step_by(WORD) {
            // SAFETY: both ends are readable, and less than a page apart.
            let [start, size, guard] = unsafe { (address as *const [usize; 3]).read_volatile() };
            let end = start.wrapping_add(size);
            if start != 0
                && guard < size
                && (start.saturating_add(guard)..block).contains(&here)
                && (address..address + MAX_PAGE).contains(&end)
            {
                return (start + guard).max(end.saturating_sub(120 << 20))..end;
            }
        }
    }
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable. The kernel puts the random bytes above the first thread's frames.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_RANDOM) as usize & !7
    };
    // Arguments and environment take up to a quarter of the limit.
    let first_thread = top.saturating_sub(limit.rlim_cur.min(120 << 20) as usize / 4 * 3)..top;
    if first_thread.contains(&here) {
        first_thread
    } else {
        0..0
    }
}

/// Asks the kernel whether the eight bytes at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    // The kernel copies the mask in before it rejects the invalid operation. Address 8 is never
    // mapped, and shows that this one does too.
    let error_of = |address: usize| {
        // SAFETY: the call fails either way, and changes nothing.
        unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0usize, 8usize) };
        std::io::Error::last_os_error().raw_os_error()
    };
    static WORKS: AtomicBool = AtomicBool::new(false);
    let _errno = KeepErrno::new();
    if !WORKS.load(Ordering::Relaxed) {
        if error_of(8) != Some(libc::EFAULT) {
            return false;
        }
        WORKS.store(true, Ordering::Relaxed);
    }
    address != 0 && error_of(address) == Some(libc::EINVAL)
}

/// Makes the start of a stack's mapping inaccessible, so that an overflow faults.
///
/// # Safety
/// The `bytes` at `start` are whole pages of a mapping, and nothing uses them.
pub(crate) unsafe fn make_guard(start: std::ptr::NonNull<u8>, bytes: usize) {
    let _errno = KeepErrno::new();
    // SAFETY: nothing reads or writes those pages.
    unsafe { libc::mprotect(start.as_ptr().cast(), bytes, libc::PROT_NONE) };
}

/// Zeroes `REUSED_STACK_BYTES` below the caller. An address that is left there would lie in the next
/// thread's frames, and pass for a reference to a block that is lost.
#[inline(never)]
pub(crate) fn wipe() {
    let mut dead_frames = [0u8; REUSED_STACK_BYTES];
    std::hint::black_box(&mut dead_frames);
}
