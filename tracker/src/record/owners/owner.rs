//! The table of owners, whose entries never move, so that a free can reach one without a lock.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;

use super::counts::OwnerCounts;
use super::{Identity, Owners, ScopeRecord};
use crate::record::word::{load_acquire, store_release};

/// Set in the id of an owner that has a scope; the rest of an id is an index.
pub const SCOPED: u32 = 1 << 31;
/// Set, with `SCOPED`, in the owner of a sampled block. It has no scope, but its death needs
/// counting too.
pub const SAMPLED: u32 = 1 << 30;
pub const INDEX: u32 = SAMPLED - 1;
pub const NO_OWNER: u32 = SCOPED - 1;

const CHUNK_OWNERS: usize = 512;
const MOST_CHUNKS: usize = 8192;

static CHUNKS: [AtomicUsize; MOST_CHUNKS] = [const { AtomicUsize::new(0) }; MOST_CHUNKS];

/// All zeros is an unused owner.
#[repr(align(64))]
pub struct Owner {
    /// 0 while unused.
    thread: Cell<u64>,
    scope: Cell<Option<&'static ScopeRecord>>,
    /// The thread was spawned in the scope, and did not enter it.
    is_heir: Cell<bool>,
    pub(super) id: Cell<u32>,
    pub(super) next_in_scope: Cell<Option<&'static Owner>>,
    /// How often it is the thread's present owner, or one that the thread will return to.
    pub(super) uses: Cell<u32>,
    /// Its thread is allocating after it reported its exit.
    pub(super) is_reopened: Cell<bool>,
    pub(super) is_needed: Cell<bool>,
    pub(super) counts: OwnerCounts,
}

// SAFETY: the cells are touched only under the lock of `OWNERS`, except that the first three are
// read by whoever has a block or a use of the owner, which keeps them from changing.
unsafe impl Sync for Owner {}

impl Owner {
    pub fn thread(&self) -> u64 {
        self.thread.get()
    }

    #[inline(always)]
    pub fn scope(&self) -> Option<&'static ScopeRecord> {
        self.scope.get()
    }

    #[inline(always)]
    pub fn is_heir(&self) -> bool {
        self.is_heir.get()
    }

    pub(super) fn retire(&self) {
        self.thread.set(0);
        self.scope.set(None);
        self.uses.set(0);
        self.counts.reset();
    }
}

/// `id` is one that `Owners` gave out, or an index below its `owner_count`.
#[inline(always)]
pub fn owner_at(id: u32) -> &'static Owner {
    let index = (id & INDEX) as usize;
    let chunk = load_acquire(&CHUNKS[index / CHUNK_OWNERS]);
    if chunk == 0 {
        std::process::abort();
    }
    // SAFETY: a published chunk has `CHUNK_OWNERS` valid owners, and is never freed.
    unsafe { &*((chunk + index % CHUNK_OWNERS * const { size_of::<Owner>() }) as *const Owner) }
}

impl Owners {
    /// Finds or adds an owner, and counts one use of it.
    pub(super) fn use_owner(
        &mut self,
        thread: u64,
        scope: Option<&'static ScopeRecord>,
        is_heir: bool,
    ) -> Option<u32> {
        let is_heir = is_heir && scope.is_some();
        let existing = match scope {
            Some(scope) => scope
                .owners()
                .find(|it| it.thread() == thread && it.is_heir() == is_heir),
            None => Some(self.thread(thread)?.unscoped)
                .filter(|&id| id != NO_OWNER)
                .map(owner_at),
        };
        let owner = match existing {
            Some(owner) => owner,
            None => {
                let index = self.unused_owners.pop().or_else(|| self.extend_owners())?;
                let owner = owner_at(index);
                owner.thread.set(thread);
                owner.scope.set(scope);
                owner.is_heir.set(is_heir);
                owner.id.set(if scope.is_some() {
                    index | SCOPED
                } else {
                    index
                });
                match scope {
                    Some(scope) => scope.link_owner(owner),
                    None => self.thread_mut(thread)?.unscoped = index,
                }
                self.until_sweep = self.until_sweep.saturating_sub(1);
                owner
            }
        };
        owner.uses.set(owner.uses.get().saturating_add(1));
        Some(owner.id.get())
    }

    fn extend_owners(&mut self) -> Option<u32> {
        let index = self.owner_count as usize;
        if index.is_multiple_of(CHUNK_OWNERS) {
            let chunk = CHUNKS.get(index / CHUNK_OWNERS)?;
            store_release(
                chunk,
                self.arena.take::<Owner>(CHUNK_OWNERS)?.as_ptr() as usize,
            );
        }
        self.owner_count += 1;
        Some(index as u32)
    }

    /// Ends one use of an owner.
    pub fn release_owner(&mut self, id: u32) {
        let owner = owner_at(id);
        owner.uses.set(owner.uses.get().saturating_sub(1));
    }

    /// The owner of a thread that enters `scope`; the caller releases it.
    pub fn enter(&mut self, thread: u64, scope: &'static ScopeRecord) -> Option<u32> {
        self.sweep_if_due();
        self.use_owner(thread, Some(scope), false)
    }

    /// Moves a thread whose scope has ended to the nearest one around it that has not.
    pub fn leave_ended_scope(&mut self, identity: Identity) -> Option<u32> {
        let old = owner_at(identity.owner);
        let new = self.use_owner(identity.thread, old.scope()?.nearest_open(), old.is_heir())?;
        owner_at(new)
            .is_reopened
            .set(old.is_reopened.replace(false));
        self.release_owner(identity.owner);
        Some(new)
    }
}
