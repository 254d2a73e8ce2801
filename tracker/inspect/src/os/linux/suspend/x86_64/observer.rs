//! Tells the signal handler which system call its signal has interrupted.
//!
//! The kernel shows that number only to a tracer, which must be another process. So while threads are
//! being stopped, a child that shares the program's memory traces them. As each receives the signal,
//! the child notes the number in a register that every call overwrites, and lets the thread go.

use std::arch::asm;
use std::mem::{self, MaybeUninit};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::resume::{NO_CALL, OBSERVED};
use super::syscall;
use crate::os::linux::suspend::process::{self, ChildProcess, Parent};
use crate::os::linux::suspend::signal::{Signal, kill};
use crate::os::linux::suspend::sys;

const STACK_BYTES: usize = 32 << 10;
const POLL: Duration = Duration::from_millis(20);
/// For so many polls each side waits for the other's next step.
const MAX_POLLS: u32 = 100;

// The child sets each state but the first and `MAY_ATTACH`.
const STARTING: u32 = 0;
const STARTED: u32 = 1;
const MAY_ATTACH: u32 = 2;
const ATTACHED: u32 = 3;
const REFUSED: u32 = 4;

/// Yama lets a child trace its parent only once that has named it. The name replaces any that the
/// program has given, so it is given only after a refusal.
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

pub(in super::super) struct Observer {
    /// The child's. Empty where there can be no child.
    stack: Box<[MaybeUninit<u128>]>,
    child: Option<ChildProcess>,
}

/// The child may use it until it sets one of the last two states.
struct Request<'a> {
    state: &'a AtomicU32,
    threads: &'a mut dyn Iterator<Item = u32>,
    parent: Parent,
    signal: Signal,
}

impl Observer {
    /// Allocates. A sanitizer would take the child for the caller.
    pub fn new(signal: Signal, is_emulated: bool) -> Self {
        let with_stack = |bytes: usize| Self {
            stack: Box::new_uninit_slice(bytes / 16),
            child: None,
        };
        let mut observer = with_stack(STACK_BYTES);
        let is_possible = !is_emulated
            && !cfg!(heaplens_sanitized)
            && (sys::is_unfiltered() || observer.passes_filter(signal));
        if is_possible { observer } else { with_stack(0) }
    }

    /// A seccomp filter may allow the observer's calls, as Docker's does, or kill for them, as systemd's
    /// do. So a clone of the process tries them first.
    fn passes_filter(&mut self, signal: Signal) -> bool {
        static HAS_FAILED: AtomicBool = AtomicBool::new(false);
        let try_calls = || {
            WAS_REFUSED.store(true, SeqCst);
            let state = self.start(&mut [sys::thread_id()].into_iter(), signal);
            self.detach();
            state == ATTACHED
        };
        // SAFETY: it takes no lock and does not allocate.
        let has_passed =
            !HAS_FAILED.load(SeqCst) && unsafe { process::succeeds_in_clone(try_calls) };
        HAS_FAILED.fetch_or(!has_passed, SeqCst);
        has_passed
    }

    /// Traces these threads if it may, each until it receives `signal` or until `detach`.
    pub fn attach(&mut self, threads: impl Iterator<Item = u32> + Clone, signal: Signal) {
        self.detach();
        if threads.clone().next().is_none() {
            return;
        }
        if WAS_REFUSED.load(SeqCst) || self.start(&mut threads.clone(), signal) == REFUSED {
            WAS_REFUSED.store(true, SeqCst);
            self.start(&mut { threads }, signal);
        }
    }

    pub fn detach(&mut self) {
        if self.child.take().is_some_and(|child| !child.end()) {
            // The child may still run on it.
            mem::forget(mem::take(&mut self.stack));
        }
    }

    /// Returns the state that the child has reached.
    fn start(&mut self, threads: &mut dyn Iterator<Item = u32>, signal: Signal) -> u32 {
        if self.stack.is_empty() {
            return STARTING;
        }
        let state = AtomicU32::new(STARTING);
        let mut request = Request {
            state: &state,
            threads,
            parent: Parent::caller(),
            signal,
        };
        // SAFETY: `detach` has ended the last child that ran on this stack, and ends this one before the
        // stack is freed. This function returns only once the child is done with the request, or dead.
        let id = unsafe { clone_onto(self.stack.as_mut_ptr_range().end, &raw mut request) };
        let Ok(id) = usize::try_from(id) else {
            return STARTING;
        };
        let child = ChildProcess::new(id);
        let await_step_from = |last: u32| {
            while !has_left(&state, last) && !child.end() {}
        };
        if WAS_REFUSED.load(SeqCst) {
            // SAFETY: the call takes only integers.
            unsafe { syscall(libc::SYS_prctl, libc::PR_SET_PTRACER as usize, id, 0, 0) };
        }
        await_step_from(STARTING);
        if state
            .compare_exchange(STARTED, MAY_ATTACH, SeqCst, SeqCst)
            .is_ok()
        {
            sys::wake_all(&state);
            await_step_from(MAY_ATTACH);
        }
        self.child = Some(child);
        if state.load(SeqCst) != ATTACHED {
            self.detach();
        }
        state.load(SeqCst)
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.detach();
    }
}

