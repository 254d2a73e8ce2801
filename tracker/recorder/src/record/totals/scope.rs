//! The table of a scope that has asked for one. Its threads share it, so its peak is exact.

use super::Totals;
use super::table::Table;

pub(in crate::record) struct ScopeTotals {
    /// The id of the scope that it counts for now.
    pub scope: u64,
    table: Table,
    live_bytes: isize,
    peak: usize,
    pub peak_tick: u32,
}

impl ScopeTotals {
    pub const fn new() -> Self {
        Self {
            scope: 0,
            table: Table::EMPTY,
            live_bytes: 0,
            peak: 0,
            peak_tick: 0,
        }
    }

    /// Empties it for another scope. A small table keeps its memory, so that a loop maps none.
    pub fn reuse(&mut self, scope: u64) {
        if self.table.has_grown() {
            self.table = Table::EMPTY;
        }
        self.table.clear();
        (self.scope, self.live_bytes, self.peak) = (scope, 0, 0);
        self.peak_tick = crate::os::coarse_tick();
    }

    pub fn change(&mut self, change: &Totals) {
        self.table.row(change.stack).change(change, self.peak);
        let growth = change.bytes.wrapping_sub(change.freed_bytes);
        self.live_bytes = self.live_bytes.wrapping_add(growth as isize);
        if self.live_bytes > self.peak as isize {
            (self.peak, self.peak_tick) = (self.live_bytes as usize, crate::os::coarse_tick());
        }
    }

    pub fn row_count(&self) -> usize {
        self.table.len()
    }

    pub fn for_each_row(&self, visit: &mut dyn FnMut(&Totals)) {
        self.table.for_each(self.peak, visit);
    }
}
