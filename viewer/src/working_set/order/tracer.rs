//! Runs the program under ptrace, with all its threads and the processes that it forks.
//!
//! The kernel kills whatever is traced if this process dies, so nothing is left stopped or with
//! breakpoints. A child that outlives the program gets its code back and is let go.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::process::{Child, ExitStatus};
use std::{fs, io};

use anyhow::{Context, Result};
use indexmap::IndexSet;
use nix::errno::Errno;
use nix::sys::ptrace::{self as nix_ptrace, Options};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::program::Program;
use super::ptrace::{self, Report, Resume};
use super::tracee::{self, Tracee};
use crate::working_set::processor::{BREAKPOINT, BREAKPOINT_SKIP, instruction_pointer};

/// Why the kernel allows no ptrace, and what to change.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error(
        "ptrace is refused, since kernel.yama.ptrace_scope is {0}: \
         run `sudo sysctl kernel.yama.ptrace_scope=1`, or at 3 boot with that setting"
    )]
    Yama(u8),
    #[error(
        "ptrace is refused: leave any debugger, and let the sandbox pass `ptrace`, as Docker does \
         with `--cap-add SYS_PTRACE`"
    )]
    Sandbox,
}

impl Refused {
    fn now() -> Self {
        let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
        match scope.trim().parse() {
            Ok(scope @ 2..) => Self::Yama(scope),
            _ => Self::Sandbox,
        }
    }
}

#[derive(Default)]
pub struct Trace {
    pub status: ExitStatus,
    /// The addresses of functions in the file, in the order of their first calls.
    pub called: IndexSet<u64>,
    /// Where the code was in the first process, and how many of its pages were resident at the end.
    /// `None` if that process became another program.
    pub code: Option<(Range<u64>, u64)>,
    /// Whether the program was started at all.
    pub has_started: bool,
    /// Whether a child was still running at the end.
    pub has_survivors: bool,
}

struct Tracer<'a> {
    program: &'a Program,
    has_breakpoints: bool,
    first: Pid,
    has_ended: bool,
    threads: HashSet<Pid>,
    tracees: HashMap<Pid, Option<Tracee>>,
    trace: Trace,
}

/// `child` waits to be traced by the calling thread, and then becomes `program`.
pub fn trace(mut child: Child, program: &Program, has_breakpoints: bool) -> Result<Trace> {
    let first = Pid::from_raw(child.id() as i32);
    let options = Options::PTRACE_O_EXITKILL
        | Options::PTRACE_O_TRACECLONE
        | Options::PTRACE_O_TRACEFORK
        | Options::PTRACE_O_TRACEVFORK
        | Options::PTRACE_O_TRACEEXEC
        | Options::PTRACE_O_TRACEEXIT;
    if let Err(cause) = nix_ptrace::seize(first, options) {
        // An interrupt may have ended it.
        if let Ok(Some(status)) = child.try_wait() {
            return Ok(Trace {
                status,
                ..Trace::default()
            });
        }
        let _ = (child.kill(), child.wait());
        return Err(match cause {
            Errno::EPERM | Errno::EACCES | Errno::ENOSYS => Refused::now().into(),
            _ => anyhow::Error::new(cause).context("cannot trace the program"),
        });
    }
    let mut tracer = Tracer {
        program,
        has_breakpoints,
        first,
        has_ended: false,
        threads: HashSet::from([first]),
        tracees: HashMap::new(),
        trace: Trace::default(),
    };
    let outcome = tracer.run();
    if outcome.is_err() {
        tracer.kill_all();
    }
    outcome.context("cannot trace the program, so it was ended")?;
    Ok(tracer.trace)
}

