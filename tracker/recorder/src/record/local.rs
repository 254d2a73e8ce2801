//! What the recorder keeps for each thread.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr;

use super::heaps::Backings;
use super::intrinsics::compiler_barrier;
use super::owners::{Identity, OWNERS, SCOPED};
use super::sampling::Countdown;
use super::sites::Sites;
use super::status::STATUS;
use super::totals::ThreadTotals;
use super::unwind::Unwinder;
use super::{fork, own_stack};
use crate::os;

/// What becomes of the calling thread's allocations.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Mode {
    Recording,
    /// Inside `untracked`: recorded without a stack, and left out of snapshots.
    Unlisted,
    /// They are heaplens's own: recorded without a stack, and never a root.
    Own,
    /// Like `Own`, but the hook switches to `Own`, which tells `is_tracked` that it ran.
    Probing,
    /// Inside the hook, perhaps holding a lock. Only a signal handler can allocate now.
    Busy,
    /// Between our two fork handlers, holding every lock. Others' handlers can allocate.
    Forking,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(super) enum Phase {
    /// Has not yet freed the block that identifies its parent.
    New,
    Running,
    /// Has reported its exit, though destructors may still allocate.
    Exiting,
}

/// Has no destructor, so it is usable until the thread's last instruction. A signal handler can
/// re-enter the hook, so it is reached through a raw pointer and never borrowed across a call.
pub(super) struct Local {
    pub mode: Mode,
    pub phase: Phase,
    /// Inside the wrapped allocator or a replaced `malloc`. Set only with marks or native tracking.
    pub is_in_allocator: bool,
    pub identity: Identity,
    /// Null while the thread is not attached.
    pub workspace: *mut Workspace,
    /// Its change to the live bytes that it has not yet added to the process's total.
    pub unreported: isize,
    /// It reports once that is above this.
    pub report_above: isize,
    /// How many blocks it has marked as handed out.
    pub hand_outs: usize,
    /// The address of the last mark that it returned, inverted so that a capture does not take it
    /// for a reference, and the address of that call's `HeapKey`.
    pub last_return: [usize; 2],
    pub countdown: Countdown,
    /// Used only while `Busy`.
    pub clock: os::Clock,
    /// The bounds of its stack, once `own_memory` has asked for them.
    #[allow(dead_code)] // Used only where stacks can be switched.
    pub stack: Range<usize>,
}

/// The tables that a thread needs in order to record. They pass from thread to thread.
pub(super) struct Workspace {
    pub unwinder: Unwinder,
    pub sites: Sites,
    pub totals: ThreadTotals,
    pub backings: Backings,
}

impl Workspace {
    pub fn new() -> Option<Self> {
        Some(Self {
            unwinder: Unwinder::new()?,
            sites: Sites::new()?,
            totals: ThreadTotals::new()?,
            backings: Backings::new(),
        })
    }
}

os::lasting_thread_local! {
    static LOCAL: UnsafeCell<Local> = const {
        UnsafeCell::new(Local {
            mode: Mode::Recording,
            phase: Phase::New,
            is_in_allocator: false,
            hand_outs: 0,
            last_return: [0; 2],
            countdown: Countdown::NEW,
            clock: os::Clock::NEW,
            identity: Identity { thread: 0, owner: 0 },
            workspace: ptr::null_mut(),
            unreported: 0,
            report_above: super::live_bytes::FIRST_REPORT,
            stack: 0..0,
        })
    };
}

/// Valid on the calling thread for as long as it runs.
#[inline(always)]
pub(super) fn local() -> *mut Local {
    LOCAL.with(UnsafeCell::get)
}

/// `local` for code that is inlined into the user's. There the compiler could cache the address
/// across a call in which a coroutine moves to another thread.
#[inline(never)]
pub(super) fn local_now() -> *mut Local {
    std::hint::black_box(local())
}

