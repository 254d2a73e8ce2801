//! What the heap graph needs of a system. `linux`, `macos` and `windows` each have these files, and
//! `system` is the one that this is built for.
//!
//! | File | Gives |
//! |---|---|
//! | `modules` | `Modules`: the loaded code, statics and constants, and each thread's thread-locals |
//! | `regions` | the [`Region`]s of the address space, and which of their pages were ever touched |
//! | `memory` | `read`, which cannot crash |
//! | `threads` | `Stopper`, which stops and resumes the other threads, and the calling [`Thread`] |
//! | `heap` | `Heap`, the system's allocator, with the [`Chunk`]s that it tells of |
//!
//! What is called while threads are stopped must not allocate, since one may hold the allocator's lock.
//!
//! Linux can clone the process instead, which needs only `modules`. Its other four are built with
//! `--cfg heaplens_as_macos`, to run the capture of macOS where there is no Mac.

// Each system and each way of capturing leaves some of this unused.
#![allow(dead_code)]

use std::ops::Range;

use heaplens_analysis::model::address_map::RegionKind;

/// Reads that many words of the captured process, or as many as are readable.
pub(crate) type ReadWords<'a> = &'a dyn Fn(u64, usize) -> Vec<u64>;

/// The DWARF number of the register.
pub(crate) const STACK_POINTER: usize = if cfg!(target_arch = "x86_64") { 7 } else { 31 };

/// The registers of one thread.
#[derive(Clone, Default)]
pub(crate) struct Registers {
    pub instruction_pointer: u64,
    /// By DWARF number.
    pub general: Vec<u64>,
    pub vector: Vec<u64>,
}

pub(crate) struct Thread {
    pub id: u64,
    /// The address from which the thread finds its thread-locals.
    pub thread_pointer: u64,
    /// The values of its keys.
    pub control_block: Range<u64>,
    pub registers: Registers,
}

#[derive(Clone)]
pub(crate) struct Region {
    pub range: Range<u64>,
    /// `Heap` and `Own` only where the system knows.
    pub kind: RegionKind,
    /// Such as `rw-p`.
    pub permissions: [u8; 4],
}

/// A part of the system's heap.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub range: Range<u64>,
    /// If not, only those chunks within it are that say so.
    pub is_in_use: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Activity {
    Running,
    /// In a call that may end by itself, such as a sleep.
    InCall,
    /// It waits to be given work.
    Idle,
}
