//! Whom blocks belong to: threads, scopes, and the small ids by which blocks name them.
//!
//! An **owner** is one thread in one scope, or in none. A thread is in a scope because it entered
//! it, or because it was spawned there and **inherited** it. Blocks do not count references to
//! their owners, since that would cost every allocation a shared write. Instead, once enough owners
//! have been added, one pass over the live table finds those that nothing names any more.

mod counts;
mod fields;
mod owner;
mod scope;
mod sweep;
mod tables;

use std::iter::successors;
use std::ptr;

use heaplens_common::FIRST_THREAD;

pub use self::counts::ScopeUsage;
pub(super) use self::counts::{
    count_allocation, count_free, count_free_reentrantly, undo_allocation, undo_free,
};
use self::fields::LockToken;
pub use self::owner::OwnerRecord;
pub(super) use self::owner::{INDEX, NO_OWNER, SAMPLED, SCOPED, owner_at};
pub use self::scope::ScopeRecord;
use self::tables::Loan;
pub(super) use self::tables::{change_tables, is_within_table};
use super::live_bytes;
use super::local::Workspace;
use super::lock::Lock;
use super::memory::{Arena, PageVec};
use crate::os::{self, ThreadName};

#[derive(Clone, Copy)]
pub struct ThreadRecord {
    pub id: u64,
    /// 0 if unknown.
    pub parent: u64,
    pub os_id: u64,
    pub handle: usize,
    /// Known once it has exited.
    pub name: ThreadName,
    pub exited: bool,
    /// Its owner outside every scope, or `NO_OWNER` until it needs one.
    unscoped: u32,
    /// The first of its other owners, or `NO_OWNER`.
    first_scoped: u32,
    is_needed: bool,
}

/// Who else is running, as one thread sees it. A test harness runs each test on a child of the
/// first thread, unless it runs them on that thread itself.
#[derive(Clone, Copy, Debug)]
pub struct ConcurrentThreads {
    pub has_other_tests: bool,
    /// Threads that run no test, and are not the first.
    pub has_helpers: bool,
    /// How many tests have been started.
    pub tests: u64,
    pub last_thread: u64,
    /// The latest thread whose parent is not known, even if it has exited.
    pub last_without_parent: u64,
}

/// A thread's entry in the registry.
#[derive(Clone, Copy)]
pub(super) struct Identity {
    /// 0 before it has one.
    pub thread: u64,
    /// What its next block will belong to.
    pub owner: u32,
}

pub(super) struct Owners {
    token: LockToken,
    /// Ascending by id.
    pub threads: PageVec<ThreadRecord>,
    last_thread: u64,
    /// How many children the first thread has had.
    tests: u64,
    /// Owners below this index exist, in use or not.
    pub owner_count: u32,
    unused_owners: PageVec<u32>,
    pub scopes: PageVec<&'static ScopeRecord>,
    unused_scopes: PageVec<&'static ScopeRecord>,
    last_scope: u64,
    loans: PageVec<Loan>,
    until_sweep: usize,
    arena: Arena,
    /// Addresses of all workspaces, and of those that no thread has.
    workspaces: PageVec<usize>,
    idle_workspaces: PageVec<usize>,
}

pub(super) static OWNERS: Lock<Owners> = Lock::new(Owners {
    // SAFETY: this is the one place that makes a token.
    token: unsafe { LockToken::the_only_one() },
    threads: PageVec::new(),
    last_thread: 0,
    tests: 0,
    owner_count: 0,
    unused_owners: PageVec::new(),
    scopes: PageVec::new(),
    unused_scopes: PageVec::new(),
    last_scope: 0,
    loans: PageVec::new(),
    until_sweep: sweep::MIN_INTERVAL,
    arena: Arena::new(),
    workspaces: PageVec::new(),
    idle_workspaces: PageVec::new(),
});