/// Puts the thread's previous mode back when dropped.
pub(super) struct ModeGuard {
    pub local: *mut Local,
    previous: Mode,
}

impl ModeGuard {
    pub fn enter(mode: Mode) -> Self {
        let local = local();
        // SAFETY: only this thread uses its `Local`.
        let previous = unsafe { ptr::replace(&raw mut (*local).mode, mode) };
        compiler_barrier();
        Self { local, previous }
    }

    /// `None` if the thread was interrupted inside the recorder, and may hold a lock.
    pub fn enter_busy() -> Option<Self> {
        Some(Self::at_least(Mode::Busy)).filter(|guard| (guard.previous as u8) < Mode::Busy as u8)
    }

    /// Enters `mode`, unless the thread is already kept from recording for a stronger reason.
    pub fn at_least(mode: Mode) -> Self {
        let local = local();
        // SAFETY: only this thread uses its `Local`. Cancelling the countdown sends the next
        // allocation to the hook, as these modes need.
        let current = unsafe {
            (*local).countdown.cancel();
            (*local).mode
        };
        Self::enter(if current as u8 > mode as u8 {
            current
        } else {
            mode
        })
    }
}

impl Drop for ModeGuard {
    fn drop(&mut self) {
        compiler_barrier();
        // SAFETY: the raw pointer keeps the guard on the thread that made it.
        unsafe { (*self.local).mode = self.previous };
    }
}

/// Runs `work`, whose allocations are heaplens's own and are in no snapshot, on a stack that is
/// deep enough. Never run the user's code in it.
pub fn own_memory<R>(work: impl FnOnce() -> R) -> R {
    let mode = ModeGuard::at_least(Mode::Own);
    if mode.previous as u8 >= Mode::Own as u8 || own_stack::has_room() {
        return work();
    }
    on_own_stack(work)
}

/// Out of line, so that its copies of the result take no room on the common path.
#[cold]
#[inline(never)]
fn on_own_stack<R>(work: impl FnOnce() -> R) -> R {
    let (mut work, mut result) = (Some(work), None);
    own_stack::switch(&mut || result = work.take().map(|work| work()));
    result.expect("the work has run")
}

/// Runs the user's code from inside `own_memory`.
pub fn user_memory<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: only this thread uses its `Local`.
    let is_own = unsafe { (*local()).mode == Mode::Own };
    let _mode = is_own.then(|| ModeGuard::enter(Mode::Recording));
    work()
}

/// Runs `work`, whose allocations are left out of snapshots.
pub fn unlisted<R>(work: impl FnOnce() -> R) -> R {
    let _mode = ModeGuard::at_least(Mode::Unlisted);
    work()
}

/// Runs `work`, whose calls of `malloc` are not C code's. Out of line, it costs other programs no
/// registers.
#[inline(never)]
pub(super) fn in_allocator<R>(work: impl FnOnce() -> R) -> R {
    let local = local();
    // SAFETY: only this thread uses its `Local`. The barriers keep the compiler, which assumes that
    // `malloc` reads nothing of ours, from dropping the stores.
    unsafe {
        let previous = (*local).is_in_allocator;
        (*local).is_in_allocator = true;
        opaque_barrier(local);
        let result = work();
        opaque_barrier(local);
        (*local).is_in_allocator = previous;
        result
    }
}

#[inline(always)]
fn opaque_barrier(local: *mut Local) {
    std::hint::black_box(local);
    compiler_barrier();
}

/// Whether the global allocator is a tracker, or passes through one.
pub fn is_installed() -> bool {
    is_tracked(&|| drop(std::hint::black_box(Box::new(0u8))))
}

/// Whether a tracker sees what `allocate` allocates.
pub fn is_tracked(allocate: &dyn Fn()) -> bool {
    let guard = ModeGuard::at_least(Mode::Probing);
    allocate();
    compiler_barrier();
    // SAFETY: only this thread uses its `Local`. Volatile, because the compiler assumes that
    // allocating changes nothing that the program can see.
    unsafe { ptr::read_volatile(&raw const (*guard.local).mode) != Mode::Probing }
}

