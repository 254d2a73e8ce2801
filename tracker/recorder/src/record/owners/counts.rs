//! The exact figures of scopes. Blocks outside every scope pay nothing for them.
//!
//! A thread that inherited a scope and still runs may be a pool that works for others too, so its
//! part is **shared** and is kept apart. Counting happens under the lock of the block's shard.

use std::iter::successors;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::fields::{Key, Locked};
use super::{OwnerRecord, Owners, SAMPLED, ScopeRecord, owner_at};
use crate::record::sampling::count_unseen;

pub(super) struct OwnerCounts {
    /// Written only by the owner's thread.
    births: AtomicU64,
    born_bytes: AtomicU64,
    deaths: AtomicU64,
    dead_bytes: AtomicU64,
    peak: AtomicU64,
    /// What swept owners of the same thread allocated in nested scopes.
    swept: Locked<ScopeUsage>,
}

/// Nested scopes are included.
pub(super) struct ScopeCounts {
    /// Live bytes of threads that entered it, and of its heirs.
    live_bytes: [AtomicU64; 2],
    peak_without_heirs: AtomicU64,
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
        }
    }
}

impl OwnerCounts {
    fn usage(&self, key: &Key) -> ScopeUsage {
        // Deaths first: while other threads work, that errs towards more live, never below zero.
        let (deaths, dead_bytes) = (self.deaths.load(Relaxed), self.dead_bytes.load(Relaxed));
        let (births, born_bytes) = (self.births.load(Relaxed), self.born_bytes.load(Relaxed));
        let live = |born: u64, dead: u64| (born.wrapping_sub(dead) as i64).max(0) as u64;
        self.swept.get(key).plus(ScopeUsage {
            allocations: births,
            allocated_bytes: born_bytes,
            live_blocks: live(births, deaths),
            live_bytes: live(born_bytes, dead_bytes),
            peak_bytes: self.peak.load(Relaxed),
        })
    }

    pub fn reset(&self, key: &Key) {
        for count in [
            &self.births,
            &self.born_bytes,
            &self.deaths,
            &self.dead_bytes,
            &self.peak,
        ] {
            count.store(0, Relaxed);
        }
        self.swept.set(key, ScopeUsage::default());
    }
}

impl ScopeCounts {
    pub fn reset(&self, key: &Key) {
        let [entered, heirs] = &self.live_bytes;
        for count in [entered, heirs, &self.peak_without_heirs, &self.peak] {
            count.store(0, Relaxed);
        }
        self.swept
            .iter()
            .for_each(|swept| swept.set(key, ScopeUsage::default()));
    }
}

/// The calling thread has allocated a block under its scoped owner.
#[inline(never)]
pub fn count_birth(owner: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unseen(size, 1);
    }
    let owner = owner_at(owner);
    let counts = &owner.counts;
    counts
        .births
        .store(counts.births.load(Relaxed) + 1, Relaxed);
    let born_bytes = counts.born_bytes.load(Relaxed).wrapping_add(size);
    counts.born_bytes.store(born_bytes, Relaxed);
    let live_bytes = born_bytes.wrapping_sub(counts.dead_bytes.load(Relaxed));
    if live_bytes > counts.peak.load(Relaxed) {
        counts.peak.store(live_bytes, Relaxed);
    }
    add_live_bytes(owner, size);
}

#[inline(never)]
pub fn count_death(owner: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unseen(size, -1);
    }
    let owner = owner_at(owner);
    owner.counts.deaths.fetch_add(1, Relaxed);
    owner.counts.dead_bytes.fetch_add(size, Relaxed);
    add_live_bytes(owner, size.wrapping_neg());
}

/// Takes back one of the calling thread's births.
pub fn take_back_birth(owner: u32, size: u64) {
    let owner = owner_at(owner);
    owner.counts.births.fetch_sub(1, Relaxed);
    owner.counts.born_bytes.fetch_sub(size, Relaxed);
    add_live_bytes(owner, size.wrapping_neg());
}

/// Takes back a death: the block lives on, with this size.
pub fn count_revival(owner: u32, size: u64) {
    if owner & SAMPLED != 0 {
        return count_unseen(size, 1);
    }
    let owner = owner_at(owner);
    owner.counts.deaths.fetch_sub(1, Relaxed);
    owner.counts.dead_bytes.fetch_sub(size, Relaxed);
    add_live_bytes(owner, size);
}

