//! The kinds of field that owners and scopes have. All zeros is a valid value of each.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::AtomicUsize;

use crate::record::intrinsics::{load_acquire, store_release};

/// There is only one, inside the lock of `OWNERS`. It is not `Sync`, so a reference to it proves
/// that the calling thread holds that lock.
pub(super) struct LockToken(PhantomData<Cell<()>>);

impl LockToken {
    /// # Safety
    /// No other token is ever made.
    pub const unsafe fn the_only_one() -> Self {
        Self(PhantomData)
    }
}

/// A value that lies outside the lock of `OWNERS`, and is used only under it.
pub(super) struct Locked<T>(Cell<T>);

// SAFETY: each access borrows the only `LockToken`, which one thread at a time can do.
unsafe impl<T: Send> Sync for Locked<T> {}

impl<T: Copy> Locked<T> {
    pub fn get(&self, _: &LockToken) -> T {
        self.0.get()
    }

    pub fn set(&self, _: &LockToken, value: T) {
        self.0.set(value);
    }

    pub fn replace(&self, _: &LockToken, value: T) -> T {
        self.0.replace(value)
    }

    pub fn update(&self, token: &LockToken, change: impl FnOnce(T) -> T) {
        self.set(token, change(self.get(token)));
    }
}

/// A `bool` that the hook reads with no lock, and no call.
pub(super) struct Flag(AtomicUsize);

impl Flag {
    #[inline(always)]
    pub fn get(&self) -> bool {
        load_acquire(&self.0) != 0
    }

    pub fn set(&self, value: bool) {
        store_release(&self.0, value.into());
    }
}

/// The same for an `Option<&'static T>`.
pub(super) struct Link<T: 'static>(AtomicUsize, PhantomData<&'static mut T>);

impl<T> Link<T> {
    #[inline(always)]
    pub fn get(&self) -> Option<&'static T> {
        let pointer = load_acquire(&self.0) as *const T;
        // SAFETY: it is null or the address of a `&'static T`, and `None` is laid out as null.
        unsafe { std::mem::transmute::<*const T, Option<&'static T>>(pointer) }
    }

    pub fn set(&self, target: Option<&'static T>) {
        let address = target.map_or(0, |target| &raw const *target as usize);
        store_release(&self.0, address);
    }
}
