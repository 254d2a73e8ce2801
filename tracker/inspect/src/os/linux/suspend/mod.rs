//! Stops the other threads with a signal, and clones the process into a child that serves its
//! memory. While threads are stopped nothing may allocate, since one may hold the allocator's lock.

mod activity;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod arch;
pub(crate) mod capture_lock;
pub(crate) mod child;
mod delivery;
mod restart;
mod signal;
pub(crate) mod stop;
pub(crate) mod sys;
pub(crate) mod tasks;

pub(crate) use arch::{RED_ZONE, STACK_POINTER, saved_registers, thread_pointer};
pub use heaplens_recorder::os::registers::CallerRegisters;
pub(crate) use signal::{Answer, BlockedSignals};

/// The registers of one thread.
#[derive(Clone, Default)]
pub(crate) struct Registers {
    pub instruction_pointer: u64,
    /// By DWARF number.
    pub general: Vec<u64>,
    pub vector: Vec<u64>,
}

/// Reads that many words of the cloned process, or as many as are readable.
pub(crate) type ReadWords<'a> = &'a dyn Fn(u64, usize) -> Vec<u64>;