#[inline(always)]
fn add_live_bytes(owner: &OwnerRecord, change: u64) {
    let (mut next, mut is_heir) = (owner.scope(), owner.is_heir());
    while let Some(scope) = next {
        let counts = &scope.counts;
        let own = counts.live_bytes[is_heir as usize]
            .fetch_add(change, Relaxed)
            .wrapping_add(change);
        if change as i64 > 0 {
            let all = own.wrapping_add(counts.live_bytes[!is_heir as usize].load(Relaxed));
            if all > counts.peak.load(Relaxed) {
                counts.peak.fetch_max(all, Relaxed);
            }
            if !is_heir && own > counts.peak_without_heirs.load(Relaxed) {
                counts.peak_without_heirs.fetch_max(own, Relaxed);
            }
        }
        is_heir |= scope.is_opened_by_heir();
        next = scope.parent();
    }
}

impl Owners {
    /// Whether `owner`, which is in `scope` or a nested one, is a running heir of it.
    fn is_shared(&self, owner: &OwnerRecord, scope: &ScopeRecord) -> bool {
        let scopes = owner
            .scope()
            .into_iter()
            .flat_map(ScopeRecord::with_ancestors);
        let mut between = scopes.take_while(|it| it.id() != scope.id());
        self.running_heir(owner, scope).is_some()
            || between.any(|it| self.is_running(it.opening_heir(&self.key)))
    }

    /// The thread of an heir's `owner` if it runs, or else a running heir that it descends from: a
    /// pool's worker spawns threads for whichever test it serves.
    fn running_heir(&self, owner: &OwnerRecord, scope: &ScopeRecord) -> Option<u64> {
        let thread = self.thread(owner.thread()).filter(|_| owner.is_heir());
        let is_heir = |id| self.find_owner(id, scope, true).is_some();
        successors(thread, |thread| self.thread(thread.parent))
            .take_while(|thread| thread.id > scope.last_older_thread(&self.key))
            .find(|it| !it.exited && (it.id == owner.thread() || is_heir(it.id)))
            .map(|thread| thread.id)
    }

    pub fn usage(&self, scope: &'static ScopeRecord, with_shared: bool) -> ScopeUsage {
        let mut parts = scope.counts.swept.each_ref().map(|it| it.get(&self.key));
        for owner in scope
            .with_descendants(&self.key)
            .flat_map(|it| it.owners(&self.key))
        {
            let part = &mut parts[self.is_shared(owner, scope) as usize];
            *part = part.plus(owner.counts.usage(&self.key));
        }
        let [own, shared] = parts;
        if with_shared || shared.allocations == 0 {
            return ScopeUsage {
                peak_bytes: scope.counts.peak.load(Relaxed),
                ..own.plus(shared)
            };
        }
        let at_least = scope
            .counts
            .peak_without_heirs
            .load(Relaxed)
            .max(own.live_bytes);
        ScopeUsage {
            peak_bytes: own.peak_bytes.max(at_least),
            ..own
        }
    }

    /// Fills `os_ids` with heirs of `scope` that still run, and returns how many it holds.
    pub fn running_heirs(&self, scope: &'static ScopeRecord, os_ids: &mut [u64]) -> usize {
        let owners = scope
            .with_descendants(&self.key)
            .flat_map(|it| it.owners(&self.key));
        let heirs = owners
            .filter(|owner| owner.is_heir())
            .filter_map(|it| self.thread(it.thread()));
        let running = heirs.filter(|thread| !thread.exited);
        os_ids
            .iter_mut()
            .zip(running)
            .map(|(slot, thread)| *slot = thread.os_id)
            .count()
    }

    /// Keeps the totals of an owner that is about to be swept.
    pub(super) fn keep_totals(&self, owner: &OwnerRecord) {
        let totals = ScopeUsage {
            live_blocks: 0,
            live_bytes: 0,
            ..owner.counts.usage(&self.key)
        };
        let add_to = |swept: &Locked<ScopeUsage>| swept.update(&self.key, |it| it.plus(totals));
        for scope in owner
            .scope()
            .into_iter()
            .flat_map(ScopeRecord::with_ancestors)
        {
            let is_shared = self.is_shared(owner, scope);
            // With the thread's own share of the scope, they count again once it has exited.
            let thread = self.running_heir(owner, scope).unwrap_or(owner.thread());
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
