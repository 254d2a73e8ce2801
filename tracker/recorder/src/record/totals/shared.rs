//! What threads without a table have counted, and what the full tables of others had.
//!
//! Each stack has room here before its first block counts, so a free never needs memory. Most never
//! use it, so it is only mapped.

use super::table::Table;
use crate::record::lock::Lock;

/// It is locked only under a shard's lock.
pub(super) static SHARED: Lock<Shared> = Lock::new(Shared {
    table: Table::EMPTY,
    reserved: 0,
    highest_stack: 0,
});

pub(super) struct Shared {
    pub table: Table,
    /// No fewer than the stacks that have counted.
    reserved: usize,
    highest_stack: u32,
}

impl Shared {
    /// For a stack that is new to some thread. Returns false if our memory ran out.
    pub fn reserve_row(&mut self, stack: u32) -> bool {
        if stack > self.highest_stack {
            self.highest_stack = stack;
        }
        // Each thread asks for the same stacks again, but there are no more stacks than ids.
        if self.reserved <= self.highest_stack as usize {
            if self.table.reserve(self.reserved + 1).is_none() {
                return false;
            }
            self.reserved += 1;
        }
        true
    }
}
