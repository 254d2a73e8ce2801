//! Types, paths to root and lost blocks, in programs whose heap is known by construction.

#![cfg(any(
    all(target_arch = "x86_64", any(target_os = "linux", windows)),
    all(target_arch = "aarch64", any(target_os = "linux", target_os = "macos"))
))]

mod held;
mod kinds;
mod lost;
mod paths;
mod previews;
mod service;
mod support;
// Only Linux lists what the kernel will hand back, without which no task is called stuck.
#[cfg(target_os = "linux")]
mod tasks;
mod waste;
mod zoo;

#[global_allocator]
static TRACKER: heaplens::Tracker = heaplens::Tracker::system();
