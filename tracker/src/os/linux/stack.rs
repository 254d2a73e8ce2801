//! Which memory an unwinder may read.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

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

/// Asks the kernel whether the eight bytes at `address` can be read.
pub(crate) fn is_readable(address: usize) -> bool {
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
