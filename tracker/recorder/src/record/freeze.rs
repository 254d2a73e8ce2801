//! Stopping the recorder, to read it whole or to fork.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering;

use super::heaps::{HeapRecord, MisuseRecord, TaggedStack};
use super::live::{ALL_SHARDS, Place, Record, WholeTable};
use super::local::{Mode, ModeGuard, local, start_once};
use super::lock::Guard;
use super::memory::Arena;
use super::modules::MODULES;
use super::owners::{OWNERS, OwnerRecord, Owners, ScopeRecord, ThreadRecord, owner_at};
use super::sites::Sites;
use super::stacks::{Node, STACKS, Stacks};
use super::status::STATUS;
use super::unwind::{self, RulesGuard};
use crate::os;

/// Holds every lock of the recorder, so every other thread that allocates waits. The holder must
/// not allocate or free.
pub struct Frozen {
    // Dropped in this order.
    table: WholeTable,
    stacks: Guard<'static, Stacks>,
    _rules: RulesGuard,
    _modules: Guard<'static, Arena>,
    owners: Guard<'static, Owners>,
    _busy: ModeGuard,
}

impl Frozen {
    /// `None` if the calling thread was interrupted inside the recorder, and may hold a lock.
    pub fn new() -> Option<Self> {
        let busy = ModeGuard::enter_busy()?;
        start_once();
        Some(Self {
            owners: OWNERS.lock(),
            _modules: MODULES.lock(),
            _rules: unwind::lock_rules(),
            stacks: STACKS.lock(),
            table: WholeTable::lock(),
            _busy: busy,
        })
    }

    /// The number of blocks that are not inside `realloc`, unlisted ones included.
    pub fn block_count(&self) -> usize {
        self.table.len()
    }

    /// Visits the blocks that are not inside `realloc`, highest address first.
    pub fn for_each_block(&self, visit: impl FnMut(usize, Record)) {
        self.table.for_each(visit);
    }

    /// Lets `add` make a list of the same, which then ascends by address. The list must have room.
    pub fn list_blocks<T>(&self, list: &mut Vec<T>, add: impl FnMut(&mut Vec<T>, usize, Record)) {
        self.table.list(list, add);
    }

    /// Visits the blocks that are inside `realloc`, at their old addresses.
    pub fn for_each_moving_block(&self, visit: impl FnMut(usize, Record)) {
        self.table.for_each_moving(visit);
    }

    /// The number of marks, returned ones included.
    pub fn mark_count(&self) -> usize {
        self.table.mark_count()
    }

    /// Visits the marks of named heaps with their heap's id, in no order.
    pub fn for_each_mark(&self, visit: impl FnMut(u16, usize, Record)) {
        self.table.for_each_mark(visit);
    }

    /// By id, from `FIRST_NAMED` on.
    pub fn heaps(&self) -> &[HeapRecord] {
        &self.stacks.named.heaps
    }

    /// Ascending by stack.
    pub fn tagged_stacks(&self) -> &[TaggedStack] {
        &self.stacks.named.tagged
    }

    pub fn misuses(&self) -> &[MisuseRecord] {
        &self.stacks.named.misuses
    }

    /// Ends the current epoch and returns it.
    pub fn next_epoch(&mut self) -> u32 {
        self.table.next_epoch()
    }

    pub fn nodes(&self) -> &[Node] {
        &self.stacks.nodes
    }

    /// Adds what threads have counted to a copy of `nodes`.
    pub fn add_thread_totals(&self, nodes: &mut [Node]) {
        for workspace in self.owners.workspaces() {
            // SAFETY: workspaces are never freed, and every lock is held.
            unsafe { Sites::add_totals(&raw const (*workspace).sites, nodes) };
        }
    }

    /// By `Record::owner_index`, unused ones included.
    pub fn owners(&self) -> impl ExactSizeIterator<Item = &OwnerRecord> {
        (0..self.owners.owner_count).map(|index| -> &OwnerRecord { owner_at(index) })
    }

