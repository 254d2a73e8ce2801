//! The recorder: everything that runs inside the allocator.
//!
//! `tracker` calls the wrapped allocator and then `hook`, which gets the call stack's site from
//! `unwind` and stores a record in `live`. A snapshot reads the tables through [`LockedRecorder`].
//!
//! | Term | Meaning |
//! |---|---|
//! | block, record | a live allocation, and its size, stack, owner and time |
//! | site | a stack that allocates, as one thread knows it |
//! | totals | what a stack has allocated and freed, and what it held at the peak |
//! | owner | a thread in a scope, or in none |
//! | epoch | the number of snapshots taken before a block was allocated |
//! | move | a block that is inside `realloc` |
//! | mark | a block that a custom allocator reports in its named heap |
//! | own, unlisted | a block of heaplens, or of `untracked` code; no snapshot lists either |
//!
//! # Invariants
//!
//! - Nothing here allocates through the global allocator, panics, or takes a lock other than
//!   `lock::Lock`.
//! - A record is removed before its block is freed, since another thread may get the address.
//! - A thread holds a lock only in the modes `Busy` and `Forking`. So a signal handler that
//!   allocates can tell whether it is safe to take one.
//! - The lock order is `OWNERS`, `MODULES`, `RULES`, `STACKS`, shards by ascending index,
//!   and then `REGIONS` or one table of totals. None is held while unwinding or while the wrapped allocator runs.
//!
//! Users build this crate at opt-level 0, where every method of a slice, an iterator or an atomic
//! is a real call. So the few functions that run for each allocation are not generic and use plain
//! integers and pointers.

pub mod alarm;
mod all_locks;
#[cfg_attr(not(target_os = "linux"), path = "no_block_log.rs")]
pub mod block_log;
mod flags;
mod fork;
mod heaps;
mod hook;
mod interposer;
mod intrinsics;
#[cfg(test)]
mod intrinsics_tests;
mod live;
mod live_bytes;
mod local;
mod lock;
mod mappings;
mod memory;
mod modules;
#[cfg_attr(
    not(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    )),
    path = "no_native.rs"
)]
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
mod quarantine;
mod reallocs;
mod sampling;
mod scopes;
mod sites;
mod stacks;
mod status;
mod totals;
mod tracker;
mod unwind;

pub use all_locks::{LockedRecorder, is_unlocked, stack_of_block};
pub use flags::tracks_native;
pub use heaps::{
    FIRST_NAMED, HeapKey, HeapRecord, HeapSource, MisuseKind, MisuseRecord, NATIVE, Returned,
    TaggedStack, free_within, hand_out, hand_outs, take_back,
};
pub use interposer::Interposer;
pub use live::{Record, for_each_block_rolling};
pub use live_bytes::{Levels, levels, raise_peak};
pub use local::{is_installed, is_tracked, own_memory, unlisted, user_memory};
pub use mappings::own_mappings;
pub use memory::{OwnPages, own_bytes};
pub use modules::{NO_MODULE, all_modules};
pub use owners::{ConcurrentThreads, OwnerRecord, ScopeRecord, ScopeUsage, ThreadRecord};
pub use quarantine::enable_quarantine;
pub use reallocs::HeldReallocs;
pub use sampling::{sample_interval, start_sampling};
pub use scopes::{
    Entered, Reserved, ScopeHandle, concurrent_threads, current_scope_id, current_thread_id,
    name_at_exit,
};
pub use stacks::{GAP, Node};
pub use status::{STATUS, has_started, is_forked_child};
pub use totals::{ScopePart, Totals};
pub use tracker::Tracker;
