//! A lock that never allocates. It is polled, so that unlocking is one plain store. Thousands of
//! polling threads would starve its holder, so after a short spin one polls and the others queue.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;

use super::intrinsics::{load_acquire, store_release, swap_acquire};
use crate::os;

const SPINS: u32 = 100;
const YIELDS: u32 = 8;
/// This many attempts take a few milliseconds.
const SHORT_WAIT: u32 = SPINS + YIELDS + 20;
const MAX_SLEEP_MICROS: u32 = 500;

pub(super) struct RawLock {
    word: AtomicUsize,
    queue: os::Queue,
}

impl RawLock {
    pub const fn new() -> Self {
        Self {
            word: AtomicUsize::new(0),
            queue: os::Queue::new(),
        }
    }

    #[inline(always)]
    pub fn acquire(&self) {
        if swap_acquire(&self.word, 1) != 0 {
            self.wait();
        }
    }

    #[inline(always)]
    pub fn acquire_if_free(&self) -> bool {
        swap_acquire(&self.word, 1) == 0
    }

    /// Gives up after some milliseconds: for a caller that may itself be the holder.
    pub fn try_acquire(&self) -> bool {
        self.poll(0, SHORT_WAIT)
    }

    /// Whether it is free now or within some milliseconds.
    pub fn becomes_free(&self) -> bool {
        let is_acquired = self.try_acquire();
        if is_acquired {
            // SAFETY: this thread has just acquired the lock.
            unsafe { self.release() };
        }
        is_acquired
    }

    #[cold]
    fn wait(&self) {
        let mut attempts = SPINS;
        while !self.poll(0, attempts) {
            if let Some(_turn) = self.queue.wait() {
                self.poll(SPINS, u32::MAX);
                return;
            }
            attempts = SHORT_WAIT;
        }
    }

    /// Backs off from spinning to yielding to sleeping. False if it gave up after `attempts`.
    #[cold]
    fn poll(&self, mut attempt: u32, attempts: u32) -> bool {
        while load_acquire(&self.word) != 0 || swap_acquire(&self.word, 1) != 0 {
            match attempt {
                _ if attempt == attempts => return false,
                0..SPINS => std::hint::spin_loop(),
                _ if attempt < SPINS + YIELDS => std::thread::yield_now(),
                _ => os::sleep_micros(((attempt - SPINS) * 5).min(MAX_SLEEP_MICROS)),
            }
            attempt = (attempt + 1).min(1000);
        }
        true
    }

    /// # Safety
    /// The caller holds the lock.
    #[inline(always)]
    pub unsafe fn release(&self) {
        store_release(&self.word, 0);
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

    pub fn becomes_free(&self) -> bool {
        self.raw.becomes_free()
    }

    pub fn lock(&self) -> Guard<'_, T> {
        self.raw.acquire();
        Guard(self, PhantomData)
    }

    /// Gives up after some milliseconds: for a caller that may itself be the holder.
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        self.raw.try_acquire().then(|| Guard(self, PhantomData))
    }
}

/// Like a `&mut T`, it is `Sync` only if `T` is.
pub(super) struct Guard<'a, T>(&'a Lock<T>, PhantomData<&'a mut T>);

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
