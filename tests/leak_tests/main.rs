//! `#[heaplens::test]` and scopes, as a user meets them.
//!
//! A test that must fail is ignored, and the test beside it runs it in a child process.

#![cfg(any(
    all(target_arch = "x86_64", any(target_os = "linux", windows)),
    all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
))]
#![deny(unsafe_code)]

mod asynchronous;
mod baselines;
mod budgets;
mod destructors;
mod evidence;
#[cfg(windows)]
#[allow(unsafe_code)]
mod fiber_storage;
#[allow(unsafe_code)]
mod fresh;
mod harness;
mod heaps;
#[cfg(target_os = "linux")]
mod limits;
mod live_blocks;
mod neighbours;
mod pools;
mod repeating;
mod scopes;
mod shapes;
mod stale;
mod support;
mod suppressions;
// Only Linux lists what the kernel will hand back, without which no task is called stuck.
#[cfg(target_os = "linux")]
mod tasks;
mod threads;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
