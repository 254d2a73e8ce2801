//! The recorder's side of a scope.

use std::cell::Cell;
use std::iter::successors;
use std::sync::atomic::AtomicUsize;

use super::counts::ScopeCounts;
use super::{Identity, Owner, Owners, owner_at};
use crate::record::word::{load_acquire, store_release};

/// A longer name is cut.
const NAME_BYTES: usize = 255;

/// All zeros is an unused scope.
pub struct ScopeRecord {
    id: Cell<u64>,
    parent: Cell<Option<&'static ScopeRecord>>,
    /// The thread that opened it, if that had only inherited the parent and so may be shared; else 0.
    opening_heir: Cell<u64>,
    has_ended: AtomicUsize,
    pub(super) counts: ScopeCounts,
    pub(super) handles: Cell<usize>,
    pub(super) is_needed: Cell<bool>,
    first_owner: Cell<Option<&'static Owner>>,
    first_child: Cell<Option<&'static ScopeRecord>>,
    next_sibling: Cell<Option<&'static ScopeRecord>>,
    /// What `last_thread` was when it opened.
    last_older_thread: Cell<u64>,
    name: Cell<[u8; NAME_BYTES]>,
    name_len: Cell<u8>,
}

// SAFETY: the cells are touched only under the lock of `OWNERS`, with two exceptions. The id is read
// by whoever has a handle, which keeps it from changing. The next two are read under a shard's
// lock, and change only under all of those or before any block names the scope.
unsafe impl Sync for ScopeRecord {}

impl ScopeRecord {
    /// Counts from 1, and is never reused within a run.
    pub fn id(&self) -> u64 {
        self.id.get()
    }

    #[inline(always)]
    pub fn parent(&self) -> Option<&'static Self> {
        self.parent.get()
    }

    #[inline(always)]
    pub fn is_opened_by_heir(&self) -> bool {
        self.opening_heir.get() != 0
    }

    pub(super) fn opening_heir(&self) -> u64 {
        self.opening_heir.get()
    }

    /// Forgets a parent whose figures no one can read any more, so that a relay of scopes, each
    /// opened in the last, does not make a chain that every allocation walks. The caller holds
    /// every shard's lock.
    pub(super) fn skip_unheld_parent(&self) {
        if let Some(parent) = self.parent().filter(|parent| parent.handles.get() == 0) {
            self.parent.set(parent.parent());
            if !self.is_opened_by_heir() {
                self.opening_heir.set(parent.opening_heir());
            }
        }
    }

    /// UTF-8, and its length.
    pub fn name(&self) -> ([u8; NAME_BYTES], usize) {
        (self.name.get(), self.name_len.get().into())
    }

    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        load_acquire(&self.has_ended) != 0
    }

    pub fn end(&self) {
        store_release(&self.has_ended, 1);
    }

    pub fn with_ancestors(&'static self) -> impl Iterator<Item = &'static Self> {
        successors(Some(self), |scope| scope.parent())
    }

    pub fn nearest_open(&'static self) -> Option<&'static Self> {
        self.with_ancestors().find(|scope| !scope.has_ended())
    }

    pub(super) fn last_older_thread(&self) -> u64 {
        self.last_older_thread.get()
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &'static Owner> {
        successors(self.first_owner.get(), |owner| owner.next_in_scope.get())
    }

    /// This scope and every one inside it, without recursion.
    pub(super) fn with_descendants(&'static self) -> impl Iterator<Item = &'static Self> {
        successors(Some(self), move |scope| {
            let mut way_up = scope.with_ancestors().take_while(|it| it.id() != self.id());
            scope
                .first_child
                .get()
                .or_else(|| way_up.find_map(|it| it.next_sibling.get()))
        })
    }

    pub(super) fn link_owner(&self, owner: &'static Owner) {
        owner
            .next_in_scope
            .set(self.first_owner.replace(Some(owner)));
    }

    pub(super) fn link_to_parent(&'static self) {
        let siblings = self
            .parent()
            .and_then(|parent| parent.first_child.replace(Some(self)));
        self.next_sibling.set(siblings);
    }

    pub(super) fn unlink_members(&self) {
        self.first_owner.set(None);
        self.first_child.set(None);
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
        scope.id.set(self.last_scope);
        scope
            .parent
            .set(owner.scope().and_then(ScopeRecord::nearest_open));
        let is_heir = owner.is_heir() && scope.parent().is_some();
        scope
            .opening_heir
            .set(if is_heir { opener.thread } else { 0 });
        store_release(&scope.has_ended, 0);
        scope.counts.reset();
        scope.last_older_thread.set(self.last_thread);
        scope.handles.set(1);
        scope.unlink_members();
        scope.link_to_parent();

        let name = &name.as_bytes()[..name.floor_char_boundary(NAME_BYTES)];
        let mut bytes = [0; NAME_BYTES];
        bytes[..name.len()].copy_from_slice(name);
        scope.name.set(bytes);
        scope.name_len.set(name.len() as u8);
        Some(scope)
    }

    pub fn add_handle(&mut self, scope: &ScopeRecord) {
        scope.handles.set(scope.handles.get().saturating_add(1));
    }

    /// A scope ends with its last handle.
    pub fn drop_handle(&mut self, scope: &ScopeRecord) {
        scope.handles.set(scope.handles.get().saturating_sub(1));
        if scope.handles.get() == 0 {
            scope.end();
        }
    }
}
