//! The recorder's `record` module as it is, over a std that loom watches. The models are in
//! `tests/`.

// `cargo test --lib` and `--doc` would find the library's own tests in those files.
#![cfg(all(target_os = "linux", not(test), not(doctest)))]

extern crate loom_std as std;

// The library's own build lints these, and uses all of them.
#[allow(warnings, clippy::all)]
#[path = "../../../tracker/recorder/src/os/mod.rs"]
mod real_os;
#[allow(warnings, clippy::all)]
#[path = "../../../tracker/recorder/src/record/mod.rs"]
mod record;

/// A queue only delays threads, which loom does anyway.
#[path = "../../../tracker/recorder/src/os/queue_other.rs"]
mod queue;

mod os {
    pub(crate) use std::model::map as map_pages;

    pub(crate) use crate::queue::Queue;
    pub(crate) use crate::real_os::*;

    macro_rules! lasting_thread_local {
        (static $name:ident: $type:ty = $first:expr;) => {
            static $name: std::model::LocalKey<$type> = std::model::LocalKey(|| $first);
        };
    }
    pub(crate) use lasting_thread_local;

    pub(crate) unsafe fn unmap_pages(_: *mut u8, _: usize) {}

    pub(crate) fn sleep_micros(_: u32) {
        std::thread::yield_now();
    }

    /// Loom needs the same steps in each run, so no time passes.
    pub(crate) struct Clock;

    impl Clock {
        pub const NEW: Self = Self;

        pub fn prepare() {}

        pub fn is_current(&self) -> bool {
            true
        }

        pub fn last_tick(&self) -> u32 {
            0
        }

        pub fn tick(&mut self) -> u32 {
            0
        }
    }

    /// Every stack is empty.
    pub(crate) fn for_each_frame(_: &mut dyn FnMut(usize, usize) -> bool) {}

    pub(crate) fn at_thread_exit(_: fn()) {}

    pub(crate) fn around_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}
}

pub use record::Tracker;

/// A block's address and size.
pub type Block = (usize, u64);

/// What the recorder shows while it is frozen. Blocks ascend.
#[derive(Debug, Default)]
pub struct Snapshot {
    pub blocks: Vec<Block>,
    /// Those that are inside `realloc`.
    pub moving: Vec<Block>,
    pub epoch: u32,
    /// Those of `blocks` that say that they were born after the last snapshot.
    pub young: Vec<Block>,
    /// How many blocks the threads have ever counted.
    pub allocations: u64,
}

/// Makes the calls that a capture does.
pub fn snapshot() -> Snapshot {
    let mut recorder = record::LockedRecorder::new().unwrap();
    let mut seen = Snapshot {
        epoch: recorder.next_epoch(),
        ..Snapshot::default()
    };
    recorder.for_each_moving_block(|address, record| seen.moving.push((address, record.size)));
    recorder.for_each_block(|address, record| {
        seen.blocks.insert(0, (address, record.size));
        if record.epoch == seen.epoch {
            seen.young.insert(0, (address, record.size));
        }
    });
    recorder.for_each_row(None, &mut |row| seen.allocations += row.blocks);
    seen.moving.sort_unstable();
    assert_eq!(recorder.block_count(), seen.blocks.len());
    seen
}

/// What a walk that locks one shard at a time meets, ascending.
pub fn rolling_walk() -> Vec<Block> {
    let mut blocks = Vec::new();
    record::for_each_block_rolling(|address, record| blocks.push((address, record.size))).unwrap();
    blocks.sort_unstable();
    blocks
}
