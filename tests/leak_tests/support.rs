//! Runs ignored tests of this binary in a child process.

use std::env;
use std::hint::black_box;
use std::process::Command;

pub use heaplens_tests::repetitions;
use heaplens_tests::{command, outcome};

/// Loses one block of this size.
#[inline(never)]
pub fn lose(bytes: usize) {
    std::mem::forget(black_box(vec![0u8; bytes]));
}

/// Overwrites the stack that the caller's earlier calls used, since a stale pointer on a running
/// thread's stack counts as a holder.
#[inline(never)]
pub fn wipe_dead_frames() {
    black_box(&mut [0u8; 1 << 14]);
}

/// This binary, running its ignored tests too, as `cargo test` would.
pub fn harness() -> Command {
    let mut harness = command(env::current_exe().unwrap());
    harness.arg("--include-ignored").env("RUST_BACKTRACE", "0");
    for name in ["NEXTEST", "NEXTEST_TEST_NAME", "RUST_TEST_NOCAPTURE"] {
        harness.env_remove(name);
    }
    harness
}

pub fn only(test: &str) -> Command {
    let mut harness = harness();
    harness.args(["--exact", test]);
    harness
}

/// Runs one test, which must fail with a message that has all of `parts`.
#[track_caller]
pub fn fails(test: &mut Command, parts: &[&str]) -> String {
    ends(test, "0 passed; 1 failed", parts)
}

#[track_caller]
pub fn passes(test: &mut Command, parts: &[&str]) -> String {
    ends(test, "1 passed; 0 failed", parts)
}

#[track_caller]
pub fn ends(tests: &mut Command, tally: &str, parts: &[&str]) -> String {
    let (_, output) = outcome(tests);
    for part in [&format!(". {tally};").as_str()].into_iter().chain(parts) {
        assert!(output.contains(part), "no `{part}` in\n{output}");
    }
    print!("{output}");
    output
}

/// Declares a test that must fail, and one of the same name that checks its message.
macro_rules! must_fail {
    ($parts:expr, $(#[$attribute:meta])* $(async $($is_async:lifetime)?)? fn $name:ident() $(-> $output:ty)? $body:block) => {
        mod $name {
            #[allow(unused_imports)]
            use super::*;

            $(#[$attribute])*
            #[ignore = "fails on purpose"]
            $($($is_async)? async)? fn planted() $(-> $output)? $body

            #[test]
            fn fails() {
                let (_, module) = module_path!().split_once("::").unwrap();
                let test = format!("{module}::planted");
                $crate::support::fails(&mut $crate::support::only(&test), &$parts);
            }
        }
    };
}
pub(crate) use must_fail;
