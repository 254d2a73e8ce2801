//! Stopping the other threads, and cloning the process into a child that serves its memory.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod arch;
pub(crate) mod child;
mod delivery;
mod restart;
mod sight;
mod signal;
pub(crate) mod stop;
pub(crate) mod sys;
pub(crate) mod tasks;
pub mod turn;

pub(crate) use arch::{RED_ZONE, STACK_POINTER, saved_registers, thread_pointer};
pub use heaplens_recorder::os::linux::registers::CallerRegisters;
pub(crate) use signal::{Answer, BlockedSignals};

/// The registers of one thread.
#[derive(Clone, Default)]
pub(crate) struct Registers {
    pub instruction_pointer: u64,
    /// By DWARF number.
    pub general: Vec<u64>,
    pub vector: Vec<u64>,
}

/// Reads that many words of the frozen process, or as many as are readable.
pub(crate) type ReadWords<'a> = &'a dyn Fn(u64, usize) -> Vec<u64>;
