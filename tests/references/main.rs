//! Types, paths to root and lost blocks, in programs whose heap is known by construction.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod held;
mod kinds;
mod lost;
mod paths;
mod previews;
mod service;
mod support;
mod tasks;
mod waste;
mod zoo;

#[global_allocator]
static TRACKER: heaplens::Tracker = heaplens::Tracker::system();
