//! One thread's table, which the hook changes on each allocation and free.

use super::table::Table;
use super::{NO_STACK, SHARED, Totals};
use crate::record::intrinsics::{deref, deref_mut};
use crate::record::live_bytes::peak;
use crate::record::sites::Site;

/// A thread with more stacks, or with no memory for them, moves its rows to the shared table, and starts again.
const MAX_ROWS: usize = (1 << 16) - 1;

/// How a block's life ended.
#[derive(Clone, Copy)]
pub(in crate::record) enum Ending {
    Plain,
    /// Its free was the thread's next call after its allocation.
    Temporary,
    /// The thread has just allocated one of about twice its size at the same stack, as a hash table does.
    Outgrown,
}

pub(in crate::record) struct ThreadTotals {
    pub(super) table: Table,
    /// If the thread's last call was an allocation, the offset of its row; else 0.
    last_row: usize,
    last_address: usize,
    /// 0 after a `realloc`, whose growth is counted already.
    last_size: u64,
}

impl ThreadTotals {
    pub fn new() -> Option<Self> {
        Some(Self {
            table: Table::new()?,
            last_row: 0,
            last_address: 0,
            last_size: 0,
        })
    }

    /// Whether the site knows its row, as `count_allocation` needs.
    #[inline(always)]
    pub fn has_row(&self, site: &Site) -> bool {
        // SAFETY: a site's offset is of its own workspace's table, so it leads to a row.
        unsafe { deref((self.table.start + site.row) as *const Totals).stack == site.stack }
    }

    /// Returns false if our memory ran out. Only under a shard's lock, as are all that follow.
    #[cold]
    pub fn give_row(&mut self, site: &mut Site) -> bool {
        let has_shared_row = SHARED.lock().offset(site.stack) != 0;
        site.row = if has_shared_row {
            self.offset(site.stack)
        } else {
            0
        };
        has_shared_row || site.stack == NO_STACK
    }

    fn offset(&mut self, stack: u32) -> usize {
        let offset = match self.table.len() {
            // SAFETY: a thread's table has memory from the start.
            MAX_ROWS => unsafe { self.table.find(stack) },
            _ => self.table.offset(stack),
        };
        if offset != 0 || stack == NO_STACK {
            return offset;
        }
        let (mut shared, peak) = (SHARED.lock(), peak());
        (self.table).for_each(peak, &mut |row| _ = shared.change(row, peak));
        self.table.clear();
        self.last_row = 0;
        self.table.offset(stack)
    }

    /// `row` is the offset that a site knows.
    #[inline(always)]
    pub fn count_allocation(&mut self, row: usize, address: usize, size: u64) {
        self.last_row = row;
        self.last_address = address;
        self.last_size = size;
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        let row = unsafe { deref_mut((self.table.start + row) as *mut Totals) };
        row.catch_up(peak());
        row.bytes = row.bytes.wrapping_add(size);
        row.blocks += 1;
    }

    /// Follows `count_allocation` for the new block.
    #[inline(always)]
    pub fn count_reallocation(&mut self, old_size: u64, size: u64, has_moved: bool) {
        self.last_size = 0;
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        let row = unsafe { deref_mut((self.table.start + self.last_row) as *mut Totals) };
        row.add_reallocation(old_size, size, has_moved);
    }

    /// The offset of the stack's row, or 0 if the thread has none yet.
    #[inline(always)]
    pub fn find(&self, stack: u32) -> usize {
        // SAFETY: an offset leads to a row, and a thread's table has memory from the start.
        unsafe {
            if deref((self.table.start + self.last_row) as *const Totals).stack == stack {
                return self.last_row;
            }
            self.table.find(stack)
        }
    }

    /// As `find`, but adds the row.
    #[inline(always)]
    pub fn find_or_add(&mut self, stack: u32) -> usize {
        match self.find(stack) {
            0 => self.offset(stack),
            row => row,
        }
    }

    /// `row` is the offset of the block's stack, and `lifetime` is in ticks.
    #[inline(always)]
    pub fn count_free(&mut self, row: usize, address: usize, size: u64, lifetime: u32) -> Ending {
        let follows_allocation = row == self.last_row;
        self.last_row = 0;
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        let row = unsafe { deref_mut((self.table.start + row) as *mut Totals) };
        row.catch_up(peak());
        row.freed_bytes = row.freed_bytes.wrapping_add(size);
        row.frees = row.frees.wrapping_add(1);
        if lifetime != 0 {
            row.lifetimes = row.lifetimes.wrapping_add(lifetime as u64);
            if lifetime > row.longest_lifetime {
                row.longest_lifetime = lifetime;
            }
        }
        if !follows_allocation {
            Ending::Plain
        } else if address == self.last_address {
            row.temporaries += 1;
            Ending::Temporary
        } else {
            self.count_replacement(row, size)
        }
    }

    /// For a block of `size` that is freed just after the next was allocated at its stack. A
    /// variable that is assigned again does that too, but its sizes also fall.
    #[inline(always)]
    fn count_replacement(&self, row: &mut Totals, size: u64) -> Ending {
        let (new, had_shrunk) = (self.last_size, row.has_shrunk);
        row.has_shrunk = new < size;
        if had_shrunk || new <= size + size / 2 || new > 2 * size {
            return Ending::Plain;
        }
        row.growths += 1;
        Ending::Outgrown
    }

    /// For a table that passes to another thread.
    pub fn forget_last_call(&mut self) {
        self.last_row = 0;
    }

    pub fn change(&mut self, change: &Totals) {
        let row = self.find_or_add(change.stack);
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        unsafe { deref_mut((self.table.start + row) as *mut Totals) }.change(change, peak());
    }
}
