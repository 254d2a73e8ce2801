//! What a thread is doing, as far as that decides whether its call could go on after a signal.
//!
//! `/proc` names a sleeping thread's call, except once the kernel has restarted it, as after
//! `SIGCONT`, and in a process that has used `setuid`. It still names the kernel's function then,
//! and the arguments tell apart the few calls that share one.

use std::ffi::c_int;

use heaplens_common::toolchain::kernel;

use super::arch::OVERWRITES_FIRST_ARGUMENT;
use super::restart::{time_at, words_at};
use super::tasks::{self, Call, CallStatus};
use crate::os::linux::stack::is_readable;

#[derive(Clone, Copy)]
pub(super) enum Activity {
    /// Running, or waiting for a processor or a disk.
    Running,
    InCall(Call),
    /// Only the kind of call is known. The signal handler will have its arguments.
    InCallOfKind(WaitKind),
    /// Asleep in a call that is not known, and so could not be restarted.
    InUnknownCall,
    /// Asleep, but still on the run queue, so that the kernel does not yet say where.
    FallingAsleep,
    /// This kernel has neither `syscall` nor `wchan` in `/proc`.
    Unavailable,
}

impl Activity {
    pub fn of(thread: u32) -> Self {
        let call = match tasks::call_status(thread) {
            CallStatus::Running => return Self::Running,
            CallStatus::InCall(call) if !call.is_continuation() => return Self::InCall(call),
            CallStatus::InCall(call) => Some(call),
            CallStatus::Unknown => None,
        };
        let mut buffer = [0; 128];
        let Some(function) = tasks::kernel_function(thread, &mut buffer) else {
            return Self::Unavailable;
        };
        let Some(status) = tasks::status(thread).filter(|status| status.is_asleep) else {
            return Self::Running;
        };
        if function.is_empty() {
            return Self::FallingAsleep;
        }
        let is_in = |names: &[&str]| names.iter().any(|name| function.contains(name));
        let activity = match call {
            // The kernel continues only these three kinds. `wchan` hides the functions of a sleep.
            Some(call) => match () {
                () if is_in(&kernel::FUTEX) => WaitKind::Futex,
                () if is_in(&kernel::POLL) || is_in(&kernel::POLL_OR_SELECT) => WaitKind::Poll,
                () => WaitKind::Sleep,
            }
            .identify(call)
            .map(Self::InCall),
            None => match () {
                () if is_in(&kernel::FUTEX) => Some(WaitKind::Futex),
                () if OVERWRITES_FIRST_ARGUMENT => None,
                () if is_in(&kernel::SLEEP) => Some(WaitKind::Sleep),
                () if is_in(&kernel::POLL) => Some(WaitKind::Poll),
                () if is_in(&kernel::EPOLL) => Some(WaitKind::Epoll(status.blocked_signals)),
                () => None,
            }
            .map(Self::InCallOfKind),
        };
        activity.unwrap_or(Self::InUnknownCall)
    }
}

/// The calls that share a function of the kernel's.
#[derive(Clone, Copy)]
pub(super) enum WaitKind {
    Futex,
    Sleep,
    Poll,
    /// With the signals that were blocked meanwhile.
    Epoll(u64),
}

impl WaitKind {
    /// Gives `call` its number. `None` if no call of this kind sleeps with those arguments.
    pub fn identify(self, call: Call) -> Option<Call> {
        let [first, second, third, fourth, fifth, sixth] = call.arguments;
        let is_time = |address| time_at(address).is_some();
        let is_null_or_readable = |address: u64| address == 0 || is_readable(address as usize);
        // Tells a pointer to a time from milliseconds. A call that sleeps was not given 0 ms, so 0
        // is a null pointer. `None` for a low address, which could be either.
        let is_pointer = |timeout: u64| {
            let is_pointer = timeout == 0 || is_time(timeout);
            (!is_pointer || !(1..1 << 32).contains(&timeout)).then_some(is_pointer)
        };
        let number = match self {
            Self::Futex => {
                let command = second as c_int & libc::FUTEX_CMD_MASK;
                let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command);
                (waits && is_time(fourth)).then_some(libc::SYS_futex)?
            }
            Self::Sleep if is_time(first) && is_null_or_readable(second) => libc::SYS_nanosleep,
            Self::Sleep if second as u32 <= 1 && is_time(third) && is_null_or_readable(fourth) => {
                libc::SYS_clock_nanosleep
            }
            Self::Sleep => return None,
            Self::Poll if !is_null_or_readable(first) => return None,
            Self::Poll if !call.is_continuation() && is_pointer(third)? => libc::SYS_ppoll,
            Self::Poll => POLL_AND_EPOLL_WAIT?[0],
            Self::Epoll(_) if is_pointer(fourth)? => libc::SYS_epoll_pwait2,
            // `epoll_pwait` blocks the mask in its fifth argument. With another mask in force, that
            // register is stale and the call is `epoll_wait`.
            Self::Epoll(blocked) if fifth == 0 || sixth == 8 && is_mask(fifth, blocked) => {
                libc::SYS_epoll_pwait
            }
            Self::Epoll(_) => POLL_AND_EPOLL_WAIT?[1],
        };
        Some(Call { number, ..call })
    }
}

/// aarch64 has neither call.
#[cfg(target_arch = "x86_64")]
const POLL_AND_EPOLL_WAIT: Option<[i64; 2]> = Some([libc::SYS_poll, libc::SYS_epoll_wait]);
#[cfg(not(target_arch = "x86_64"))]
const POLL_AND_EPOLL_WAIT: Option<[i64; 2]> = None;

fn is_mask(address: u64, blocked: u64) -> bool {
    const NEVER_BLOCKED: u64 = 1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1);
    words_at(address).is_some_and(|[mask]| mask & !NEVER_BLOCKED == blocked)
}
