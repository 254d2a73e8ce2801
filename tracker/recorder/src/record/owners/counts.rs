//! The exact figures of scopes. Blocks outside every scope pay nothing for them.
//!
//! A thread that inherited a scope and still runs may be a pool that works for others too, so its
//! part is **shared** and is kept apart. Counting happens under the lock of the block's shard.

use std::iter::successors;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::fields::{LockToken, Locked};
use super::{OwnerRecord, Owners, SAMPLED, ScopeRecord, change_tables, is_within_table, owner_at};
use crate::record::sampling::count_unsampled;
use crate::record::totals::Totals;

pub(super) struct OwnerCounts {
    /// Written only by the owner's thread.
    allocations: AtomicU64,
    allocated_bytes: AtomicU64,
    frees: AtomicU64,
    freed_bytes: AtomicU64,
    peak: AtomicU64,
    /// What swept owners of the same thread allocated in nested scopes.
    swept: Locked<ScopeUsage>,
}

/// Nested scopes are included.
pub(super) struct ScopeCounts {
    /// The live bytes of the threads that entered it, and of those that inherited it.
    live_bytes: [AtomicU64; 2],
    peak_of_entered: AtomicU64,
    peak: AtomicU64,
    /// What swept owners allocated: not shared, and shared.
    swept: [Locked<ScopeUsage>; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ScopeUsage {
    pub allocations: u64,
    pub allocated_bytes: u64,
    pub live_blocks: u64,
    pub live_bytes: u64,
    pub peak_bytes: u64,
    /// Whether shared threads have allocated, and are left out.
    pub leaves_out_threads: bool,
}

impl ScopeUsage {
    /// Peaks may have been at different times, so the result's is only a lower bound.
    fn plus(self, other: Self) -> Self {
        Self {
            allocations: self.allocations + other.allocations,
            allocated_bytes: self.allocated_bytes.saturating_add(other.allocated_bytes),
            live_blocks: self.live_blocks + other.live_blocks,
            live_bytes: self.live_bytes.saturating_add(other.live_bytes),
            peak_bytes: self.peak_bytes.max(other.peak_bytes),
            leaves_out_threads: false,
        }
    }
}

impl OwnerCounts {
    fn usage(&self, token: &LockToken) -> ScopeUsage {
        // Frees are read first: while other threads work, that errs towards more live, never below
        // zero.
        let (frees, freed_bytes) = (self.frees.load(Relaxed), self.freed_bytes.load(Relaxed));
        let allocations = self.allocations.load(Relaxed);
        let allocated_bytes = self.allocated_bytes.load(Relaxed);
        let live =
            |allocated: u64, freed: u64| (allocated.wrapping_sub(freed) as i64).max(0) as u64;
        self.swept.get(token).plus(ScopeUsage {
            allocations,
            allocated_bytes,
            live_blocks: live(allocations, frees),
            live_bytes: live(allocated_bytes, freed_bytes),
            peak_bytes: self.peak.load(Relaxed),
            leaves_out_threads: false,
        })
    }

    pub fn reset(&self, token: &LockToken) {
        let blocks = [&self.allocations, &self.frees];
        let bytes = [&self.allocated_bytes, &self.freed_bytes, &self.peak];
        for count in blocks.into_iter().chain(bytes) {
            count.store(0, Relaxed);
        }
        self.swept.set(token, ScopeUsage::default());
    }
}

impl ScopeCounts {
    pub fn reset(&self, token: &LockToken) {
        let [entered, inherited] = &self.live_bytes;
        for count in [entered, inherited, &self.peak_of_entered, &self.peak] {
            count.store(0, Relaxed);
        }
        for swept in &self.swept {
            swept.set(token, ScopeUsage::default());
        }
    }
}

/// The calling thread has allocated a block under its scoped owner.
#[inline(never)]
pub fn count_allocation(owner: u32, stack: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unsampled(size, 1);
    }
    if is_within_table(owner) {
        change_tables(owner, &Totals::of_allocation(stack, size, 1));
    }
    let owner = owner_at(owner);
    let counts = &owner.counts;
    let allocations = counts.allocations.load(Relaxed) + 1;
    counts.allocations.store(allocations, Relaxed);
    let allocated_bytes = counts.allocated_bytes.load(Relaxed).wrapping_add(size);
    counts.allocated_bytes.store(allocated_bytes, Relaxed);
    let live_bytes = allocated_bytes.wrapping_sub(counts.freed_bytes.load(Relaxed));
    if live_bytes > counts.peak.load(Relaxed) {
        counts.peak.store(live_bytes, Relaxed);
    }
    add_live_bytes(owner, size);
}

#[inline(never)]
pub fn count_free(owner: u32, stack: u32, size: u64) {
    if is_within_table(owner) {
        change_tables(owner, &Totals::of_free(stack, size, 1));
    }
    count_free_reentrantly(owner, size);
}

/// Leaves the tables alone, since a signal handler's thread may hold one.
#[inline(always)]
pub fn count_free_reentrantly(owner: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unsampled(size, -1);
    }
    let owner = owner_at(owner);
    owner.counts.frees.fetch_add(1, Relaxed);
    owner.counts.freed_bytes.fetch_add(size, Relaxed);
    add_live_bytes(owner, size.wrapping_neg());
}