/// Waits until the state is another, for some time.
fn has_left(state: &AtomicU32, last: u32) -> bool {
    let mut polls = 0;
    while state.load(SeqCst) == last && polls < MAX_POLLS {
        polls += u32::from(sys::wait(state, last, POLL));
    }
    state.load(SeqCst) != last
}

/// Runs `observe` in a new process that shares the caller's memory and descriptors. It has no exit
/// signal, so the program's `wait` ignores it. Returns its id, or minus the error number.
///
/// # Safety
/// Nothing else may use the stack while the child lives, or the request until the child has answered.
unsafe fn clone_onto(stack_top: *mut MaybeUninit<u128>, request: *mut Request<'_>) -> isize {
    let id;
    // SAFETY: the caller sees an ordinary system call. The child never leaves the block, and has an
    // aligned stack of its own.
    unsafe {
        asm!(
            "syscall",
            "test rax, rax",
            "jnz 2f",
            "mov rdi, rdx",
            "call {observe}",
            "2:",
            observe = sym observe,
            inlateout("rax") libc::SYS_clone as isize => id,
            in("rdi") (libc::CLONE_VM | libc::CLONE_FILES) as usize,
            in("rsi") stack_top,
            in("rdx") request,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    id
}

/// The child. It has the caller's thread pointer, so it uses no thread-local, not even `errno`.
///
/// # Safety
/// As for `clone_onto`.
unsafe extern "C" fn observe(request: *mut Request<'_>) -> ! {
    // SAFETY: the parent keeps the request and its state until that is `ATTACHED` or `REFUSED`, and
    // touches only the state.
    let (state, threads, parent, signal) = unsafe {
        let request = &mut *request;
        let threads = &mut *request.threads;
        (request.state, threads, request.parent, request.signal)
    };
    parent.follow();
    state.store(STARTED, SeqCst);
    sys::wake_all(state);
    if !has_left(state, STARTED) {
        process::exit();
    }
    let mut results = threads.map(|thread| trace(libc::PTRACE_SEIZE as _, thread, 0));
    // The kernel may log each refusal, so the first thread that still exists stands for all.
    let first = results.find(|&result| result != -libc::ESRCH as isize);
    let is_refused = first.is_some_and(|result| result != 0);
    if !is_refused {
        results.for_each(drop);
    }
    let address = &raw const *state;
    state.store(if is_refused { REFUSED } else { ATTACHED }, SeqCst);
    sys::wake_all(address);
    while let Some((thread, cause)) = next_stop() {
        pass_on(parent.process, thread, cause, signal);
    }
    process::exit()
}

/// For requests that take no pointer.
fn trace(request: usize, thread: u32, data: usize) -> isize {
    // SAFETY: these requests take only integers, and change no memory.
    unsafe { syscall(libc::SYS_ptrace, request, thread as usize, 0, data) }
}

/// A thread that has stopped, and why. `None` once no live one is traced.
fn next_stop() -> Option<(u32, i32)> {
    // Without `WNOWAIT`, the thread would lose its signal if this process died before passing it on.
    let options = (libc::WSTOPPED | libc::WNOWAIT | libc::__WALL) as usize;
    // SAFETY: zeros are a valid `siginfo_t`, which is all that the call writes. After it has succeeded,
    // the union has these two fields.
    unsafe {
        let (mut info, all): (libc::siginfo_t, _) = (mem::zeroed(), libc::P_ALL as usize);
        let result = syscall(libc::SYS_waitid, all, 0, &raw mut info as usize, options);
        (result == 0).then(|| (info.si_pid() as u32, info.si_status()))
    }
}

fn pass_on(parent: u32, thread: u32, cause: i32, ours: Signal) {
    let (signal, is_event) = (cause & 0xff, cause >> 8 != 0);
    // The process is being stopped. `SIGCONT` gives the other event.
    if is_event && signal != libc::SIGTRAP {
        trace(libc::PTRACE_DETACH as _, thread, 0);
        return;
    }
    // SAFETY: zeros are valid registers, and they are all that the request writes.
    let mut registers: libc::user_regs_struct = unsafe { mem::zeroed() };
    let transfer = |request: usize, registers: *mut libc::user_regs_struct| {
        // SAFETY: the pointer is to the local above. Only `r11` is changed, which a call clobbers.
        unsafe {
            syscall(
                libc::SYS_ptrace,
                request,
                thread as usize,
                0,
                registers as usize,
            )
        }
    };
    transfer(libc::PTRACE_GETREGS as _, &raw mut registers);
    let has_failed = registers.rax == -libc::EINTR as u64 && registers.rcx == registers.rip;
    // If it has only come back from a handler of the program's, the call is to fail.
    let is_in_call = registers.orig_rax as i64 >= 0;
    if cause == ours.number() {
        // A call that has no result yet gets its `EINTR` after this stop.
        if registers.rcx == registers.rip && (is_in_call || has_failed) {
            let number = if is_in_call {
                registers.orig_rax
            } else {
                NO_CALL
            };
            registers.r11 = OBSERVED | number;
            transfer(libc::PTRACE_SETREGS as _, &raw mut registers);
        }
        trace(libc::PTRACE_DETACH as _, thread, signal as usize);
    } else {
        // Even a signal that is ignored interrupts a traced thread. Ours restarts the call then.
        if has_failed && is_in_call {
            kill(parent, thread, ours.number());
        }
        trace(
            libc::PTRACE_CONT as _,
            thread,
            if is_event { 0 } else { signal as usize },
        );
    }
}