impl Tracer<'_> {
    fn run(&mut self) -> io::Result<()> {
        while let Some((thread, report)) = ptrace::wait()? {
            self.threads.insert(thread);
            match self.handle(thread, report) {
                // Another thread can end the process at any time. This one's end is yet to come.
                Err(error) if !is_of_dying_process(&error) && !tracee::is_gone(thread) => {
                    return Err(error);
                }
                Err(_) => _ = ptrace::resume(thread, Resume::Continue(0)),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    fn kill_all(&self) {
        for &thread in &self.threads {
            let _ = kill(thread, Signal::SIGKILL);
        }
        while let Ok(Some((thread, report))) = ptrace::wait() {
            if !matches!(report, Report::Ended(_)) {
                let _ = (
                    kill(thread, Signal::SIGKILL),
                    ptrace::resume(thread, Resume::Continue(0)),
                );
            }
        }
    }

    fn handle(&mut self, thread: Pid, report: Report) -> io::Result<()> {
        let resume = match report {
            Report::Ended(status) => return self.end(thread, status),
            Report::Signal(libc::SIGTRAP) if self.take_breakpoint(thread)? => Resume::Continue(0),
            Report::Signal(signal) => Resume::Continue(signal),
            Report::GroupStop => Resume::Listen,
            Report::Paused => Resume::Continue(0),
            Report::Exec => self.exec(thread)?,
            Report::Exiting => self.exit(thread)?,
        };
        let resume = match resume {
            _ if !self.has_ended => resume,
            Resume::Detach(_) => resume,
            // Untraced, it would die of that trap.
            Resume::Continue(_) if tracee::has_pending_trap(thread) => resume,
            Resume::Continue(signal) => self.release(thread, signal)?,
            Resume::Listen => self.release(thread, 0)?,
        };
        if let Resume::Detach(_) = resume {
            self.forget(thread);
        }
        Ok(ptrace::resume(thread, resume)?)
    }

    fn forget(&mut self, thread: Pid) {
        self.threads.remove(&thread);
        self.tracees.remove(&thread);
    }

    fn tracee(&mut self, thread: Pid) -> io::Result<Option<Tracee>> {
        if !self.tracees.contains_key(&thread) {
            self.tracees
                .insert(thread, Tracee::of(thread, self.program)?);
        }
        Ok(self.tracees[&thread])
    }

    fn end(&mut self, thread: Pid, status: ExitStatus) -> io::Result<()> {
        self.forget(thread);
        if thread == self.first {
            (self.trace.status, self.has_ended) = (status, true);
            // A thread that is not yet known will report its own first stop.
            self.threads
                .retain(|&thread| nix_ptrace::interrupt(thread).is_ok());
        }
        Ok(())
    }

    fn exec(&mut self, thread: Pid) -> io::Result<Resume> {
        self.tracees.remove(&thread);
        // A program that may only be executed, or that gains privileges, hides these files.
        match self.tracee(thread).unwrap_or_default() {
            Some(tracee) => {
                self.trace.has_started = true;
                self.write_entries(tracee, |_| BREAKPOINT)?;
            }
            None if thread == self.first => self.trace.code = None,
            None => return Ok(Resume::Detach(0)),
        }
        Ok(Resume::Continue(0))
    }

    fn exit(&mut self, thread: Pid) -> io::Result<Resume> {
        if !self.has_ended
            && !self.has_breakpoints
            && tracee::is_in_process(thread, self.first)
            && let Some(tracee) = self.tracee(thread)?
        {
            let addresses = tracee.addresses(&self.program.code);
            self.trace.code = Some((addresses, tracee.resident_pages(self.program)?));
        }
        // A first thread that ends before the others cannot be stopped again, to be let go.
        Ok(if thread == self.first {
            Resume::Continue(0)
        } else {
            Resume::Detach(0)
        })
    }

    fn release(&mut self, thread: Pid, signal: i32) -> io::Result<Resume> {
        self.trace.has_survivors = true;
        if let Some(tracee) = self.tracee(thread)? {
            self.write_entries(tracee, |original| original)?;
        }
        Ok(Resume::Detach(signal))
    }

    /// The first bytes of the function at `address`, if it gets a breakpoint.
    fn original(&self, address: u64) -> Option<&[u8]> {
        self.program
            .functions
            .get(&address)
            .filter(|_| self.has_breakpoints)?;
        let offset = (address - self.program.code.start) as usize;
        let bytes = self
            .program
            .instructions
            .get(offset..offset + BREAKPOINT.len());
        bytes.filter(|&bytes| bytes != BREAKPOINT)
    }

    /// Replaces the first bytes of every function, in one write.
    fn write_entries(&self, tracee: Tracee, new: impl Fn(&[u8]) -> &[u8]) -> io::Result<()> {
        if !self.has_breakpoints {
            return Ok(());
        }
        let start = self.program.code.start;
        tracee.edit(start, self.program.instructions.len(), |code| {
            for &address in self.program.functions.keys() {
                if let Some(original) = self.original(address) {
                    code[(address - start) as usize..][..original.len()]
                        .copy_from_slice(new(original));
                }
            }
        })
    }

    /// If the trap is one of ours, notes the call, and has the thread run the real instruction.
    fn take_breakpoint(&mut self, thread: Pid) -> io::Result<bool> {
        // A signal that a process has sent has no positive code.
        let is_trap = self.has_breakpoints && nix_ptrace::getsiginfo(thread)?.si_code > 0;
        let Some(tracee) = self.tracee(thread)?.filter(|_| is_trap) else {
            return Ok(false);
        };
        let mut registers = nix_ptrace::getregs(thread)?;
        let pointer = instruction_pointer(&mut registers);
        *pointer = pointer.wrapping_sub(BREAKPOINT_SKIP);
        let address = pointer.wrapping_sub(tracee.bias);
        // It may be gone already, if another thread has hit it at the same time.
        let Some(original) = self.original(address) else {
            return Ok(false);
        };
        tracee.write(address, original)?;
        nix_ptrace::setregs(thread, registers)?;
        self.trace.called.insert(address);
        Ok(true)
    }
}

fn is_of_dying_process(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}
