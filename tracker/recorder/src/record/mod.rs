//! The recorder: everything that runs inside the allocator.
//!
//! Code here never allocates through the global allocator, never panics, and takes no lock but
//! [`lock::Lock`]. Locks are taken in the order owners, modules, rules, stacks, shards, regions;
//! none is held while unwinding or while the wrapped allocator runs.
//!
//! Users build this crate at opt-level 0, where every method of a slice, an iterator or an atomic
//! is a real call. So the few functions that run for each allocation are not generic and use
//! plain integers and pointers.

pub mod alarm;
mod extras;
mod freeze;
mod fresh;
mod heaps;
mod hook;
mod level;
mod live;
mod local;
mod lock;
mod mappings;
mod memory;
mod modules;
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    not(target_feature = "crt-static")
))]
pub mod native;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_own_stack.rs"
)]
pub mod own_stack;
mod owners;
mod reallocs;
mod sampling;
mod scopes;
mod sites;
mod stacks;
mod status;
mod tracker;
mod unwind;
mod word;
#[cfg(test)]
mod word_tests;

pub use extras::tracks_native;
pub use freeze::{Frozen, is_unlocked, stack_of_block};
pub use fresh::use_fresh_blocks;
pub use heaps::{
    FIRST_NAMED, HeapKey, HeapRecord, HeapSource, MisuseKind, MisuseRecord, NATIVE, Returned,
    TaggedStack, free_within, hand_out, hand_outs, take_back,
};
pub use level::{Levels, levels, raise_peak};
pub use live::{Record, for_each_block_rolling};
pub use local::{is_installed, is_tracked, own_memory, unlisted, users_memory};
pub use mappings::own_mappings;
pub use memory::own_bytes;
pub use modules::{NO_MODULE, all_modules};
pub use owners::{ConcurrentThreads, OwnerRecord, ScopeRecord, ScopeUsage, ThreadRecord};
pub use reallocs::HeldReallocs;
pub use sampling::{sample_interval, start_sampling};
pub use scopes::{
    Entered, Reserved, ScopeHandle, concurrent_threads, current_scope_id, current_thread_id,
    name_at_exit,
};
pub use stacks::{GAP, Node};
pub use status::{STATUS, has_started, is_forked_child};
pub use tracker::Tracker;
