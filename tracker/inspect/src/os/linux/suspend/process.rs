//! What heaplens's child processes have in common: they end with their parent, and are reaped.

use std::cell::Cell;

use super::signal::{self, change_mask};
use super::sys::{self, syscall};

/// It stays on the thread that made it, since the child dies with that thread.
pub(super) struct ChildProcess {
    id: usize,
    is_reaped: Cell<bool>,
    /// As `wait` gives it, or -1.
    status: Cell<i32>,
}

impl ChildProcess {
    pub fn new(id: usize) -> Self {
        Self {
            id,
            is_reaped: Cell::new(false),
            status: Cell::new(-1),
        }
    }

    pub fn id(&self) -> usize {
        self.id
    }

    /// Whether it is gone, by our wait or by the program's.
    pub fn has_ended(&self) -> bool {
        self.reap(libc::WNOHANG)
    }

    /// Returns whether it is gone.
    pub fn end(&self) -> bool {
        // SAFETY: it is not reaped, so the id is still our child's.
        let kill = || unsafe { syscall(libc::SYS_kill, self.id, libc::SIGKILL as usize, 0, 0) };
        self.has_ended() || kill() == 0 && self.reap(0)
    }

    fn reap(&self, options: i32) -> bool {
        let options = (options | libc::__WALL) as usize;
        while !self.is_reaped.get() {
            let status = self.status.as_ptr() as usize;
            // SAFETY: the call writes only the status, which is an `int`.
            match unsafe { syscall(libc::SYS_wait4, self.id, status, options, 0) } {
                0 => return false,
                result => self.is_reaped.set(result != -libc::EINTR as isize),
            }
        }
        true
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.end();
    }
}

/// The thread that makes a child.
#[derive(Clone, Copy)]
pub(super) struct Parent {
    pub process: u32,
    thread: u32,
}

impl Parent {
    pub fn caller() -> Self {
        Self {
            process: sys::process_id(),
            thread: sys::thread_id(),
        }
    }

    /// A child's first step: it takes no signal of the program's, and dies with its parent.
    ///
    /// An `execve` may have ended that already, and have given the main thread's id to another. So the
    /// child also waits only for some time for the parent's first answer.
    pub fn follow(self) {
        change_mask(libc::SIG_BLOCK, u64::MAX);
        let (on_death, kill) = (libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize);
        // SAFETY: the call takes only integers, and affects only the child.
        unsafe { syscall(libc::SYS_prctl, on_death, kill, 0, 0) };
        self.exit_if_gone();
    }

    pub fn exit_if_gone(self) {
        // SAFETY: the call takes no argument and touches no memory.
        let actual = unsafe { syscall(libc::SYS_getppid, 0, 0, 0, 0) };
        let is_gone = || signal::kill(self.process, self.thread, 0) == -libc::ESRCH as isize;
        // 0 stands for a parent in another namespace.
        if actual != 0 && (actual != self.process as isize || is_gone()) {
            exit();
        }
    }
}

/// Whether `work` gives true in a clone of the process, within a few seconds. The clone leaves no core.
///
/// # Safety
/// `work` must take no lock and must not allocate, since the clone has no other thread to release one.
#[cfg(target_arch = "x86_64")]
pub(super) unsafe fn succeeds_in_clone(work: impl FnOnce() -> bool) -> bool {
    const POLL_MICROS: u32 = 200;
    const MAX_POLLS: u32 = 15_000;
    let (parent, _signals) = (Parent::caller(), signal::BlockedSignals::new());
    // SAFETY: the child has a copy of the memory, runs only `work`, and never returns.
    let id = unsafe { syscall(libc::SYS_clone, libc::CLONE_FILES as usize, 0, 0, 0) };
    if id == 0 {
        parent.follow();
        // A limit of 0 does not stop a core that goes to a pipe, but 1 does.
        let (resource, limits) = (libc::RLIMIT_CORE as usize, [1u64; 2]);
        // SAFETY: an `rlimit` is two words, and the limit is the child's own.
        unsafe {
            syscall(
                libc::SYS_prlimit64,
                0,
                resource,
                &raw const limits as usize,
                0,
            )
        };
        exit_with(usize::from(!work()));
    }
    usize::try_from(id)
        .map(ChildProcess::new)
        .is_ok_and(|child| {
            for _ in (0..MAX_POLLS).take_while(|_| !child.has_ended()) {
                crate::os::sleep_micros(POLL_MICROS);
            }
            child.status.get() == 0
        })
}

pub(super) fn exit() -> ! {
    exit_with(0)
}

fn exit_with(status: usize) -> ! {
    loop {
        // SAFETY: ends the child without running any of the program's code.
        unsafe { syscall(libc::SYS_exit_group, status, 0, 0, 0) };
    }
}
