//! Where threads wait their turn for a lock, asleep in the kernel.

use std::sync::atomic::{AtomicU32, Ordering};

use super::KeepErrno;

/// 0, or twice the id of the process whose thread has the turn, plus `HAS_SLEEPERS`. By the id, a
/// forked child knows that the turn of its parent's thread is none.
pub struct Queue(AtomicU32);

const HAS_SLEEPERS: u32 = 1;

/// The thread that has the turn may be stopped, as by a debugger.
const MAX_SLEEP_SECONDS: u8 = 1;

/// Dropping it wakes the next thread.
pub struct Turn<'a>(&'a AtomicU32);

impl Queue {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// `None` if the turn has not come for a long time, or the sleep was interrupted.
    pub fn wait(&self) -> Option<Turn<'_>> {
        let ours = std::process::id() << 1;
        let mut taken = ours;
        loop {
            let now = self.0.load(Ordering::Relaxed);
            let is_free = now & !HAS_SLEEPERS != ours;
            let new = if is_free { taken } else { ours | HAS_SLEEPERS };
            let exchange =
                (self.0).compare_exchange(now, new, Ordering::Acquire, Ordering::Relaxed);
            match exchange {
                Err(_) => {}
                Ok(_) if is_free => return Some(Turn(&self.0)),
                Ok(_) => match futex(&self.0, libc::FUTEX_WAIT, new) {
                    // Others may sleep too.
                    Ok(()) | Err(libc::EAGAIN) => taken = new,
                    Err(_) => return None,
                },
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.0.swap(0, Ordering::Release) & HAS_SLEEPERS != 0 {
            let _ = futex(self.0, libc::FUTEX_WAKE, 1);
        }
    }
}

/// An error is the value of `errno`.
fn futex(word: &AtomicU32, operation: i32, value: u32) -> Result<(), i32> {
    let _errno = KeepErrno::new();
    let operation = operation | libc::FUTEX_PRIVATE_FLAG;
    let time: [libc::c_long; 2] = [MAX_SLEEP_SECONDS.into(), 0];
    // SAFETY: the kernel only reads the word and the time, which is a `timespec` of its own.
    match unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            operation,
            value,
            &raw const time,
        )
    } {
        -1 => Err(std::io::Error::last_os_error().raw_os_error().unwrap_or(0)),
        _ => Ok(()),
    }
}
