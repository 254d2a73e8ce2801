//! What threads without a table have counted, and what the full tables of others had.
//!
//! Each stack has room here before its first block counts, so a free never needs memory. Most never
//! use it, so it is only mapped.

use super::table::Table;
use crate::record::lock::Lock;
use crate::record::memory::PageVec;

/// It is locked only under a shard's lock.
pub(super) static SHARED: Lock<Shared> = Lock::new(Shared {
    table: Table::EMPTY,
    has_room: PageVec::new(),
    reserved: 0,
});

pub(super) struct Shared {
    pub table: Table,
    /// A bit for each stack.
    has_room: PageVec<u64>,
    /// How many of those are set.
    reserved: usize,
}

impl Shared {
    /// `None` if our memory ran out.
    pub fn reserve_row(&mut self, stack: u32) -> Option<()> {
        let (word, bit) = (stack as usize / 64, 1 << (stack % 64));
        while self.has_room.count() <= word {
            self.has_room.push(0)?;
        }
        let bits = &mut self.has_room[word];
        if *bits & bit == 0 {
            self.table.reserve(self.reserved + 1)?;
            *bits |= bit;
            self.reserved += 1;
        }
        Some(())
    }
}
