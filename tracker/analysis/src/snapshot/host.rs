//! What an analysis needs of the process that it runs in.

use std::sync::OnceLock;

use crate::model::names::Names;
use crate::model::stacks::{StackId, Stacks};
use crate::model::types::Types;

/// Supplied by the caller, so that this crate touches no process.
pub struct Host {
    /// Runs a closure so that its allocations are left out of every snapshot.
    pub in_own_memory: fn(&mut dyn FnMut()),
    /// Whether so many more bytes fit. The estimate is only worked out under a limit on memory.
    pub has_memory_for: fn(&dyn Fn() -> u64) -> bool,
    /// Reads debug info, for stacks that were recorded in this process.
    pub names: fn(&Stacks, &[StackId]) -> Names,
    /// The same for the types that those stacks allocate.
    pub types: fn(&Stacks, &[StackId]) -> Types,
}

/// The process has a limit on memory that leaves too little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not enough memory is left for a snapshot")]
pub struct OutOfMemory;

impl Host {
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let (mut work, mut result) = (Some(work), None);
        (self.in_own_memory)(&mut || result = work.take().map(|work| work()));
        result.expect("the work has run")
    }

    pub fn require_memory(&self, bytes: impl Fn() -> u64) -> Result<(), OutOfMemory> {
        self.run(|| (self.has_memory_for)(&bytes))
            .then_some(())
            .ok_or(OutOfMemory)
    }
}

/// A value that is computed on first use, in heaplens's own memory.
pub struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    pub fn get_or(&self, host: &Host, compute: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| {
            host.run(|| {
                // Computed outside the lock: a child forked meanwhile would wait for it for ever.
                let value = compute();
                self.0.get_or_init(|| value)
            })
        })
    }
}
