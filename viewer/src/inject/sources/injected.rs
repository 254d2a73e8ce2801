//! The crate that is linked into each program to install the tracker.
//!
//! | `cfg` | Adds |
//! |---|---|
//! | `own_allocator` | the tracker in front of the program's allocator, and not of the system's |
//! | `native` | the tracking of `malloc` |
//! | `harness` | the crate `test`, with every test a leak test |
//! | `doctest_process` | a macro that makes the whole process a leak test |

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

/// Makes the process a leak test of the doctest near this line, or with `None` of one of
/// many merged ones. The linker needs `--wrap=main`.
#[cfg(doctest_process)]
#[macro_export]
macro_rules! doctest {
    ($file:expr, $line:expr) => {
        const _: () = {
            use ::core::ffi::{c_char, c_int};

            unsafe extern "C" {
                fn __real_main(count: c_int, arguments: *const *const c_char) -> c_int;
            }

            #[unsafe(no_mangle)]
            unsafe extern "C" fn __wrap_main(
                count: c_int,
                arguments: *const *const c_char,
            ) -> c_int {
                // SAFETY: it is the program's `main`, called once, with what the C runtime gave for it.
                $crate::run_doctest($file, $line, &|| unsafe { __real_main(count, arguments) })
            }
        };
    };
}

#[cfg(doctest_process)]
#[doc(hidden)]
pub fn run_doctest(
    file: &'static str,
    line: Option<u32>,
    main: &dyn Fn() -> std::ffi::c_int,
) -> std::ffi::c_int {
    // A program of merged doctests starts itself once for each, with its number in this variable.
    let number = || {
        std::env::var("RUSTDOC_DOCTEST_RUN_NB_TEST")
            .ok()?
            .parse()
            .ok()
    };
    match line.or_else(number) {
        Some(line) => __private::injected::run_doctest(__private::Caller { file, line }, main),
        None => main(),
    }
}
