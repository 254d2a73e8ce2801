//! Recycles the owners, scopes and thread records that nothing names any more.

use super::{NO_OWNER, Owners, ScopeRecord, owner_at};
use crate::record::live::{LockedTable, Record};

/// The fewest new owners and scopes between two sweeps.
pub const MIN_INTERVAL: usize = 64;

impl Owners {
    /// The caller holds no shard's lock.
    pub(super) fn sweep_if_due(&mut self) {
        if self.until_sweep == 0 {
            let table = LockedTable::lock();
            let blocks = self.mark_owners_of_blocks(&table);
            // Parents come first, so each has been shortened already.
            for scope in self.scopes.iter() {
                scope.skip_unheld_parent(&self.token, &table);
            }
            drop(table);
            let owners = self.sweep_owners();
            self.sweep_scopes();
            self.sweep_threads();
            // Each new owner pays for a bounded share of the next sweep.
            let kept = owners.max(self.threads.len()).max(self.scopes.len());
            self.until_sweep = MIN_INTERVAL + kept + blocks / 64;
        }
    }

    /// Returns how many are kept.
    fn sweep_owners(&mut self) -> usize {
        for index in 0..self.owner_count {
            let owner = owner_at(index);
            if owner.thread() == 0 {
                continue;
            }
            let is_left = owner.uses.get(&self.token) == 0
                && owner.scope().is_some_and(ScopeRecord::has_ended);
            // With musl, the destructors of thread-locals run after the thread has reported its
            // exit.
            let is_inside = owner.uses.get(&self.token) != 0
                && !owner.is_inherited()
                && owner.scope().is_some_and(|scope| !scope.has_ended());
            let may_allocate = owner.is_reopened.get(&self.token)
                || is_inside
                || (self.is_running(owner.thread()) && !is_left);
            let is_needed = owner.is_needed.replace(&self.token, false) || may_allocate;
            if !is_needed && self.unused_owners.push(index).is_some() {
                self.keep_totals(owner);
                let thread = self.thread_mut(owner.thread());
                if let Some(thread) = thread.filter(|thread| thread.unscoped == index) {
                    thread.unscoped = NO_OWNER;
                }
                owner.retire(&self.token);
            }
        }
        for scope in self.scopes.iter() {
            scope.unlink_members(&self.token);
        }
        for thread in self.threads.iter_mut() {
            thread.first_scoped = NO_OWNER;
        }
        let mut kept = 0;
        let owners = (0..self.owner_count).map(owner_at);
        for owner in owners.filter(|owner| owner.thread() != 0) {
            kept += 1;
            if let Some(thread) = self.thread_mut(owner.thread()) {
                thread.is_needed = true;
            }
            if let Some(scope) = owner.scope() {
                self.link_owner(owner, scope);
                scope.is_needed.set(&self.token, true);
            }
        }
        kept
    }

    fn sweep_scopes(&mut self) {
        // Parents come first, so going backwards reaches every ancestor.
        for scope in self.scopes.iter().rev() {
            let is_needed = scope.is_needed.get(&self.token) || scope.handles.get(&self.token) != 0;
            scope.is_needed.set(&self.token, is_needed);
            if let Some(parent) = scope.parent().filter(|_| is_needed) {
                parent.is_needed.set(&self.token, true);
                scope.link_to_parent(&self.token);
            }
        }
        self.scopes.retain(|&scope| {
            let is_needed = scope.is_needed.replace(&self.token, false);
            if !is_needed {
                // If this fails, the record is only never used again.
                let _ = self.unused_scopes.push(scope);
            }
            is_needed
        });
    }

    fn sweep_threads(&mut self) {
        for index in (0..self.threads.len()).rev() {
            let thread = self.threads[index];
            if let Some(parent) = self.thread_mut(thread.parent) {
                parent.is_needed |= thread.is_needed || !thread.exited;
            }
        }
        self.threads
            .retain(|thread| thread.is_needed || !thread.exited);
        for thread in self.threads.iter_mut() {
            thread.is_needed = false;
        }
    }

    /// Returns how many blocks there are.
    fn mark_owners_of_blocks(&self, table: &LockedTable) -> usize {
        let (mut blocks, mut last) = (0, NO_OWNER);
        let mut mark = |_, record: Record| {
            blocks += 1;
            if record.owner != last && record.owner != NO_OWNER {
                last = record.owner;
                owner_at(last).is_needed.set(&self.token, true);
            }
        };
        table.for_each_block(&mut mark);
        table.for_each_moving_block(&mut mark);
        table.for_each_mark(|_, address, record| mark(address, record));
        for workspace in self.workspaces() {
            // SAFETY: workspaces are never freed, and this list changes only under a shard's lock.
            let moving_marks = unsafe { &(*workspace).backings.moving_marks };
            for moving in moving_marks.iter() {
                mark(0, moving.record);
            }
        }
        blocks
    }
}
