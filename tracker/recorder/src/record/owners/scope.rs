//! The recorder's side of a scope.

use std::iter::successors;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::counts::ScopeCounts;
use super::fields::{Flag, Key, Link, Locked};
use super::{Identity, OwnerRecord, Owners, owner_at};
use crate::record::live::WholeTable;

/// A longer name is cut.
const NAME_BYTES: usize = 255;

/// All zeros is an unused scope.
pub struct ScopeRecord {
    id: AtomicU64,
    parent: Link<ScopeRecord>,
    /// The thread that opened it, if that had only inherited the parent and so may be shared; else 0.
    opening_heir: Locked<u64>,
    /// Whether that is not 0, for the hook.
    is_opened_by_heir: Flag,
    has_ended: Flag,
    pub(super) counts: ScopeCounts,
    pub(super) handles: Locked<usize>,
    pub(super) is_needed: Locked<bool>,
    first_owner: Locked<Option<&'static OwnerRecord>>,
    first_child: Locked<Option<&'static ScopeRecord>>,
    next_sibling: Locked<Option<&'static ScopeRecord>>,
    /// What `last_thread` was when it opened.
    last_older_thread: Locked<u64>,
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
    pub fn is_opened_by_heir(&self) -> bool {
        self.is_opened_by_heir.get()
    }

    pub(super) fn opening_heir(&self, key: &Key) -> u64 {
        self.opening_heir.get(key)
    }

    fn set_opening_heir(&self, key: &Key, thread: u64) {
        self.opening_heir.set(key, thread);
        self.is_opened_by_heir.set(thread != 0);
    }

    /// Forgets a parent whose figures no one can read any more, so that a relay of scopes, each
    /// opened in the last, does not make a chain that every allocation walks. No thread is
    /// counting meanwhile, as that takes a lock of the table.
    pub(super) fn skip_unheld_parent(&self, key: &Key, _: &WholeTable) {
        if let Some(parent) = self.parent().filter(|parent| parent.handles.get(key) == 0) {
            self.parent.set(parent.parent());
            if !self.is_opened_by_heir() {
                self.set_opening_heir(key, parent.opening_heir(key));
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

    pub(super) fn last_older_thread(&self, key: &Key) -> u64 {
        self.last_older_thread.get(key)
    }

    pub(super) fn owners(&self, key: &Key) -> impl Iterator<Item = &'static OwnerRecord> {
        successors(self.first_owner.get(key), |owner| {
            owner.next_in_scope.get(key)
        })
    }

    /// This scope and every one inside it, without recursion.
    pub(super) fn with_descendants(
        &'static self,
        key: &Key,
    ) -> impl Iterator<Item = &'static Self> {
        successors(Some(self), move |scope| {
            let mut way_up = scope.with_ancestors().take_while(|it| it.id() != self.id());
            scope
                .first_child
                .get(key)
                .or_else(|| way_up.find_map(|it| it.next_sibling.get(key)))
        })
    }

    pub(super) fn link_owner(&self, key: &Key, owner: &'static OwnerRecord) {
        owner
            .next_in_scope
            .set(key, self.first_owner.replace(key, Some(owner)));
    }

    pub(super) fn link_to_parent(&'static self, key: &Key) {
        let siblings = self
            .parent()
            .and_then(|parent| parent.first_child.replace(key, Some(self)));
        self.next_sibling.set(key, siblings);
    }

    pub(super) fn unlink_members(&self, key: &Key) {
        self.first_owner.set(key, None);
        self.first_child.set(key, None);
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
        scope
            .parent
            .set(owner.scope().and_then(ScopeRecord::nearest_open));
        let is_heir = owner.is_heir() && scope.parent().is_some();
        scope.set_opening_heir(&self.key, if is_heir { opener.thread } else { 0 });
        scope.has_ended.set(false);
        scope.counts.reset(&self.key);
        scope.last_older_thread.set(&self.key, self.last_thread);
        scope.handles.set(&self.key, 1);
        scope.unlink_members(&self.key);
        scope.link_to_parent(&self.key);

        let name = &name.as_bytes()[..name.floor_char_boundary(NAME_BYTES)];
        let mut bytes = [0; NAME_BYTES];
        bytes[..name.len()].copy_from_slice(name);
        scope.name.set(&self.key, bytes);
        scope.name_len.set(&self.key, name.len() as u8);
        Some(scope)
    }

    /// UTF-8, and its length.
    pub fn name_of(&self, scope: &ScopeRecord) -> ([u8; NAME_BYTES], usize) {
        (
            scope.name.get(&self.key),
            scope.name_len.get(&self.key).into(),
        )
    }

    pub fn add_handle(&mut self, scope: &ScopeRecord) {
        scope.handles.update(&self.key, |it| it.saturating_add(1));
    }

    /// A scope ends with its last handle.
    pub fn drop_handle(&mut self, scope: &ScopeRecord) {
        scope.handles.update(&self.key, |it| it.saturating_sub(1));
        if scope.handles.get(&self.key) == 0 {
            scope.end();
        }
    }
}
