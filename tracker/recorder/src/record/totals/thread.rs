//! One thread's table, which the hook changes on each allocation and free.

use super::pending::{Free, PendingFrees};
use super::table::Table;
use super::{NO_STACK, SHARED, Totals};
use crate::record::intrinsics::{deref, deref_mut};
use crate::record::live_bytes::peak;
use crate::record::sites::Site;

/// A thread with more stacks, or with no memory for them, moves its rows to the shared table and
/// starts again.
const MAX_ROWS: usize = (1 << 16) - 1;

/// How a block's life ended.
#[derive(Clone, Copy)]
pub(in crate::record) enum Ending {
    Plain,
    /// Its free was the thread's next call after its allocation.
    Temporary,
    /// The thread has just allocated one of about twice its size at the same stack, as a hash table
    /// does.
    Outgrown,
}

pub(in crate::record) struct ThreadTotals {
    table: Table,
    /// That of the thread's last call if it was an allocation, which the next three describe.
    last_stack: u32,
    last_row: usize,
    last_address: usize,
    /// 0 after a `realloc`, whose growth is counted already.
    last_size: u64,
    pending: PendingFrees,
}

impl ThreadTotals {
    pub fn new() -> Option<Self> {
        Some(Self {
            table: Table::new()?,
            last_stack: NO_STACK,
            last_row: 0,
            last_address: 0,
            last_size: 0,
            pending: PendingFrees::new()?,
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
        // SAFETY: a thread's table has memory from the start.
        site.row = unsafe { self.table.find(site.stack) };
        if site.row == 0 && site.stack != NO_STACK {
            if SHARED.lock().reserve_row(site.stack).is_none() {
                return false;
            }
            site.row = add_row(&mut self.table, site.stack);
        }
        true
    }

    #[inline(always)]
    pub fn count_allocation(&mut self, site: &Site, address: usize, size: u64) {
        self.last_stack = site.stack;
        self.last_row = site.row;
        self.last_address = address;
        self.last_size = size;
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        let row = unsafe { deref_mut((self.table.start + site.row) as *mut Totals) };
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

    /// Whether `count_free` may be called.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.pending.has_room()
    }

    /// `lifetime` is in ticks.
    ///
    /// # Safety
    /// `has_room` has said so, or `make_room` has come since the last free.
    #[inline(always)]
    pub unsafe fn count_free(
        &mut self,
        stack: u32,
        address: usize,
        size: u64,
        lifetime: u32,
    ) -> Ending {
        let follows_allocation = stack == self.last_stack;
        self.last_stack = NO_STACK;
        if !follows_allocation {
            // SAFETY: `pending` has a free slot, as `has_room` found or `make_room` left it.
            unsafe {
                self.pending.push(Free {
                    stack,
                    lifetime,
                    size,
                })
            };
            return Ending::Plain;
        }
        // SAFETY: an offset leads to a row, which the table's borrow covers.
        let row = unsafe { deref_mut((self.table.start + self.last_row) as *mut Totals) };
        row.catch_up(self.pending.peak);
        row.add_free(size, lifetime);
        if address != self.last_address {
            return self.count_replacement(row, size);
        }
        row.temporaries += 1;
        Ending::Temporary
    }

    /// Puts the pending frees into their rows.
    #[inline(never)]
    pub fn make_room(&mut self) {
        let (frees, peak) = (self.pending.as_slice(), self.pending.peak);
        let mut rest = frees;
        while let [free, later @ ..] = rest {
            // SAFETY: a thread's table has memory from the start.
            unsafe { self.table.prefetch_row(free.stack) };
            rest = later;
        }
        rest = frees;
        while let [free, later @ ..] = rest {
            // SAFETY: the table has memory, and an offset leads to a row, which its borrow covers.
            let row = unsafe {
                let mut offset = self.table.find(free.stack);
                if offset == 0 {
                    offset = add_row(&mut self.table, free.stack);
                    self.last_stack = NO_STACK;
                }
                deref_mut((self.table.start + offset) as *mut Totals)
            };
            if row.peak > peak {
                // It has caught up with a later peak, at which the block was gone.
                row.bytes_at_peak = row.bytes_at_peak.wrapping_sub(free.size);
                row.blocks_at_peak = row.blocks_at_peak.wrapping_sub(1);
            } else {
                row.catch_up(peak);
            }
            row.add_free(free.size, free.lifetime);
            rest = later;
        }
        self.pending.clear();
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

    /// For a table that passes to another thread, or a call that got no row.
    pub fn forget_last_call(&mut self) {
        self.last_stack = NO_STACK;
    }

    /// The stack must have had [`give_row`](Self::give_row) on some thread.
    pub fn change(&mut self, change: &Totals) {
        if self.table.len() == MAX_ROWS || !self.table.change(change, peak()) {
            super::change_shared(change);
        }
    }

    pub(super) fn row_count(&self) -> usize {
        self.table.len() + self.pending.as_slice().len()
    }

    /// Visits each row as it would be after catching up with `peak`.
    pub(super) fn for_each_row(&self, peak: usize, visit: &mut dyn FnMut(&Totals)) {
        self.table.for_each(peak, visit);
        self.pending.for_each_row(peak, visit);
    }
}

/// The offset of the stack's row, which is added if it is new. Other offsets may be out of date then.
fn add_row(table: &mut Table, stack: u32) -> usize {
    let offset = match table.len() {
        // SAFETY: a thread's table has memory from the start.
        MAX_ROWS => unsafe { table.find(stack) },
        _ => table.offset(stack),
    };
    if offset != 0 || stack == NO_STACK {
        return offset;
    }
    let (mut shared, peak) = (SHARED.lock(), peak());
    table.for_each(peak, &mut |row| _ = shared.table.change(row, peak));
    table.clear();
    table.offset(stack)
}
