//! With `extern crate loom_std as std`, a crate's source files run under loom unchanged.
//!
//! loom's own types cannot be statics or be made of zeroed pages, and the recorder's are. So the
//! types here have std's layout, and an execution pairs each address with one of loom's objects.
//!
//! | loom sees | and does not see |
//! |---|---|
//! | `load`, `store` and `swap` of an `AtomicUsize`, with their orderings | other atomic operations, which take effect at once: the recorder only counts with them |
//! | each `UnsafeCell::get` in a static or in `model::map`'s pages, as a write | cells on a stack or in a thread-local, and plain fields |

#![cfg(target_os = "linux")]

mod execution;
pub mod model;

pub use std::*;

/// std's, but for `UnsafeCell`.
pub mod cell {
    pub use std::cell::*;

    /// Fails the model if two threads reach into it with no order between them.
    #[repr(transparent)]
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub const fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }

        pub fn get(&self) -> *mut T {
            crate::execution::use_cell(self.0.get().cast(), size_of::<T>());
            self.0.get()
        }
    }
}

/// std's, but for `spin_loop`.
pub mod hint {
    pub use std::hint::*;

    pub use crate::execution::wait as spin_loop;
}

/// std's, but for `yield_now`.
pub mod thread {
    pub use std::thread::*;

    pub use crate::execution::wait as yield_now;
}

/// std's, but for `AtomicUsize`.
pub mod sync {
    pub use std::sync::*;

    pub mod atomic {
        pub use std::sync::atomic::*;

        use crate::execution::{load, save_if_static, swap};

        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub struct AtomicUsize(std::sync::atomic::AtomicUsize);

        impl AtomicUsize {
            pub const fn new(value: usize) -> Self {
                Self(std::sync::atomic::AtomicUsize::new(value))
            }

            pub fn load(&self, order: Ordering) -> usize {
                load(&self.0, order)
            }

            /// loom leaves a plain store unordered against another thread's swap, and then lets a
            /// later swap read the older of the two, which no processor does.
            pub fn store(&self, value: usize, order: Ordering) {
                self.swap(value, order);
            }

            pub fn swap(&self, value: usize, order: Ordering) -> usize {
                swap(self, value, order)
            }
        }

        impl std::ops::Deref for AtomicUsize {
            type Target = std::sync::atomic::AtomicUsize;

            fn deref(&self) -> &Self::Target {
                save_if_static(self.0.as_ptr().cast(), size_of::<Self>());
                &self.0
            }
        }
    }
}