impl Owners {
    /// Registers the calling thread. `spawner` is the owner of a live block of its parent's.
    pub fn add_thread(&mut self, spawner: Option<u32>) -> Option<Identity> {
        self.sweep_if_due();
        let spawner = spawner.filter(|&owner| owner != NO_OWNER).map(owner_at);
        let id = self.last_thread + 1;
        self.threads.push(ThreadRecord {
            id,
            parent: spawner.map_or(0, OwnerRecord::thread),
            os_id: os::thread_id(),
            handle: os::thread_handle(),
            name: ThreadName::default(),
            exited: false,
            unscoped: NO_OWNER,
            first_scoped: NO_OWNER,
            is_needed: false,
        })?;
        let scope = spawner
            .and_then(OwnerRecord::scope)
            .and_then(ScopeRecord::nearest_open);
        let Some(owner) = self.use_owner(id, scope, true) else {
            self.threads.truncate(self.threads.len() - 1);
            return None;
        };
        self.last_thread = id;
        self.tests += u64::from(spawner.map(OwnerRecord::thread) == Some(FIRST_THREAD));
        Some(Identity { thread: id, owner })
    }

    /// Lets a thread that has reported its exit allocate again, unless it was swept meanwhile.
    pub fn reopen(&mut self, identity: Identity) -> bool {
        let is_known = identity.thread != 0 && owner_at(identity.owner).thread() == identity.thread;
        if is_known {
            owner_at(identity.owner).is_reopened.set(&self.token, true);
        }
        is_known
    }

    /// Notes that the calling thread is exiting.
    pub fn close(&mut self, identity: Identity) {
        owner_at(identity.owner).is_reopened.set(&self.token, false);
        if let Some(thread) = self.thread_mut(identity.thread) {
            thread.name = os::own_thread_name();
            thread.exited = true;
        }
    }

    /// In a forked child, only the forking thread lives on.
    pub fn keep_only(&mut self, survivor: u64) {
        for thread in self.threads.iter_mut() {
            if thread.id == survivor {
                thread.os_id = os::thread_id();
            } else {
                thread.exited = true;
            }
        }
    }

    pub fn concurrent_threads(&self, observer: u64) -> ConcurrentThreads {
        let ancestors = successors(self.thread(observer), |thread| self.thread(thread.parent));
        let is_self_or_ancestor = |id: u64| ancestors.clone().any(|thread| thread.id == id);
        let runs_tests = observer != FIRST_THREAD;
        let mut others = ConcurrentThreads {
            // Where it does not descend from the first thread, it cannot tell which others are
            // tests.
            has_other_tests: !is_self_or_ancestor(FIRST_THREAD),
            has_helpers: false,
            tests: if runs_tests { self.tests } else { 0 },
            last_thread: self.last_thread,
            last_without_parent: (self.threads.iter().rfind(|thread| thread.parent == 0))
                .map_or(0, |thread| thread.id),
        };
        for thread in self.threads.iter().filter(|thread| !thread.exited) {
            match thread.parent {
                _ if thread.id == FIRST_THREAD || is_self_or_ancestor(thread.id) => {}
                FIRST_THREAD if runs_tests => others.has_other_tests = true,
                _ => others.has_helpers = true,
            }
        }
        others
    }

    fn thread(&self, id: u64) -> Option<&ThreadRecord> {
        self.threads.get(self.thread_index(id)?)
    }

    fn thread_mut(&mut self, id: u64) -> Option<&mut ThreadRecord> {
        let index = self.thread_index(id)?;
        self.threads.get_mut(index)
    }

    pub fn thread_index(&self, id: u64) -> Option<usize> {
        let found = self.threads.binary_search_by_key(&id, |thread| thread.id);
        found.ok()
    }

    fn is_running(&self, id: u64) -> bool {
        self.thread(id).is_some_and(|thread| !thread.exited)
    }

    /// A workspace for the calling thread alone, or null.
    pub fn take_workspace(&mut self) -> *mut Workspace {
        live_bytes::count_threads(1);
        if let Some(idle) = self.idle_workspaces.pop() {
            // SAFETY: workspaces are never freed, and no thread has this one. Our lock keeps
            // snapshots out.
            unsafe { (*(idle as *mut Workspace)).totals.forget_last_call() };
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
        live_bytes::count_threads(-1);
        // If this fails, the workspace is only never used again.
        let _ = self.idle_workspaces.push(workspace as usize);
    }

    pub fn workspaces(&self) -> impl Iterator<Item = *const Workspace> {
        self.workspaces.iter().map(|&address| address as _)
    }
}
