//! The crate that is linked into each program to install the tracker.
//!
//! | `cfg` | Adds |
//! |---|---|
//! | `own_allocator` | the tracker in front of the program's allocator, and not of the system's |
//! | `native` | the tracking of `malloc` |
//! | `harness` | the crate `test`, with every test a leak test |
//! | `doctest_process` | the whole process as a leak test |
//! | `own_copy` | nothing, but says that `heaplens` is the project's |

#![cfg_attr(harness, feature(test))]

#[doc(hidden)]
pub use heaplens::__private;

#[cfg(not(own_allocator))]
#[global_allocator]
static ALLOCATOR: heaplens::Tracker = heaplens::Tracker::system();

#[cfg(own_allocator)]
mod own_allocator;

#[cfg(native)]
heaplens::track_native!();

#[cfg(any(harness, doctest_process))]
heaplens::__announce_test!();

#[cfg(harness)]
extern crate test as libtest;
#[cfg(harness)]
mod harness;
#[cfg(harness)]
pub use {
    harness::{test_main_env_args, test_main_static},
    libtest::*,
};

#[cfg(doctest_process)]
mod doctest;
