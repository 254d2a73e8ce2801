//! Threads, and the small ids by which blocks name them.
//!
//! An **owner** is what a block belongs to. Blocks do not count references to their owners, since
//! that would cost every allocation a shared write. Instead, once enough threads have come and
//! gone, one pass over the live table finds the owners that nothing names any more.

use std::ptr;

use super::live::{Record, WholeTable};
use super::local::Workspace;
use super::lock::Lock;
use super::memory::{Arena, PageVec};
use crate::os::{self, ThreadName};

/// The fewest new owners between two passes.
const SWEEP_INTERVAL: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct ThreadRecord {
    pub id: u64,
    /// 0 if unknown.
    pub parent: u64,
    pub os_id: u64,
    /// Known once it has exited.
    pub name: ThreadName,
    pub exited: bool,
    is_needed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Owner {
    /// 0 in an unused slot.
    pub thread: u64,
    /// A thread may still allocate under it.
    is_open: bool,
    is_needed: bool,
}

/// A thread's entry in the registry.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// 0 before it has one.
    pub thread: u64,
    pub owner: u32,
}

pub(super) struct Owners {
    /// Ascending by id.
    pub threads: PageVec<ThreadRecord>,
    pub slots: PageVec<Owner>,
    last_thread: u64,
    /// No slot below this is unused.
    search_from: usize,
    added_since_sweep: usize,
    sweep_after: usize,
    arena: Arena,
    /// Addresses of all workspaces, and of those that no thread has.
    workspaces: PageVec<usize>,
    idle_workspaces: PageVec<usize>,
}

pub(super) static OWNERS: Lock<Owners> = Lock::new(Owners {
    threads: PageVec::new(),
    slots: PageVec::new(),
    last_thread: 0,
    search_from: 0,
    added_since_sweep: 0,
    sweep_after: SWEEP_INTERVAL,
    arena: Arena::new(),
    workspaces: PageVec::new(),
    idle_workspaces: PageVec::new(),
});

impl Owners {
    /// Registers the calling thread. `spawner` is the owner of a live block of its parent's.
    pub fn add_thread(&mut self, spawner: Option<u32>) -> Option<Identity> {
        if self.added_since_sweep >= self.sweep_after {
            self.sweep();
        }
        let spawner = spawner.and_then(|owner| self.slots.get(owner as usize));
        let parent = spawner.map_or(0, |owner| owner.thread);
        let id = self.last_thread + 1;
        let owner = self.add_owner(Owner {
            thread: id,
            is_open: true,
            is_needed: false,
        })?;
        self.last_thread = id;
        self.threads.push(ThreadRecord {
            id,
            parent,
            os_id: os::thread_id(),
            name: ThreadName::default(),
            exited: false,
            is_needed: false,
        })?;
        Some(Identity { thread: id, owner })
    }

    fn add_owner(&mut self, owner: Owner) -> Option<u32> {
        while self
            .slots
            .get(self.search_from)
            .is_some_and(|slot| slot.thread != 0)
        {
            self.search_from += 1;
        }
        match self.slots.get_mut(self.search_from) {
            Some(slot) => *slot = owner,
            None => self.slots.push(owner)?,
        }
        self.added_since_sweep += 1;
        u32::try_from(self.search_from).ok()
    }

    /// Lets a thread that has reported its exit allocate again, unless it was swept meanwhile.
    pub fn reopen(&mut self, identity: Identity) -> bool {
        let slot = self.slots.get_mut(identity.owner as usize);
        let slot = slot.filter(|slot| slot.thread == identity.thread && slot.thread != 0);
        slot.map(|slot| slot.is_open = true).is_some()
    }

    /// Notes that the calling thread is exiting.
    pub fn close(&mut self, identity: Identity) {
        if let Some(slot) = self.slots.get_mut(identity.owner as usize) {
            slot.is_open = false;
        }
        if let Some(thread) = thread_mut(&mut self.threads, identity.thread) {
            thread.exited = true;
            thread.name = os::own_thread_name();
        }
    }

    /// In a forked child, only the forking thread lives on.
    pub fn keep_only(&mut self, survivor: u64) {
        for slot in self.slots.iter_mut().filter(|slot| slot.thread != survivor) {
            slot.is_open = false;
        }
        for thread in self.threads.iter_mut() {
            if thread.id == survivor {
                thread.os_id = os::thread_id();
            } else {
                thread.exited = true;
            }
        }
    }

    fn sweep(&mut self) {
        let table = WholeTable::lock();
        let (slots, mut blocks) = (&mut *self.slots, 0);
        let mut mark = |_, record: Record| {
            blocks += 1;
            if let Some(slot) = slots.get_mut(record.owner as usize) {
                slot.is_needed = true;
            }
        };
        table.for_each(&mut mark);
        table.for_each_moving(&mut mark);
        drop(table);

        let mut kept = 0;
        for slot in slots {
            if !std::mem::take(&mut slot.is_needed) && !slot.is_open {
                slot.thread = 0;
            } else if let Some(thread) = thread_mut(&mut self.threads, slot.thread) {
                thread.is_needed = true;
                kept += 1;
            }
        }
        // Parents come first, so going backwards reaches every ancestor.
        for index in (0..self.threads.len()).rev() {
            let ThreadRecord {
                parent, is_needed, ..
            } = self.threads[index];
            if let Some(parent) = thread_mut(&mut self.threads, parent) {
                parent.is_needed |= is_needed;
            }
        }
        self.threads.retain(|thread| thread.is_needed);
        self.threads
            .iter_mut()
            .for_each(|thread| thread.is_needed = false);
        (self.search_from, self.added_since_sweep) = (0, 0);
        // Each new thread pays for a bounded share of the next pass.
        self.sweep_after = SWEEP_INTERVAL + kept.max(self.threads.len()) + blocks / 256;
    }

    /// A workspace for the calling thread alone, or null.
    pub fn take_workspace(&mut self) -> *mut Workspace {
        if let Some(&idle) = self.idle_workspaces.last() {
            self.idle_workspaces
                .truncate(self.idle_workspaces.len() - 1);
            return idle as *mut Workspace;
        }
        let added = Workspace::new().and_then(|workspace| {
            let place = self.arena.take::<Workspace>(1)?.as_ptr();
            self.workspaces.push(place as usize)?;
            // SAFETY: the arena's memory is ours for ever.
            unsafe { place.write(workspace) };
            Some(place)
        });
        added.unwrap_or(ptr::null_mut())
    }

    /// The totals stay in it, and the next thread adds to them.
    pub fn return_workspace(&mut self, workspace: *mut Workspace) {
        // If this fails, the workspace is only never used again.
        let _ = self.idle_workspaces.push(workspace as usize);
    }

    pub fn workspaces(&self) -> impl Iterator<Item = *const Workspace> {
        self.workspaces
            .iter()
            .map(|&address| address as *const Workspace)
    }
}

fn thread_mut(threads: &mut [ThreadRecord], id: u64) -> Option<&mut ThreadRecord> {
    let index = threads.binary_search_by_key(&id, |thread| thread.id).ok()?;
    threads.get_mut(index)
}
