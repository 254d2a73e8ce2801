//! Waking one thread from inside the allocator or a signal handler.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// May return early. Waits for less than a second.
#[cfg(target_os = "linux")]
pub(crate) fn wait_while_zero(word: &AtomicU32, timeout: Duration) {
    // SAFETY: a `timespec` is plain integers.
    let mut time: libc::timespec = unsafe { std::mem::zeroed() };
    time.tv_nsec = timeout.as_nanos().min(999_999_999) as _;
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads the word and the time.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            operation,
            0,
            &raw const time,
        )
    };
}

#[cfg(target_os = "linux")]
pub(crate) fn wake(word: &AtomicU32) {
    let _errno = super::KeepErrno::new();
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only uses the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) };
}

/// Without a futex the waiter polls.
#[cfg(not(target_os = "linux"))]
pub(crate) fn wait_while_zero(word: &AtomicU32, timeout: Duration) {
    if word.load(std::sync::atomic::Ordering::SeqCst) == 0 {
        std::thread::sleep(timeout.min(Duration::from_millis(20)));
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn wake(_word: &AtomicU32) {}
