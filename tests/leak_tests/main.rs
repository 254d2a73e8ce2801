//! `#[heaplens::test]` and scopes, as a user meets them.
//!
//! A test that must fail is ignored, and the test beside it runs it in a child process.

#![cfg(target_os = "linux")]
#![deny(unsafe_code)]

mod asynchronous;
mod baselines;
mod budgets;
mod destructors;
mod evidence;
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
mod tasks;
mod threads;

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
