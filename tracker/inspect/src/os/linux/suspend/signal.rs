//! The signal that stops a thread, and its handler.
//!
//! The handler links a record on its own stack into a list, and sleeps until it is released. It
//! stays installed and returns at once while the list is closed, so a late signal does no harm.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{mem, ptr};

use super::arch::{Resumption, thread_pointer};
use super::sys::{self, syscall};
use crate::os::handlers::handler_of;

/// What the handler reports about the thread that it has stopped.
#[derive(Clone, Copy)]
pub struct Answer {
    pub thread: u32,
    pub thread_pointer: u64,
    /// Address of its `ucontext_t`.
    pub context: u64,
    /// How often it had gone to sleep.
    pub sleep_count: u64,
}

struct Waiter {
    answer: Answer,
    older: AtomicUsize,
    /// Set before `is_released`, and read after.
    resumption: Cell<Option<Resumption>>,
    is_released: AtomicBool,
}

const CLOSED: usize = 0;
const END: usize = 1;

/// `CLOSED`, `END` or the address of a `Waiter`.
static NEWEST: AtomicUsize = AtomicUsize::new(CLOSED);
static ARRIVALS: AtomicU32 = AtomicU32::new(0);
static RELEASES: AtomicU32 = AtomicU32::new(0);

/// May run on a signal stack with a few hundred bytes to spare.
extern "C" fn handle(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let waiter = Waiter {
        answer: Answer {
            thread: sys::thread_id(),
            thread_pointer: thread_pointer(),
            context: context as u64,
            sleep_count: sys::own_sleep_count(),
        },
        older: AtomicUsize::new(END),
        resumption: Cell::new(None),
        is_released: AtomicBool::new(false),
    };
    let mut newest = END;
    while let Err(actual) =
        NEWEST.compare_exchange(newest, &raw const waiter as usize, SeqCst, SeqCst)
    {
        if actual == CLOSED {
            return;
        }
        newest = actual;
        waiter.older.store(newest, SeqCst);
    }
    ARRIVALS.fetch_add(1, SeqCst);
    sys::wake_all(&ARRIVALS);
    loop {
        let releases = RELEASES.load(SeqCst);
        if waiter.is_released.load(SeqCst) {
            break;
        }
        sys::wait(&RELEASES, releases, const { Duration::from_secs(60) });
    }
    // SAFETY: the kernel has put the context in this handler's frame, and no other thread reads it
    // after the release.
    let context = unsafe { &mut *context.cast::<libc::ucontext_t>() };
    if let Some(resumption) = waiter.resumption.get()
        && !is_programs_handler_due(context)
    {
        resumption.apply(context);
    }
}

/// A signal of the program's that came meanwhile would have interrupted the call too, and the
/// program may count on that.
fn is_programs_handler_due(context: &libc::ucontext_t) -> bool {
    let (mut due, mut action) = (0u64, [0usize; 4]);
    // SAFETY: the kernel's sets are eight bytes long, and its `sigaction` is four words, of which
    // the handler is the first.
    unsafe {
        syscall(libc::SYS_rt_sigpending, &raw mut due as usize, 8, 0, 0);
        due &= !*(&raw const context.uc_sigmask).cast::<u64>();
        while due != 0 {
            let signal = due.trailing_zeros() as usize + 1;
            let action_at = &raw mut action as usize;
            syscall(libc::SYS_rt_sigaction, signal, 0, action_at, 8);
            if action[0] > libc::SIG_IGN && action[0] != handle as *const () as usize {
                return true;
            }
            due &= due - 1;
        }
    }
    false
}

#[derive(Clone, Copy)]
pub(super) struct Signal(c_int);

