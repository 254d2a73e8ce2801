//! Stops the other threads with a signal, and clones the process into a child that serves its
//! memory. While threads are stopped nothing may allocate, since one may hold the allocator's lock.

mod activity;
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod arch;
pub(crate) mod child;
mod delivery;
mod process;
mod restart;
mod signal;
pub(crate) mod stop;
pub(crate) mod sys;
pub(crate) mod tasks;

pub(crate) use arch::{RED_ZONE, saved_registers, thread_pointer};
pub use heaplens_recorder::os::registers::CallerRegisters;
pub(crate) use signal::{Answer, BlockedSignals};

use crate::os::interface::{ReadWords, Registers};
