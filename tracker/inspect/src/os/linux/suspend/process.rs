//! What heaplens's child processes have in common: they end with their parent, and are reaped.

use std::cell::Cell;

use super::signal::{self, change_mask};
use super::sys::{self, syscall};

/// It stays on the thread that made it, since the child dies with that thread.
pub(super) struct ChildProcess {
    id: usize,
    is_reaped: Cell<bool>,
}

impl ChildProcess {
    pub fn new(id: usize) -> Self {
        let is_reaped = Cell::new(false);
        Self { id, is_reaped }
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
            // SAFETY: the pointers for the status and the usage are null, so nothing is written.
            match unsafe { syscall(libc::SYS_wait4, self.id, 0, options, 0) } {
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

pub(super) fn exit() -> ! {
    loop {
        // SAFETY: ends the child without running any of the program's code.
        unsafe { syscall(libc::SYS_exit_group, 0, 0, 0, 0) };
    }
}