impl Signal {
    /// A real-time signal that has our handler, or had none. One that the caller blocks comes
    /// last, since the program may read it from a `signalfd`.
    pub fn claim() -> Option<Self> {
        // Programs take theirs from either end of the range, and emulators lack the highest few.
        let numbers = libc::SIGRTMIN() + 4..=libc::SIGRTMAX() - 7;
        let all = numbers.rev().map(Self);
        let ours = handle as *const () as usize;
        let blocked = change_mask(libc::SIG_BLOCK, 0);
        let is_unused = |signal: &Self| handler_of(signal.0) == Some(libc::SIG_DFL);
        let mut unused = all.clone().filter(is_unused);
        let is_ours = |signal: &Self| handler_of(signal.0) == Some(ours);
        let signal = (all.clone().find(is_ours))
            .or_else(|| unused.clone().find(|signal| !signal.is_in(blocked)))
            .or_else(|| unused.next())?;
        signal.set_handler(ours).then_some(signal)
    }

    /// Whether the program handles a signal that can be sent to the process as a whole.
    pub fn program_has_handlers(self) -> bool {
        let own = [self.0, libc::SIGSEGV, libc::SIGBUS];
        let mut others = (1..=libc::SIGRTMAX()).filter(|number| !own.contains(number));
        others.any(|number| handler_of(number) > Some(libc::SIG_IGN))
    }

    pub fn is_in(self, set: u64) -> bool {
        set & self.bit() != 0
    }

    fn bit(self) -> u64 {
        1 << (self.0 - 1)
    }

    fn set_handler(self, handler: usize) -> bool {
        // SAFETY: a `sigaction` is plain data, whose set starts with the kernel's eight bytes. The
        // handler is `handle` or `SIG_IGN`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            // The C library's own signals too: a stopped thread must not be cancelled.
            *(&raw mut action.sa_mask).cast::<u64>() = !ignored_signals() | self.bit();
            libc::sigaction(self.0, &action, ptr::null_mut()) == 0
        }
    }

    /// Takes the signal back from threads that have not received it, so that it cannot surface in
    /// a `sigwait` or outlive an `exec`.
    pub fn withdraw(self) {
        let ours = handle as *const () as usize;
        // The program may have taken the signal since it was claimed.
        if handler_of(self.0) == Some(ours) {
            self.set_handler(libc::SIG_IGN);
            self.set_handler(ours);
        }
    }

    pub fn number(self) -> c_int {
        self.0
    }

    pub fn send(self, thread: u32) {
        kill(sys::process_id(), thread, self.0);
    }

    /// Sends it only if the thread has not run since its processor time was `time`.
    ///
    /// Nothing slow may come between the check and the sending. The thread may wake and preempt this
    /// one just after a check, so a check that took much longer than the one before is made again.
    pub fn send_unless_run(self, thread: u32, time: [u64; 2]) -> bool {
        let (process, mut max_nanos) = (sys::process_id(), -1);
        loop {
            let start = sys::monotonic_nanos();
            let [seconds, nanos] = sys::processor_time(thread);
            let taken = sys::monotonic_nanos() - start;
            if seconds != time[0] || nanos != time[1] {
                return false;
            }
            if taken <= max_nanos {
                kill(process, thread, self.0);
                return true;
            }
            max_nanos = taken + taken / 2;
        }
    }
}

