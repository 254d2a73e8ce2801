//! Sleeping until a word changes.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// Sleeps unless `word` differs from `expected`, and may wake early. An error is an `errno`.
pub fn wait(word: &AtomicU32, expected: u32, timeout: Duration) -> Result<(), i32> {
    let time = [timeout.as_secs() as _, timeout.subsec_nanos() as _];
    futex(word, libc::FUTEX_WAIT, expected, &time)
}

pub fn wake_one(word: &AtomicU32) {
    let _ = futex(word, libc::FUTEX_WAKE, 1, &[0; 2]);
}

fn futex(word: &AtomicU32, op: i32, value: u32, time: &[libc::c_long; 2]) -> Result<(), i32> {
    let _errno = crate::os::KeepErrno::new();
    let op = op | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only reads `word` and `time`, which has the layout of its `timespec`.
    match unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), op, value, time.as_ptr()) } {
        -1 => Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(0)),
        _ => Ok(()),
    }
}