/// Undoes `count_allocation`, on the thread that called it.
pub fn undo_allocation(owner: u32, stack: u32, size: u64) {
    if is_within_table(owner) {
        change_tables(owner, &Totals::of_allocation(stack, size, -1));
    }
    let owner = owner_at(owner);
    owner.counts.allocations.fetch_sub(1, Relaxed);
    owner.counts.allocated_bytes.fetch_sub(size, Relaxed);
    add_live_bytes(owner, size.wrapping_neg());
}

/// Undoes `count_free`: the block lives on, with this size.
pub fn undo_free(owner: u32, stack: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unsampled(size, 1);
    }
    if is_within_table(owner) {
        change_tables(owner, &Totals::of_free(stack, size, -1));
    }
    let owner = owner_at(owner);
    owner.counts.frees.fetch_sub(1, Relaxed);
    owner.counts.freed_bytes.fetch_sub(size, Relaxed);
    add_live_bytes(owner, size);
}

#[inline(always)]
fn add_live_bytes(owner: &OwnerRecord, change: u64) {
    let (mut next, mut is_inherited) = (owner.scope(), owner.is_inherited());
    while let Some(scope) = next {
        let counts = &scope.counts;
        let own = counts.live_bytes[is_inherited as usize]
            .fetch_add(change, Relaxed)
            .wrapping_add(change);
        if change as i64 > 0 {
            let all = own.wrapping_add(counts.live_bytes[!is_inherited as usize].load(Relaxed));
            if all > counts.peak.load(Relaxed) {
                counts.peak.fetch_max(all, Relaxed);
            }
            if !is_inherited && own > counts.peak_of_entered.load(Relaxed) {
                counts.peak_of_entered.fetch_max(own, Relaxed);
            }
        }
        is_inherited |= scope.has_shared_opener();
        next = scope.parent();
    }
}

impl Owners {
    /// Whether `owner`, which is in `scope` or a nested one, inherited it and still runs.
    fn is_shared(&self, owner: &OwnerRecord, scope: &ScopeRecord) -> bool {
        let mut between = owner.scopes().take_while(|inner| inner.id() != scope.id());
        self.running_inheritor(owner, scope).is_some()
            || between.any(|inner| self.is_running(inner.shared_opener.get(&self.token)))
    }

    /// For an `owner` that inherited its scope: its thread if that runs, or else a running ancestor
    /// that inherited `scope`. A pool's worker spawns threads for whichever test it serves.
    fn running_inheritor(&self, owner: &OwnerRecord, scope: &ScopeRecord) -> Option<u64> {
        let thread = self.thread(owner.thread()).filter(|_| owner.is_inherited());
        let has_inherited = |id| self.find_owner(id, scope, true).is_some();
        successors(thread, |thread| self.thread(thread.parent))
            .take_while(|thread| thread.id > scope.last_older_thread.get(&self.token))
            .find(|thread| {
                !thread.exited && (thread.id == owner.thread() || has_inherited(thread.id))
            })
            .map(|thread| thread.id)
    }

    pub fn usage(&self, scope: &'static ScopeRecord, with_shared: bool) -> ScopeUsage {
        let swept = scope.counts.swept.each_ref();
        let mut parts = swept.map(|part| part.get(&self.token));
        for owner in scope.owners_within(&self.token) {
            let part = &mut parts[self.is_shared(owner, scope) as usize];
            *part = part.plus(owner.counts.usage(&self.token));
        }
        let [own, shared] = parts;
        if with_shared || shared.allocations == 0 {
            return ScopeUsage {
                peak_bytes: scope.counts.peak.load(Relaxed),
                ..own.plus(shared)
            };
        }
        let peak = scope.counts.peak_of_entered.load(Relaxed);
        ScopeUsage {
            peak_bytes: own.peak_bytes.max(peak).max(own.live_bytes),
            leaves_out_threads: true,
            ..own
        }
    }

    /// Fills `os_ids` with the running threads that inherited `scope`, and returns how many it
    /// holds.
    pub fn running_inherited_threads(
        &self,
        scope: &'static ScopeRecord,
        os_ids: &mut [u64],
    ) -> usize {
        let running = (scope.owners_within(&self.token))
            .filter(|owner| owner.is_inherited())
            .filter_map(|owner| self.thread(owner.thread()))
            .filter(|thread| !thread.exited);
        let slots = os_ids.iter_mut().zip(running);
        slots.map(|(slot, thread)| *slot = thread.os_id).count()
    }

    /// Keeps the totals of an owner that is about to be swept.
    pub(super) fn keep_totals(&self, owner: &OwnerRecord) {
        let totals = ScopeUsage {
            live_blocks: 0,
            live_bytes: 0,
            ..owner.counts.usage(&self.token)
        };
        let add_to =
            |swept: &Locked<ScopeUsage>| swept.update(&self.token, |usage| usage.plus(totals));
        for scope in owner.scopes() {
            let is_shared = self.is_shared(owner, scope);
            // With the thread's own share of the scope, they count again once it has exited.
            let running = self.running_inheritor(owner, scope);
            let thread = running.unwrap_or(owner.thread());
            if is_shared
                && let Some(share) = self.find_owner(thread, scope, true)
                && !std::ptr::eq(share, owner)
            {
                return add_to(&share.counts.swept);
            }
            add_to(&scope.counts.swept[is_shared as usize]);
        }
    }
}
