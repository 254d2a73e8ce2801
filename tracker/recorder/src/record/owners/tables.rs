//! Lends tables of totals to the scopes that ask for one.
//!
//! A table can still be read once its scope has ended: until its thread has ended `KEPT_BY_THREAD`
//! more such scopes or, if that thread has exited, until all threads together have `KEPT_IN_ALL`.

use super::{Owners, ScopeRecord, owner_at};
use crate::record::lock::Lock;
use crate::record::totals::{ScopeTotals, Totals};

const KEPT_BY_THREAD: usize = 16;
const KEPT_IN_ALL: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Loan {
    table: &'static Lock<ScopeTotals>,
    scope: u64,
    /// The thread that opened the scope.
    thread: u64,
    is_returned: bool,
}

impl Owners {
    /// Call it before a thread enters `scope`.
    pub fn lend_table(&mut self, scope: &ScopeRecord, thread: u64) -> Option<()> {
        let at = match self.reusable_loan(thread) {
            Some(at) => at,
            None => {
                let place = self.arena.take::<Lock<ScopeTotals>>(1)?;
                // SAFETY: the arena's memory is ours for ever.
                let table = unsafe {
                    place.write(Lock::new(ScopeTotals::new()));
                    place.as_ref()
                };
                self.loans.push(Loan {
                    table,
                    scope: 0,
                    thread,
                    is_returned: true,
                })?;
                self.loans.len() - 1
            }
        };
        let loan = &mut self.loans[at];
        (loan.scope, loan.thread, loan.is_returned) = (scope.id(), thread, false);
        loan.table.lock().reuse(scope.id());
        scope.table.set(Some(loan.table));
        scope.is_within_table.set(true);
        Some(())
    }

    /// The list has the returned loans in the order of their return.
    fn reusable_loan(&self, thread: u64) -> Option<usize> {
        let returned = || (self.loans.iter().enumerate()).filter(|(_, loan)| loan.is_returned);
        let mut own = returned().filter(|(_, loan)| loan.thread == thread);
        let oldest = own.next().filter(|_| own.nth(KEPT_BY_THREAD - 1).is_some());
        let of_exited = || {
            let mut spare = returned().take(self.loans.len().saturating_sub(KEPT_IN_ALL));
            spare.find(|(_, loan)| !self.is_running(loan.thread))
        };
        Some(oldest.or_else(of_exited)?.0)
    }

    /// For a scope whose last handle is gone.
    pub(super) fn return_table(&mut self, scope: &ScopeRecord) {
        if scope.table.get().is_some()
            && let Some(at) = self.loan_of(scope.id())
        {
            scope.table.set(None);
            self.loans[at].is_returned = true;
            self.loans[at..].rotate_left(1);
        }
    }

    fn loan_of(&self, scope: u64) -> Option<usize> {
        self.loans.iter().rposition(|loan| loan.scope == scope)
    }

    pub fn table_of(&self, scope: u64) -> Option<&'static Lock<ScopeTotals>> {
        Some(self.loans[self.loan_of(scope)?].table)
    }
}

/// Whether a scope of this scoped owner may have a table.
#[inline(always)]
pub fn is_within_table(owner: u32) -> bool {
    matches!(owner_at(owner).scope(), Some(scope) if scope.is_within_table.get())
}

/// Counts in the tables of the owner's scopes. Only under a shard's lock.
#[cold]
pub fn change_tables(owner: u32, change: &Totals) {
    let owner = owner_at(owner);
    let (mut next, mut is_inherited) = (owner.scope(), owner.is_inherited());
    while let Some(scope) = next {
        if let Some(table) = scope.table.get()
            && !scope.has_ended()
        {
            let mut table = table.lock();
            // It may have been lent to another scope since it was looked up.
            if table.scope == scope.id() {
                table.change(change, is_inherited);
            }
        }
        is_inherited |= scope.has_shared_opener();
        next = scope.parent();
    }
}
