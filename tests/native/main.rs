//! Programs that track `malloc` too. The hazards of `tracked` that it bears on run here again.

#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]

#[macro_use]
#[allow(dead_code)] // It is shared with more tests than these.
#[path = "../tracked/support.rs"]
mod support;

mod blocks;
#[path = "../tracked/fork.rs"]
mod fork;
#[path = "../tracked/inner.rs"]
mod inner;
#[path = "../tracked/plugins.rs"]
mod plugins;
#[path = "../tracked/threads.rs"]
mod threads;

#[global_allocator]
static ALLOC: heaplens::Tracker<inner::Chosen> = heaplens::Tracker::new(inner::Chosen);

heaplens::track_native!();
