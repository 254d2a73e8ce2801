//! What a thread is doing, as far as that decides whether its call could go on after a signal.
//!
//! `/proc` names a sleeping thread's call, except once the kernel has restarted it, as after
//! `SIGCONT`, and in a process that has used `setuid`. It still names the kernel's function then,
//! and the arguments tell apart the few calls that share one.

use std::ffi::c_int;

use heaplens_common::toolchain::kernel;

use super::arch::OVERWRITES_FIRST_ARGUMENT;
use super::restart::{time_at, words_at};
use super::tasks::{self, Activity, Call};
use crate::os::linux::stack::is_readable;

#[derive(Clone, Copy)]
pub(super) enum Sight {
    /// Or it waits for a processor or a disk.
    Running,
    InCall(Call),
    /// The arguments are to be had only from the handler.
    Waiting(Wait),
    /// It sleeps in a call that could not be made again.
    Unnamed,
    /// It sleeps, but the kernel has yet to take it off its run queue.
    Unclear,
    /// This kernel never says.
    Untold,
}

impl Sight {
    pub fn of(thread: u32) -> Self {
        let call = match tasks::activity(thread) {
            Activity::Running => return Self::Running,
            Activity::InCall(call) if !call.is_continuation() => return Self::InCall(call),
            Activity::InCall(call) => Some(call),
            Activity::Unknown => None,
        };
        let mut buffer = [0; 128];
        let Some(function) = tasks::kernel_function(thread, &mut buffer) else {
            return Self::Untold;
        };
        let Some(status) = tasks::status(thread).filter(|it| it.is_asleep) else {
            return Self::Running;
        };
        if function.is_empty() {
            return Self::Unclear;
        }
        let is = |names: &[&str]| names.iter().any(|it| function.contains(it));
        let sight = match call {
            // Only these three kinds are continued. `wchan` passes over the functions of the last.
            Some(call) => match () {
                () if is(&kernel::FUTEX) => Wait::Futex.name(call),
                () if is(&kernel::POLL) || is(&kernel::POLL_OR_SELECT) => Wait::Poll.name(call),
                () => Wait::Sleep.name(call),
            }
            .map(Self::InCall),
            None => match () {
                () if is(&kernel::FUTEX) => Some(Wait::Futex),
                () if OVERWRITES_FIRST_ARGUMENT => None,
                () if is(&kernel::SLEEP) => Some(Wait::Sleep),
                () if is(&kernel::POLL) => Some(Wait::Poll),
                () if is(&kernel::EPOLL) => Some(Wait::Epoll(status.blocked_signals)),
                () => None,
            }
            .map(Self::Waiting),
        };
        sight.unwrap_or(Self::Unnamed)
    }
}

/// The calls that share a function of the kernel's.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    Futex,
    Sleep,
    Poll,
    /// With the signals that were blocked meanwhile.
    Epoll(u64),
}

impl Wait {
    /// Gives `call` its number. `None` if no call of this kind sleeps with those arguments.
    pub fn name(self, call: Call) -> Option<Call> {
        let [first, second, third, fourth, fifth, sixth] = call.arguments;
        let is_time = |address| time_at(address).is_some();
        let is_place = |address: u64| address == 0 || is_readable(address as usize);
        // A call with no milliseconds does not sleep. A low address could be either.
        let is_pointer = |timeout: u64| match timeout == 0 || is_time(timeout) {
            true if (1..1 << 32).contains(&timeout) => None,
            is_pointer => Some(is_pointer),
        };
        let number = match self {
            Self::Futex => {
                let command = second as c_int & libc::FUTEX_CMD_MASK;
                let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command);
                (waits && is_time(fourth)).then_some(libc::SYS_futex)?
            }
            Self::Sleep if is_time(first) && is_place(second) => libc::SYS_nanosleep,
            Self::Sleep if second as u32 <= 1 && is_time(third) && is_place(fourth) => {
                libc::SYS_clock_nanosleep
            }
            Self::Sleep => return None,
            Self::Poll if !is_place(first) => return None,
            Self::Poll if !call.is_continuation() && is_pointer(third)? => libc::SYS_ppoll,
            Self::Poll => OLDER_CALLS?[0],
            Self::Epoll(_) if is_pointer(fourth)? => libc::SYS_epoll_pwait2,
            // If it had another mask than this argument's, it was given none.
            Self::Epoll(blocked) if fifth == 0 || sixth == 8 && is_mask(fifth, blocked) => {
                libc::SYS_epoll_pwait
            }
            Self::Epoll(_) => OLDER_CALLS?[1],
        };
        Some(Call { number, ..call })
    }
}

#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: Option<[i64; 2]> = Some([libc::SYS_poll, libc::SYS_epoll_wait]);
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: Option<[i64; 2]> = None;

fn is_mask(address: u64, blocked: u64) -> bool {
    const NEVER_BLOCKED: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
    words_at(address).is_some_and(|[mask]| mask & !NEVER_BLOCKED == blocked)
}
