//! Makes the process of a doctest a leak test. The linker needs `--wrap=main`.

use std::ffi::{c_char, c_int};

use heaplens::__private::{Caller, injected};

/// Lists the program's doctests: for each its number if they are merged, its file, its line, and a name.
#[macro_export]
macro_rules! doctests {
    ($($number:pat => $doctest:expr,)*) => {
        const _: () = {
            #[unsafe(no_mangle)]
            #[allow(unreachable_patterns)]
            fn heaplens_doctest(
                number: ::core::option::Option<usize>,
            ) -> ::core::option::Option<(&'static str, usize, &'static str)> {
                match number {
                    $($number => ::core::option::Option::Some($doctest),)*
                    _ => ::core::option::Option::None,
                }
            }
        };
    };
}

// SAFETY: `doctests!` defines the function with this signature.
unsafe extern "Rust" {
    safe fn heaplens_doctest(number: Option<usize>) -> Option<(&'static str, usize, &'static str)>;
}

unsafe extern "C" {
    fn __real_main(count: c_int, arguments: *const *const c_char) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: it is the program's `main`, called once, with what the C runtime gave for it.
    let main = || unsafe { __real_main(count, arguments) };
    // A program of merged doctests starts itself once for each, with its number in this variable.
    let number = std::env::var("RUSTDOC_DOCTEST_RUN_NB_TEST").ok();
    match heaplens_doctest(number.and_then(|number| number.parse().ok())) {
        Some((file, line, name)) => {
            let line = line as u32;
            injected::run_doctest(name, Caller { file, line }, &main)
        }
        None => main(),
    }
}
