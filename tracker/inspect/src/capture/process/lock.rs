//! The lock that allows one capture at a time. A mutex would stay locked in a forked child.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use crate::os;
#[cfg(target_os = "linux")]
use crate::os::linux::suspend::sys::{wait, wake_all};

/// Without a futex the waiters poll.
#[cfg(not(target_os = "linux"))]
fn wait(_: &AtomicU32, _: u32, _: Duration) {
    os::sleep_micros(1000);
}

#[cfg(not(target_os = "linux"))]
fn wake_all(_: &AtomicU32) {}

/// The holder's process id above its thread id, or 0. A forked child sees that the holder is not
/// one of its threads.
static HOLDER: AtomicU64 = AtomicU64::new(0);
static RELEASES: AtomicU32 = AtomicU32::new(0);

/// Reentrant: the thread that holds it can acquire it again.
pub struct CaptureLock {
    is_outermost: bool,
    _stays_on_its_thread: PhantomData<*const ()>,
}

impl CaptureLock {
    pub fn acquire() -> Self {
        let me = u64::from(std::process::id()) << 32 | u64::from(os::thread_id() as u32);
        loop {
            let releases = RELEASES.load(Ordering::SeqCst);
            let holder = HOLDER.load(Ordering::SeqCst);
            if holder != me && holder >> 32 == me >> 32 {
                wait(&RELEASES, releases, Duration::from_secs(1));
            } else if HOLDER
                .compare_exchange(holder, me, Ordering::SeqCst, Ordering::SeqCst)
                .is_ok()
            {
                return Self {
                    is_outermost: holder != me,
                    _stays_on_its_thread: PhantomData,
                };
            }
        }
    }
}

impl Drop for CaptureLock {
    fn drop(&mut self) {
        if self.is_outermost {
            HOLDER.store(0, Ordering::SeqCst);
            RELEASES.fetch_add(1, Ordering::SeqCst);
            wake_all(&RELEASES);
        }
    }
}