/// Gives the thread an identity and a workspace, unless our memory ran out. `spawner` is the
/// owner of a live block of its parent's.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy`, holds no lock and is not attached.
#[cold]
pub(super) unsafe fn attach(local: *mut Local, spawner: Option<u32>) {
    start_once();
    // SAFETY: `local` is this thread's, and a signal handler that finds it `Busy` changes nothing
    // in it.
    unsafe {
        // On Windows it may still learn its parent: see `learn_parent`.
        if (*local).phase == Phase::New && !(cfg!(windows) && spawner.is_none()) {
            (*local).phase = Phase::Running;
        }
        let mut owners = OWNERS.lock();
        if !owners.reopen((*local).identity) {
            let Some(identity) = owners.add_thread(spawner) else {
                return;
            };
            (*local).identity = identity;
            (*local).countdown.cancel();
        }
        let workspace = owners.take_workspace();
        drop(owners);
        if (*local).phase != Phase::Exiting {
            os::at_thread_exit(on_thread_exit);
        }
        if !workspace.is_null() {
            (*workspace).unwinder.attach_thread();
            (*local).workspace = workspace;
        }
    }
}

/// Learns the thread's parent from a block that it frees while it is new.
///
/// On Windows, a std thread with a name first allocates a copy of that and frees it. So a thread
/// stays new while it frees only its one block, and gives up the identity that it took for that.
///
/// # Safety
/// `local` is the calling thread's, which is `Busy` and holds no lock. The block is still recorded.
pub(super) unsafe fn learn_parent(local: *mut Local, owner: u32, size: u64) {
    // SAFETY: `local` is this thread's, which is `Busy` and holds no lock. `attach` is called only
    // without an identity.
    unsafe {
        let (identity, held) = ((*local).identity, (*local).unreported);
        if identity.thread == 0 {
            attach(local, Some(owner));
        } else if owner == identity.owner && held as u64 == size {
            (*local).phase = Phase::New;
        } else if owner != identity.owner && held == 0 && identity.owner < SCOPED {
            detach(local);
            (*local).identity.thread = 0;
            attach(local, Some(owner));
        }
    }
}

/// Sets the recorder up if no thread has. Others do not wait, as this can wait for the loader.
pub(super) fn start_once() {
    if STATUS.start() {
        fork::register_handlers();
        os::Clock::prepare();
        #[cfg(target_os = "linux")]
        os::linux::objects::prepare();
        #[cfg(windows)]
        {
            os::prepare_thread_names();
            // A killed thread may hold a lock, and in this mode the hook waits for none.
            os::at_process_exit(|| std::mem::forget(ModeGuard::enter(Mode::Busy)));
        }
    }
}

/// # Safety
/// `local` is the calling thread's, which is `Busy`, holds no lock and has an identity.
#[cold]
pub(super) unsafe fn detach(local: *mut Local) {
    let mut owners = OWNERS.lock();
    // SAFETY: `local` is this thread's, and `Busy` keeps a signal handler out of it.
    unsafe {
        super::live_bytes::report(local);
        owners.close((*local).identity);
        let workspace = ptr::replace(&raw mut (*local).workspace, ptr::null_mut());
        if !workspace.is_null() {
            owners.return_workspace(workspace);
        }
    }
}

fn on_thread_exit() {
    let busy = ModeGuard::enter(Mode::Busy);
    // SAFETY: only this thread uses its `Local`; `attach` gave it an identity before asking for
    // this.
    unsafe {
        (*busy.local).phase = Phase::Exiting;
        let workspace = (*busy.local).workspace;
        if !workspace.is_null() {
            (*workspace).unwinder.detach_thread();
        }
        detach(busy.local);
    }
}
