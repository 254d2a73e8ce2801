//! Waiting for and resuming traced threads. nix has no `PTRACE_LISTEN`, and its `Signal` has no
//! real-time signals, which glibc sends for `setuid` and to cancel a thread.

#![allow(unsafe_code)]

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::unistd::Pid;

pub enum Report {
    Ended(ExitStatus),
    /// The thread is about to get this signal.
    Signal(i32),
    /// Its process is stopped by a signal, as after Ctrl-Z.
    GroupStop,
    Exec,
    Exiting,
    /// It is new, has made a thread or a process, or was interrupted.
    Paused,
}

#[derive(Clone, Copy)]
pub enum Resume {
    /// With this signal, or 0.
    Continue(i32),
    Detach(i32),
    /// It stays stopped until it gets `SIGCONT`.
    Listen,
}

/// `None` if no child or traced thread is left.
pub fn wait() -> nix::Result<Option<(Pid, Report)>> {
    let mut status = 0;
    let thread = loop {
        // SAFETY: the call only writes `status`.
        match Errno::result(unsafe { libc::waitpid(-1, &raw mut status, libc::__WALL) }) {
            Err(Errno::EINTR) => {}
            Err(Errno::ECHILD) => return Ok(None),
            thread => break Pid::from_raw(thread?),
        }
    };
    let report = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Report::Ended(ExitStatus::from_raw(status)),
        (0, signal) => Report::Signal(signal),
        (libc::PTRACE_EVENT_EXEC, _) => Report::Exec,
        (libc::PTRACE_EVENT_EXIT, _) => Report::Exiting,
        (_, libc::SIGTRAP) => Report::Paused,
        _ => Report::GroupStop,
    };
    Ok(Some((thread, report)))
}

pub fn resume(thread: Pid, how: Resume) -> nix::Result<()> {
    let (request, signal) = match how {
        Resume::Continue(signal) => (libc::PTRACE_CONT, signal),
        Resume::Detach(signal) => (libc::PTRACE_DETACH, signal),
        Resume::Listen => (libc::PTRACE_LISTEN, 0),
    };
    // SAFETY: these requests take no pointer.
    Errno::result(unsafe { libc::ptrace(request, thread.as_raw(), 0usize, signal as usize) })?;
    Ok(())
}