/// These are never blocked. The kernel drops such a signal unless the thread that it is for blocks it or
/// is traced, and then it wakes another, whose call may fail.
fn ignored_signals() -> u64 {
    const BY_DEFAULT: [c_int; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
    let is_ignored = |&number: &c_int| match handler_of(number) {
        Some(libc::SIG_DFL) => BY_DEFAULT.contains(&number),
        handler => handler == Some(libc::SIG_IGN),
    };
    let ignored = (1..=libc::SIGRTMAX()).filter(is_ignored);
    ignored.fold(0, |set, number| set | Signal(number).bit())
}

pub(super) fn exists(thread: u32) -> bool {
    kill(sys::process_id(), thread, 0) != -libc::ESRCH as isize
}

#[inline(always)]
pub(super) fn kill(process: u32, thread: u32, signal: c_int) -> isize {
    let (process, thread) = (process as usize, thread as usize);
    // SAFETY: the call takes only integers. The signal has our handler, or is 0 and is not sent.
    unsafe { syscall(libc::SYS_tgkill, process, thread, signal as usize, 0) }
}

/// While it lives, a thread that gets the signal stays stopped. There is one at a time.
pub(super) struct Waiters {
    /// The newest that was visited.
    seen: usize,
    arrivals: u32,
}

impl Waiters {
    pub fn open() -> Self {
        NEWEST.store(END, SeqCst);
        Self {
            seen: END,
            arrivals: 0,
        }
    }

    pub fn for_each_new(&mut self, mut visit: impl FnMut(Answer)) {
        self.arrivals = ARRIVALS.load(SeqCst);
        let mut next = NEWEST.load(SeqCst);
        let seen = mem::replace(&mut self.seen, next);
        while next != seen {
            // SAFETY: a listed waiter stays in place until it is released.
            let waiter = unsafe { &*(next as *const Waiter) };
            visit(waiter.answer);
            next = waiter.older.load(SeqCst);
        }
    }

    /// Lets the threads go on, each in the way that `resumption` gives. If there is a `first`, it
    /// is released alone, and the others once `between` has returned.
    pub fn release(
        self,
        mut resumption: impl FnMut(Answer) -> Option<Resumption>,
        first: Option<u32>,
        between: impl FnOnce(),
    ) {
        let others = AtomicUsize::new(NEWEST.swap(CLOSED, SeqCst));
        let (mut link, mut alone) = (&others, END);
        while link.load(SeqCst) != END {
            let next = link.load(SeqCst);
            // SAFETY: until its release, a listed waiter stays in place and leaves its fields alone.
            let waiter = unsafe { &*(next as *const Waiter) };
            waiter.resumption.set(resumption(waiter.answer));
            if Some(waiter.answer.thread) == first {
                link.store(waiter.older.swap(END, SeqCst), SeqCst);
                alone = next;
            } else {
                link = &waiter.older;
            }
        }
        if alone != END {
            release_list(alone);
            between();
        }
        release_list(others.load(SeqCst));
    }

    /// Returns false if the time passed and none came.
    pub fn wait_for_new(&self, timeout: Duration) -> bool {
        !sys::wait(&ARRIVALS, self.arrivals, timeout)
    }
}

impl Drop for Waiters {
    fn drop(&mut self) {
        release_list(NEWEST.swap(CLOSED, SeqCst));
    }
}

/// `next` starts a list that no other thread can reach any more.
fn release_list(mut next: usize) {
    while next > END {
        let waiter = next as *const Waiter;
        // SAFETY: the waiter stays in place until `is_released` is set, our last use of it.
        unsafe {
            next = (*waiter).older.load(SeqCst);
            (*waiter).is_released.store(true, SeqCst);
        }
    }
    RELEASES.fetch_add(1, SeqCst);
    sys::wake_all(&RELEASES);
}

/// Keeps the program's signals from the calling thread, and from a child that it clones.
pub(crate) struct BlockedSignals(u64);

impl BlockedSignals {
    pub fn new() -> Self {
        // A seccomp filter that refuses a call with this signal would kill us if it were blocked.
        let refusal = 1 << (libc::SIGSYS - 1);
        Self(change_mask(libc::SIG_BLOCK, !(refusal | ignored_signals())))
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        change_mask(libc::SIG_SETMASK, self.0);
    }
}

/// Returns the mask as it was.
pub(super) fn change_mask(how: c_int, set: u64) -> u64 {
    let mut old = 0u64;
    let (set, old_at) = (&raw const set as usize, &raw mut old as usize);
    // SAFETY: both pointers are to a `u64`, which is the size of the kernel's signal sets.
    unsafe { syscall(libc::SYS_rt_sigprocmask, how as usize, set, old_at, 8) };
    old
}