    /// Ascending by id.
    pub fn scopes(&self) -> &[&ScopeRecord] {
        &self.owners.scopes
    }

    /// UTF-8, and its length.
    pub fn name_of(&self, scope: &ScopeRecord) -> ([u8; 255], usize) {
        self.owners.name_of(scope)
    }

    pub fn thread_index(&self, id: u64) -> Option<usize> {
        self.owners.thread_index(id)
    }

    pub fn threads(&self) -> &[ThreadRecord] {
        &self.owners.threads
    }
}

/// False if the calling thread is inside the recorder, or if some thread keeps one of its locks, as
/// one that a debugger has stopped would for ever.
pub fn is_unlocked() -> bool {
    ModeGuard::enter_busy().is_some_and(|_busy| {
        OWNERS.comes_free()
            && MODULES.comes_free()
            && unwind::rules_come_free()
            && STACKS.comes_free()
            && ALL_SHARDS.iter().all(|shard| shard.lock.comes_free())
    })
}

/// Copies the return addresses of a live block's stack, innermost first, and returns its depth.
pub fn stack_of_block(address: usize, addresses: &mut [usize]) -> Option<usize> {
    let _busy = ModeGuard::enter_busy()?;
    let place = Place::of(address);
    place.shard.lock.acquire();
    // SAFETY: just acquired.
    let record = unsafe {
        let record = place.get();
        place.shard.lock.release();
        record
    };
    let (mut stack, mut depth) = (record.filter(Record::is_listed)?.stack, 0);
    let stacks = STACKS.lock();
    let nodes = &*stacks.nodes;
    while stack != 0 && depth < addresses.len() {
        addresses[depth] = nodes[stack as usize].address;
        stack = nodes[stack as usize].caller;
        depth += 1;
    }
    Some(depth)
}

/// The locks that a forking thread holds, so that the child inherits none of them half-used.
struct HeldAcrossFork(UnsafeCell<Option<Frozen>>);

// SAFETY: touched only by the thread that holds every lock, between its own two fork handlers.
unsafe impl Sync for HeldAcrossFork {}

static HELD_ACROSS_FORK: HeldAcrossFork = HeldAcrossFork(UnsafeCell::new(None));

pub(super) fn survive_forks() {
    os::around_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}

extern "C" fn before_fork() {
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    ))]
    super::native::before_fork();
    #[cfg(target_os = "linux")]
    os::linux::objects::before_fork();
    if let Some(frozen) = Frozen::new() {
        // SAFETY: this thread now holds every lock; its mode is its own.
        unsafe {
            *HELD_ACROSS_FORK.0.get() = Some(frozen);
            (*local()).mode = Mode::Forking;
        }
    }
}

fn after_fork() -> Option<Frozen> {
    #[cfg(target_os = "linux")]
    os::linux::objects::after_fork();
    // SAFETY: a thread is `Forking` exactly while it holds every lock.
    unsafe {
        if (*local()).mode != Mode::Forking {
            return None;
        }
        (*local()).mode = Mode::Busy;
        (*HELD_ACROSS_FORK.0.get()).take()
    }
}

extern "C" fn after_fork_in_parent() {
    after_fork();
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    ))]
    super::native::after_fork(false);
}

extern "C" fn after_fork_in_child() {
    STATUS.forks.fetch_add(1, Ordering::Relaxed);
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        not(target_feature = "crt-static")
    ))]
    super::native::after_fork(true);
    super::reallocs::release();
    // SAFETY: the calling thread's own state. Workers that are forked alike must not sample alike.
    unsafe { (*local()).countdown = super::sampling::Countdown::NEW };
    if let Some(mut frozen) = after_fork() {
        frozen.table.forget_moves();
        // SAFETY: the calling thread's own state.
        frozen
            .owners
            .keep_only(unsafe { (*local()).identity.thread });
    }
}
