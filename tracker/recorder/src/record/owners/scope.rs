//! The recorder's side of a scope.

use std::iter::successors;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::counts::ScopeCounts;
use super::fields::{Flag, Link, LockToken, Locked};
use super::{Identity, OwnerRecord, Owners, owner_at};
use crate::record::live::LockedTable;
use crate::record::lock::Lock;
use crate::record::totals::ScopeTotals;

/// A longer name is cut.
const NAME_BYTES: usize = 255;

/// All zeros is an unused scope.
pub struct ScopeRecord {
    id: AtomicU64,
    parent: Link<ScopeRecord>,
    /// The thread that opened it, if that had only inherited the parent and so may be shared; else
    /// 0.
    pub(super) shared_opener: Locked<u64>,
    /// Whether that is not 0, for the hook.
    has_shared_opener: Flag,
    has_ended: Flag,
    pub(super) counts: ScopeCounts,
    /// Its totals by stack, if it has asked for them.
    pub(super) table: Link<Lock<ScopeTotals>>,
    /// It has a table, or a scope around it had one when it opened.
    pub(super) is_within_table: Flag,
    pub(super) handles: Locked<usize>,
    pub(super) is_needed: Locked<bool>,
    first_owner: Locked<Option<&'static OwnerRecord>>,
    first_child: Locked<Option<&'static ScopeRecord>>,
    next_sibling: Locked<Option<&'static ScopeRecord>>,
    /// What `last_thread` was when it opened.
    pub(super) last_older_thread: Locked<u64>,
    name: Locked<[u8; NAME_BYTES]>,
    name_len: Locked<u8>,
}

impl ScopeRecord {
    /// Counts from 1, and is never reused within a run.
    pub fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    #[inline(always)]
    pub fn parent(&self) -> Option<&'static Self> {
        self.parent.get()
    }

    #[inline(always)]
    pub fn has_shared_opener(&self) -> bool {
        self.has_shared_opener.get()
    }

    fn set_shared_opener(&self, token: &LockToken, thread: u64) {
        self.shared_opener.set(token, thread);
        self.has_shared_opener.set(thread != 0);
    }

    /// Forgets a parent whose figures no one can read any more, so that scopes that are each opened
    /// inside the last do not form a chain that every allocation walks. No thread is counting
    /// meanwhile, as that takes a lock of the table.
    pub(super) fn skip_unheld_parent(&self, token: &LockToken, _: &LockedTable) {
        if let Some(parent) = self.parent()
            && parent.handles.get(token) == 0
        {
            self.parent.set(parent.parent());
            if !self.has_shared_opener() {
                self.set_shared_opener(token, parent.shared_opener.get(token));
            }
        }
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.has_ended.get()
    }

    pub fn end(&self) {
        self.has_ended.set(true);
    }

    pub fn with_ancestors(&'static self) -> impl Iterator<Item = &'static Self> {
        successors(Some(self), |scope| scope.parent())
    }

    pub fn nearest_open(&'static self) -> Option<&'static Self> {
        self.with_ancestors().find(|scope| !scope.has_ended())
    }

    pub(super) fn owners(&self, token: &LockToken) -> impl Iterator<Item = &'static OwnerRecord> {
        successors(self.first_owner.get(token), |owner| {
            owner.next_in_scope.get(token)
        })
    }

    /// This scope and every one inside it, without recursion.
    fn with_descendants(&'static self, token: &LockToken) -> impl Iterator<Item = &'static Self> {
        successors(Some(self), move |scope| {
            let ancestors = scope.with_ancestors();
            let mut way_up = ancestors.take_while(|outer| outer.id() != self.id());
            let child = scope.first_child.get(token);
            child.or_else(|| way_up.find_map(|outer| outer.next_sibling.get(token)))
        })
    }

    /// The owners of this scope and of every one inside it.
    pub(super) fn owners_within(
        &'static self,
        token: &LockToken,
    ) -> impl Iterator<Item = &'static OwnerRecord> {
        (self.with_descendants(token)).flat_map(|scope| scope.owners(token))
    }

    pub(super) fn link_owner(&self, token: &LockToken, owner: &'static OwnerRecord) {
        let next = self.first_owner.replace(token, Some(owner));
        owner.next_in_scope.set(token, next);
    }

    pub(super) fn link_to_parent(&'static self, token: &LockToken) {
        let siblings = self
            .parent()
            .and_then(|parent| parent.first_child.replace(token, Some(self)));
        self.next_sibling.set(token, siblings);
    }

    pub(super) fn unlink_members(&self, token: &LockToken) {
        self.first_owner.set(token, None);
        self.first_child.set(token, None);
    }
}

impl Owners {
    /// A scope with one handle, inside the one that `opener` is in.
    pub fn open_scope(&mut self, opener: Identity, name: &str) -> Option<&'static ScopeRecord> {
        self.sweep_if_due();
        let scope = match self.unused_scopes.pop() {
            Some(scope) => scope,
            // SAFETY: zeros are a valid scope, and the arena's memory is ours for ever.
            None => unsafe { self.arena.take::<ScopeRecord>(1)?.as_ref() },
        };
        self.scopes.push(scope)?;
        self.last_scope += 1;
        self.until_sweep = self.until_sweep.saturating_sub(1);

        let owner = owner_at(opener.owner);
        scope.id.store(self.last_scope, Relaxed);
        let parent = owner.scope().and_then(ScopeRecord::nearest_open);
        scope.parent.set(parent);
        let is_inherited = owner.is_inherited() && parent.is_some();
        scope.set_shared_opener(&self.token, if is_inherited { opener.thread } else { 0 });
        scope.has_ended.set(false);
        scope.counts.reset(&self.token);
        scope.table.set(None);
        let is_within_table = parent.is_some_and(|parent| parent.is_within_table.get());
        scope.is_within_table.set(is_within_table);
        scope.last_older_thread.set(&self.token, self.last_thread);
        scope.handles.set(&self.token, 1);
        scope.unlink_members(&self.token);
        scope.link_to_parent(&self.token);

        let name = &name.as_bytes()[..name.floor_char_boundary(NAME_BYTES)];
        let mut bytes = [0; NAME_BYTES];
        bytes[..name.len()].copy_from_slice(name);
        scope.name.set(&self.token, bytes);
        scope.name_len.set(&self.token, name.len() as u8);
        Some(scope)
    }

    /// UTF-8, and its length.
    pub fn name_of(&self, scope: &ScopeRecord) -> ([u8; NAME_BYTES], usize) {
        let len = scope.name_len.get(&self.token);
        (scope.name.get(&self.token), len.into())
    }

    pub fn add_handle(&mut self, scope: &ScopeRecord) {
        let handles = scope.handles.get(&self.token).saturating_add(1);
        scope.handles.set(&self.token, handles);
    }

    /// A scope ends with its last handle.
    pub fn drop_handle(&mut self, scope: &ScopeRecord) {
        let handles = scope.handles.get(&self.token).saturating_sub(1);
        scope.handles.set(&self.token, handles);
        if handles == 0 {
            scope.end();
            self.return_table(scope);
        }
    }
}
