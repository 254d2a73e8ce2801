//! Which memory an unwinder may read.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use heaplens_common::toolchain::glibc::REUSED_STACK_BYTES;

use crate::os::KeepErrno;

/// With no stack limit, glibc reports a range for the main thread that the heap can grow into. The
/// kernel keeps this much free for the stack; anything deeper is treated as a foreign stack.
const MAX_STACK_BYTES: usize = 120 << 20;

/// The calling thread's own stack; empty if unknown. May call the C library's `malloc`.
pub fn own_bounds() -> Range<usize> {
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
    top - size.min(MAX_STACK_BYTES)..top
}

/// Like `own_bounds`, but from glibc's thread control block. For use inside `malloc`, where
/// `pthread_getattr_np` could deadlock: it calls `malloc` while it holds the thread's lock.
pub(crate) fn own_bounds_without_locks() -> Range<usize> {
    const WORD: usize = size_of::<usize>();
    /// The control block is smaller, and has the stack's address, size and guard size in a row.
    const SEARCHED_BYTES: usize = 2048;
    const MAX_PAGE_BYTES: usize = 64 << 10;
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
                && (address..address + MAX_PAGE_BYTES).contains(&end)
            {
                return (start + guard).max(end.saturating_sub(MAX_STACK_BYTES))..end;
            }
        }
    }
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable. The kernel puts the random bytes above the first thread's
    // frames.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_RANDOM) as usize & !7
    };
    // Arguments and environment take up to a quarter of the limit.
    let size = limit.rlim_cur.min(MAX_STACK_BYTES as _) as usize / 4 * 3;
    let main = top.saturating_sub(size)..top;
    if main.contains(&here) { main } else { 0..0 }
}

/// Asks the kernel whether the eight bytes at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    // The kernel copies the mask in before it rejects the invalid operation. Address 8 is never
    // mapped, so probing it once confirms that this kernel behaves so.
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

/// Zeroes `REUSED_STACK_BYTES` below the caller. An address that is left there would lie in the
/// next thread's frames, and pass for a reference to a block that is lost.
#[inline(never)]
pub(crate) fn wipe() {
    let mut dead_frames = [0u8; REUSED_STACK_BYTES];
    std::hint::black_box(&mut dead_frames);
}
