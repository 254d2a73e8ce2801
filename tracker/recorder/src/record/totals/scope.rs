//! The totals of a scope that has asked for them. Its threads share them, so its peak is exact.

use super::Totals;
use super::table::Table;
use crate::record::status::STATUS;

/// Which totals of a scope to read.
#[derive(Clone, Copy)]
pub struct ScopePart {
    pub scope: u64,
    /// Whether the threads that only inherited the scope are left out.
    pub is_of_entered: bool,
}

pub(in crate::record) struct ScopeTotals {
    /// The id of the scope that it counts for now.
    pub scope: u64,
    of_all: Part,
    of_entered: Part,
}

pub(in crate::record) struct Part {
    table: Table,
    live_bytes: isize,
    peak: usize,
    pub peak_tick: u32,
}

impl ScopeTotals {
    pub const fn new() -> Self {
        Self {
            scope: 0,
            of_all: Part::new(),
            of_entered: Part::new(),
        }
    }

    /// Empties it for another scope.
    pub fn reuse(&mut self, scope: u64) {
        self.scope = scope;
        self.of_all.clear();
        self.of_entered.clear();
    }

    pub fn change(&mut self, change: &Totals, is_inherited: bool) {
        self.of_all.change(change);
        if !is_inherited {
            self.of_entered.change(change);
        }
    }

    pub fn part(&self, which: ScopePart) -> &Part {
        if which.is_of_entered {
            &self.of_entered
        } else {
            &self.of_all
        }
    }
}

impl Part {
    const fn new() -> Self {
        Self {
            table: Table::EMPTY,
            live_bytes: 0,
            peak: 0,
            peak_tick: 0,
        }
    }

    /// A small table keeps its memory, so that a loop maps none.
    fn clear(&mut self) {
        if self.table.has_grown() {
            self.table = Table::EMPTY;
        }
        self.table.clear();
        (self.live_bytes, self.peak, self.peak_tick) = (0, 0, crate::os::coarse_tick());
    }

    fn change(&mut self, change: &Totals) {
        if !self.table.change(change, self.peak) {
            STATUS.miss_allocation();
        }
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
