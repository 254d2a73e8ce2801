//! Opening, entering and reading scopes from outside the hook.

use std::marker::PhantomData;

use super::local::{Local, ModeGuard, Phase, attach};
use super::owners::{
    ConcurrentThreads, Identity, OWNERS, Owners, ScopeRecord, ScopeUsage, owner_at,
};
use super::status::STATUS;

/// Runs `work` on the registry. `None` in a signal handler that interrupted the recorder.
fn with_owners<R>(work: impl FnOnce(&mut Owners) -> R) -> Option<R> {
    let _busy = ModeGuard::enter_busy()?;
    Some(work(&mut OWNERS.lock()))
}

/// The same with the calling thread's identity; `None` also if it cannot have one.
fn with_identity<R>(work: impl FnOnce(&mut Owners, &mut Identity) -> Option<R>) -> Option<R> {
    let busy = ModeGuard::enter_busy()?;
    let local: *mut Local = busy.local;
    // SAFETY: only this thread uses its `Local`; it is `Busy`, so a signal handler leaves the
    // identity alone.
    unsafe {
        if (*local).phase == Phase::Exiting {
            return None;
        }
        if (*local).identity.thread == 0 {
            attach(local, None);
        }
        // It may be about to enter a scope, where nothing is sampled.
        (*local).countdown.cancel();
        let identity = Some(&mut (*local).identity).filter(|identity| identity.thread != 0)?;
        work(&mut OWNERS.lock(), identity)
    }
}

fn scope_of(identity: &Identity) -> Option<&'static ScopeRecord> {
    owner_at(identity.owner).scope()?.nearest_open()
}

/// The id of the innermost open scope that the calling thread is in, or 0.
pub fn current_scope_id() -> u64 {
    with_identity(|_, identity| scope_of(identity).map(ScopeRecord::id)).unwrap_or(0)
}

/// The id that snapshots give the calling thread, or 0.
pub fn current_thread_id() -> u64 {
    with_identity(|_, identity| Some(identity.thread)).unwrap_or(0)
}

/// Which other threads are running.
pub fn concurrent_threads() -> ConcurrentThreads {
    let known = with_identity(|owners, identity| Some(owners.concurrent_threads(identity.thread)));
    known.unwrap_or(ConcurrentThreads {
        has_other_tests: true,
        has_helpers: false,
        tests: 0,
        last_thread: u64::MAX,
        last_without_parent: 0,
    })
}

/// The name that a thread had when it exited; empty while it runs.
pub fn name_at_exit(id: u64) -> Option<crate::os::ThreadName> {
    with_owners(|owners| Some(owners.threads[owners.thread_index(id)?].name))?
}

/// Keeps a scope's record alive. The scope ends with its last handle.
pub struct ScopeHandle(&'static ScopeRecord);

// Every change of a record is made under a lock, and none is left half done by a panic.
impl std::panic::RefUnwindSafe for ScopeHandle {}
impl std::panic::UnwindSafe for ScopeHandle {}

impl ScopeHandle {
    /// A new scope inside the calling thread's present one.
    pub fn open(name: &str) -> Option<Self> {
        with_identity(|owners, identity| owners.open_scope(*identity, name)).map(Self)
    }

    /// The same, and it keeps totals by stack, which `LockedRecorder` reads.
    pub fn open_with_totals(name: &str) -> Option<Self> {
        let scope = Self::open(name)?;
        with_identity(|owners, identity| owners.lend_table(scope.0, identity.thread))?;
        Some(scope)
    }

    pub fn current() -> Option<Self> {
        with_identity(|owners, identity| {
            scope_of(identity).inspect(|scope| owners.add_handle(scope))
        })
        .map(Self)
    }

    pub fn try_clone(&self) -> Option<Self> {
        with_owners(|owners| owners.add_handle(self.0)).map(|()| Self(self.0))
    }

    pub fn id(&self) -> u64 {
        self.0.id()
    }

    pub fn end(&self) {
        self.0.end();
    }

    pub fn enter(&self) -> Option<Entered> {
        let previous = with_identity(|owners, identity| {
            let Some(owner) = owners.enter(identity.thread, self.0) else {
                // The scope will lack what is allocated meanwhile, and must not pass for clean.
                STATUS.miss_allocation();
                return None;
            };
            Some(std::mem::replace(&mut identity.owner, owner))
        })?;
        Some(Entered {
            previous,
            on_this_thread: PhantomData,
        })
    }

    /// Prepares to enter it later, when the calling thread may already have reported its exit.
    pub fn reserve(&self) -> Option<Reserved> {
        with_identity(|owners, identity| {
            let owner = owners.enter(identity.thread, self.0)?;
            owners.add_handle(self.0);
            Some(Reserved {
                identity: Identity { owner, ..*identity },
                _scope: Self(self.0),
                on_this_thread: PhantomData,
            })
        })
    }

    pub fn usage(&self, with_shared: bool) -> Option<ScopeUsage> {
        with_owners(|owners| owners.usage(self.0, with_shared))
    }

    /// Fills `os_ids` with threads that inherited it and still run; returns how many it holds.
    pub fn running_inherited_threads(&self, os_ids: &mut [u64]) -> usize {
        with_owners(|owners| owners.running_inherited_threads(self.0, os_ids)).unwrap_or(0)
    }
}

impl Drop for ScopeHandle {
    fn drop(&mut self) {
        with_owners(|owners| owners.drop_handle(self.0));
    }
}

/// Returns the thread to the scope that it was in when dropped.
pub struct Entered {
    previous: u32,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        with_identity(|owners, identity| {
            owners.release_owner(std::mem::replace(&mut identity.owner, self.previous));
            Some(())
        });
    }
}

/// Puts the thread in a scope for the rest of its life when dropped.
pub struct Reserved {
    identity: Identity,
    /// While the scope is open, no sweep takes the owner.
    _scope: ScopeHandle,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for Reserved {
    fn drop(&mut self) {
        if let Some(busy) = ModeGuard::enter_busy() {
            // SAFETY: only this thread uses its `Local`; it is `Busy`, so a signal handler leaves
            // the identity alone.
            unsafe { (*busy.local).identity = self.identity };
        }
    }
}

/// The owner for the calling thread's next block, given that its present one has a scope.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy`, attached and holds no lock.
#[inline(never)]
pub(super) unsafe fn scoped_owner(local: *mut Local) -> u32 {
    // SAFETY: `local` is this thread's, and `Busy` keeps a signal handler out of it.
    let identity = unsafe { &mut (*local).identity };
    if let Some(scope) = owner_at(identity.owner).scope()
        && scope.has_ended()
        && let Some(owner) = OWNERS.lock().leave_ended_scope(*identity)
    {
        identity.owner = owner;
    }
    identity.owner
}
