//! What must work on every platform, through the public API. `.ci/platforms` runs it on each.

#![forbid(unsafe_code)]

mod checks;
mod leak_tests;
mod process;
mod snapshots;
mod threads;

use std::env;
use std::hint::black_box;
use std::process::Command;

use heaplens::Frame;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

const HAS_HEAP_GRAPH: bool = cfg!(any(
    all(target_arch = "x86_64", any(target_os = "linux", windows)),
    all(
        target_arch = "aarch64",
        any(target_os = "linux", target_os = "macos")
    )
));

const LOSING_LINE: u32 = line!() + 3;
#[inline(never)]
fn lose(bytes: usize) {
    std::mem::forget(black_box(vec![1u8; bytes]));
}

/// This crate's functions on a stack, innermost first.
fn own_functions<'a>(frames: impl Iterator<Item = Frame<'a>>) -> Vec<&'a str> {
    let own = frames.filter_map(|frame| frame.function()?.strip_prefix("portable::"));
    own.collect()
}

/// This binary, running the ignored tests whose names contain `filter`.
fn ignored_tests(filter: &str) -> Command {
    let mut harness = heaplens_tests::command(env::current_exe().unwrap());
    harness.args(["--ignored", filter]);
    harness.env("RUST_BACKTRACE", "0");
    harness
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
}
