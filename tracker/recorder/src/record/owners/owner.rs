//! The table of owners, whose entries never move, so that a free can reach one without a lock.

use std::iter::successors;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::counts::OwnerCounts;
use super::fields::{Flag, Link, LockToken, Locked};
use super::{Identity, Owners, ScopeRecord};
use crate::record::intrinsics::{load_acquire, store_release};

/// Set in the id of an owner that has a scope; the rest of an id is an index.
pub const SCOPED: u32 = 1 << 31;
/// Set, with `SCOPED`, in the owner of a sampled block. It has no scope, but its free needs
/// counting too.
pub const SAMPLED: u32 = 1 << 30;
pub const INDEX: u32 = SAMPLED - 1;
pub const NO_OWNER: u32 = SCOPED - 1;

const CHUNK_OWNERS: usize = 512;
const MAX_CHUNKS: usize = 8192;

static CHUNKS: [AtomicUsize; MAX_CHUNKS] = [const { AtomicUsize::new(0) }; MAX_CHUNKS];

/// All zeros is an unused owner.
#[repr(align(64))]
pub struct OwnerRecord {
    /// 0 while unused.
    thread: AtomicU64,
    scope: Link<ScopeRecord>,
    /// The thread was spawned in the scope, and did not enter it.
    is_inherited: Flag,
    pub(super) id: Locked<u32>,
    pub(super) next_in_scope: Locked<Option<&'static OwnerRecord>>,
    /// The id of its thread's next owner that has a scope, or `NO_OWNER`.
    next_of_thread: Locked<u32>,
    /// How often it is the thread's present owner, or one that the thread will return to.
    pub(super) uses: Locked<u32>,
    /// Its thread is allocating after it reported its exit.
    pub(super) is_reopened: Locked<bool>,
    pub(super) is_needed: Locked<bool>,
    pub(super) counts: OwnerCounts,
}

impl OwnerRecord {
    pub fn thread(&self) -> u64 {
        self.thread.load(Relaxed)
    }

    #[inline(always)]
    pub fn scope(&self) -> Option<&'static ScopeRecord> {
        self.scope.get()
    }

    #[inline(always)]
    pub fn is_inherited(&self) -> bool {
        self.is_inherited.get()
    }

    /// Its scope and the ones around that, innermost first.
    pub(super) fn scopes(&self) -> impl Iterator<Item = &'static ScopeRecord> {
        successors(self.scope(), |scope| scope.parent())
    }

    pub(super) fn retire(&self, token: &LockToken) {
        self.thread.store(0, Relaxed);
        self.scope.set(None);
        self.uses.set(token, 0);
        self.counts.reset(token);
    }
}

/// `id` is one that `Owners` gave out, or an index below its `owner_count`.
#[inline(always)]
pub fn owner_at(id: u32) -> &'static OwnerRecord {
    let index = (id & INDEX) as usize;
    let chunk = load_acquire(&CHUNKS[index / CHUNK_OWNERS]);
    if chunk == 0 {
        std::process::abort();
    }
    // SAFETY: a published chunk has `CHUNK_OWNERS` valid owners, and is never freed.
    unsafe {
        &*((chunk + index % CHUNK_OWNERS * const { size_of::<OwnerRecord>() })
            as *const OwnerRecord)
    }
}

impl Owners {
    /// Finds or adds an owner, and counts one use of it.
    pub(super) fn use_owner(
        &mut self,
        thread: u64,
        scope: Option<&'static ScopeRecord>,
        is_inherited: bool,
    ) -> Option<u32> {
        let is_inherited = is_inherited && scope.is_some();
        let existing = match scope {
            Some(scope) => self.find_owner(thread, scope, is_inherited),
            None => Some(self.thread(thread)?.unscoped)
                .filter(|&id| id != NO_OWNER)
                .map(owner_at),
        };
        let owner = match existing {
            Some(owner) => owner,
            None => {
                let index = self.unused_owners.pop().or_else(|| self.extend_owners())?;
                let owner = owner_at(index);
                owner.thread.store(thread, Relaxed);
                owner.scope.set(scope);
                owner.is_inherited.set(is_inherited);
                let flag = if scope.is_some() { SCOPED } else { 0 };
                owner.id.set(&self.token, index | flag);
                match scope {
                    Some(scope) => self.link_owner(owner, scope),
                    None => self.thread_mut(thread)?.unscoped = index,
                }
                self.until_sweep = self.until_sweep.saturating_sub(1);
                owner
            }
        };
        let uses = &owner.uses;
        uses.update(&self.token, |count| count.saturating_add(1));
        Some(owner.id.get(&self.token))
    }

    /// A scope can have thousands of threads, and a thread thousands of scopes. The owner is on the
    /// lists of both, so the search ends with the shorter.
    pub(super) fn find_owner(
        &self,
        thread: u64,
        scope: &ScopeRecord,
        is_inherited: bool,
    ) -> Option<&'static OwnerRecord> {
        let at = |id| (id != NO_OWNER).then(|| owner_at(id));
        let first = at(self.thread(thread)?.first_scoped);
        let of_thread = successors(first, |owner| at(owner.next_of_thread.get(&self.token)));
        let pairs = scope.owners(&self.token).zip(of_thread);
        pairs.flat_map(<[_; 2]>::from).find(|owner| {
            owner.thread() == thread
                && owner.is_inherited() == is_inherited
                && owner.scope().is_some_and(|own| own.id() == scope.id())
        })
    }

    /// Puts an owner on the lists of its scope and its thread.
    pub(super) fn link_owner(&mut self, owner: &'static OwnerRecord, scope: &ScopeRecord) {
        scope.link_owner(&self.token, owner);
        let id = owner.id.get(&self.token);
        let thread = self.thread_mut(owner.thread());
        let next = thread.map_or(NO_OWNER, |thread| {
            std::mem::replace(&mut thread.first_scoped, id)
        });
        owner.next_of_thread.set(&self.token, next);
    }

    fn extend_owners(&mut self) -> Option<u32> {
        let index = self.owner_count as usize;
        if index.is_multiple_of(CHUNK_OWNERS) {
            let chunk = CHUNKS.get(index / CHUNK_OWNERS)?;
            let owners = self.arena.take::<OwnerRecord>(CHUNK_OWNERS)?;
            store_release(chunk, owners.as_ptr() as usize);
        }
        self.owner_count += 1;
        Some(index as u32)
    }

    /// Ends one use of an owner.
    pub fn release_owner(&mut self, id: u32) {
        let uses = &owner_at(id).uses;
        uses.update(&self.token, |count| count.saturating_sub(1));
    }

    /// The owner of a thread that enters `scope`; the caller releases it.
    pub fn enter(&mut self, thread: u64, scope: &'static ScopeRecord) -> Option<u32> {
        self.sweep_if_due();
        self.use_owner(thread, Some(scope), false)
    }

    /// Moves a thread whose scope has ended to the nearest one around it that has not.
    pub fn leave_ended_scope(&mut self, identity: Identity) -> Option<u32> {
        let old = owner_at(identity.owner);
        let new = self.use_owner(
            identity.thread,
            old.scope()?.nearest_open(),
            old.is_inherited(),
        )?;
        let is_reopened = old.is_reopened.replace(&self.token, false);
        owner_at(new).is_reopened.set(&self.token, is_reopened);
        self.release_owner(identity.owner);
        Some(new)
    }
}
