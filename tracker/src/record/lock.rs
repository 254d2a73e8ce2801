//! A lock that never allocates. Waiters poll, so that unlocking is one plain store and a forked
//! child has no queue to repair; they sleep when the holder seems descheduled.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;

use super::word::{load_acquire, store_release, swap_acquire};
use crate::os;

const SPINS: u32 = 100;
const YIELDS: u32 = 8;
const LONGEST_SLEEP_MICROS: u32 = 500;

pub(super) struct RawLock(AtomicUsize);

impl RawLock {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline(always)]
    pub fn acquire(&self) {
        if swap_acquire(&self.0, 1) != 0 {
            self.wait(u32::MAX);
        }
    }

    #[inline(always)]
    pub fn acquire_if_free(&self) -> bool {
        swap_acquire(&self.0, 1) == 0
    }

    /// Gives up after some milliseconds: for a caller that may itself be the holder.
    pub fn try_acquire(&self) -> bool {
        self.wait(SPINS + YIELDS + 20)
    }

    /// Whether it is free now or within some milliseconds.
    pub fn comes_free(&self) -> bool {
        let is_acquired = self.try_acquire();
        if is_acquired {
            // SAFETY: just acquired.
            unsafe { self.release() };
        }
        is_acquired
    }

    #[cold]
    fn wait(&self, attempts: u32) -> bool {
        let mut attempt = 0;
        while load_acquire(&self.0) != 0 || swap_acquire(&self.0, 1) != 0 {
            match attempt {
                _ if attempt == attempts => return false,
                0..SPINS => std::hint::spin_loop(),
                _ if attempt < SPINS + YIELDS => std::thread::yield_now(),
                _ => os::sleep_micros(((attempt - SPINS) * 5).min(LONGEST_SLEEP_MICROS)),
            }
            attempt = (attempt + 1).min(1000);
        }
        true
    }

    /// # Safety
    /// The caller holds the lock.
    #[inline(always)]
    pub unsafe fn release(&self) {
        store_release(&self.0, 0);
    }
}

pub(super) struct Lock<T> {
    raw: RawLock,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            raw: RawLock::new(),
            value: UnsafeCell::new(value),
        }
    }

    pub fn comes_free(&self) -> bool {
        self.raw.comes_free()
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.raw.acquire();
        Guard(self)
    }
}

pub(super) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this guard holds the lock.
        unsafe { self.0.raw.release() }
    }
}
