//! Taking every lock of the recorder, to read its tables at one moment.

use std::ops::{Deref, DerefMut};

use super::heaps::{HeapRecord, MisuseRecord, TaggedStack};
use super::live::{ALL_SHARDS, LockedTable, Place, Record};
use super::local::{ModeGuard, start_once};
use super::lock::Guard;
use super::memory::Arena;
use super::modules::MODULES;
use super::owners::{OWNERS, OwnerRecord, Owners, ScopeRecord, ThreadRecord, owner_at};
use super::stacks::{Node, STACKS, Stacks};
use super::totals::{self, ScopePart, ThreadTotals, Totals};
use super::unwind::{RULES, Rules};

/// Holds every lock of the recorder, so every other thread that allocates waits. The holder must
/// not allocate or free.
pub struct LockedRecorder {
    // Dropped in this order.
    table: LockedTable,
    stacks: Guard<'static, Stacks>,
    _rules: Guard<'static, Rules>,
    _modules: Guard<'static, Arena>,
    pub(super) owners: Guard<'static, Owners>,
    _busy: ModeGuard,
}

impl Deref for LockedRecorder {
    type Target = LockedTable;

    fn deref(&self) -> &LockedTable {
        &self.table
    }
}

impl DerefMut for LockedRecorder {
    fn deref_mut(&mut self) -> &mut LockedTable {
        &mut self.table
    }
}

impl LockedRecorder {
    /// `None` if the calling thread was interrupted inside the recorder, and may hold a lock.
    pub fn new() -> Option<Self> {
        let busy = ModeGuard::enter_busy()?;
        start_once();
        Some(Self {
            owners: OWNERS.lock(),
            _modules: MODULES.lock(),
            _rules: RULES.lock(),
            stacks: STACKS.lock(),
            table: LockedTable::lock(),
            _busy: busy,
        })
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

    pub fn nodes(&self) -> &[Node] {
        &self.stacks.nodes
    }

    fn thread_totals(&self) -> impl Iterator<Item = *const ThreadTotals> {
        // SAFETY: workspaces are never freed.
        (self.owners.workspaces()).map(|workspace| unsafe { &raw const (*workspace).totals })
    }

    /// How many rows `for_each_row` visits.
    pub fn row_count(&self, scope: Option<ScopePart>) -> usize {
        let Some(which) = scope else {
            // SAFETY: every lock is held.
            return unsafe { totals::row_count(self.thread_totals()) };
        };
        let table = self.owners.table_of(which.scope);
        table.map_or(0, |table| table.lock().part(which).row_count())
    }

    /// Visits the totals of the process, or of a scope. A stack may have several rows, which are to
    /// be added up. Returns when the peak was; `None` if the process has had none, or if the scope has
    /// no table.
    pub fn for_each_row(
        &self,
        scope: Option<ScopePart>,
        visit: &mut dyn FnMut(&Totals),
    ) -> Option<u32> {
        let Some(which) = scope else {
            // SAFETY: every lock is held.
            unsafe { totals::for_each_row(self.thread_totals(), visit) };
            return super::live_bytes::peak_tick();
        };
        let table = self.owners.table_of(which.scope)?.lock();
        table.part(which).for_each_row(visit);
        Some(table.part(which).peak_tick)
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
        OWNERS.becomes_free()
            && MODULES.becomes_free()
            && RULES.becomes_free()
            && STACKS.becomes_free()
            && ALL_SHARDS.iter().all(|shard| shard.lock.becomes_free())
    })
}

/// Copies the return addresses of a live block's stack, innermost first, and returns its depth.
pub fn stack_of_block(address: usize, addresses: &mut [usize]) -> Option<usize> {
    let _busy = ModeGuard::enter_busy()?;
    let record = Place::of(address).lock_and_get();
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
