//! What can wake a sleeping thread of this process, besides another of its threads.
//!
//! These functions allocate, so none may run inside the allocator.

use std::ffi::c_int;
use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use super::procfs::{bytes_at, text};
use super::suspend::sys;
use super::suspend::tasks::{self, millis};
use crate::os::resources::{Timer, WakeSources};
use crate::os::{TICK, coarse_time};

/// `None` if the thread is running, or if nothing rules out that it soon will be.
pub fn wake_sources(os_id: u64) -> Option<WakeSources> {
    let call = tasks::waiting(os_id as u32)?;
    let [first, second, third, fourth, fifth, _] = call.arguments;

    let (timer, may_be_external) = match call.number {
        libc::SYS_futex => (futex_timer(second as c_int, time_at(fourth)?)?, false),
        libc::SYS_nanosleep => (time_at(first)?.map(Timer::Lasts), false),
        libc::SYS_clock_nanosleep if second as c_int == 0 => {
            (time_at(third)?.map(Timer::Lasts), false)
        }
        libc::SYS_clock_nanosleep => (Some(ends_at(first as _, time_at(third)??)?), false),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => return in_epoll(first, millis(fourth)),
        libc::SYS_epoll_pwait => return in_epoll(first, millis(fourth)),
        libc::SYS_epoll_pwait2 => return in_epoll(first, time_at(fourth)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => return in_poll(first, second, millis(third)),
        libc::SYS_ppoll => return in_poll(first, second, time_at(third)?),
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_accept
        | libc::SYS_accept4 => {
            let timeout = sys::socket_timeout(first as c_int, libc::SO_RCVTIMEO);
            return on_any([first], timeout);
        }
        libc::SYS_pselect6 if fifth == 0 => (None, true),
        libc::SYS_rt_sigtimedwait => (time_at(third)?.map(Timer::Lasts), true),
        libc::SYS_wait4 | libc::SYS_waitid => (None, true),
        _ => return None,
    };
    Some(WakeSources {
        timers: timer.into_iter().collect(),
        may_be_external,
    })
}

fn futex_timer(operation: c_int, time: Option<Duration>) -> Option<Option<Timer>> {
    let clock = match operation & libc::FUTEX_CLOCK_REALTIME {
        0 => libc::CLOCK_MONOTONIC,
        _ => libc::CLOCK_REALTIME,
    };
    match time {
        Some(time) if operation & libc::FUTEX_CMD_MASK != libc::FUTEX_WAIT => {
            ends_at(clock, time).map(Some)
        }
        _ => Some(time.map(Timer::Lasts)),
    }
}

fn ends_at(clock: libc::clockid_t, time: Duration) -> Option<Timer> {
    let [seconds, nanos] = coarse_time();
    let now = match clock {
        // The coarse clock lags.
        libc::CLOCK_MONOTONIC => Duration::new(seconds, nanos as u32) + TICK,
        libc::CLOCK_REALTIME => UNIX_EPOCH.elapsed().ok()?,
        _ => return None,
    };
    Some(Timer::EndsIn(time.saturating_sub(now)))
}

fn in_epoll(set: u64, timeout: Option<Duration>) -> Option<WakeSources> {
    let info = text(format!("/proc/self/fdinfo/{}", set as c_int));
    let members = info.lines().filter_map(|line| {
        let mut fields = line.strip_prefix("tfd:")?.split_ascii_whitespace();
        fields.next()?.parse().ok()
    });
    on_any(members, timeout)
}

fn in_poll(list: u64, len: u64, timeout: Option<Duration>) -> Option<WakeSources> {
    let entries = (0..u64::from(len as u32)).map(|at| {
        let entry = bytes_at(list + at * size_of::<libc::pollfd>() as u64)?;
        Some(c_int::from_ne_bytes(entry))
    });
    let entries: Vec<c_int> = entries.collect::<Option<_>>()?;
    // The kernel ignores a negative descriptor.
    on_any(entries.into_iter().flat_map(u64::try_from), timeout)
}

fn on_any(
    descriptors: impl IntoIterator<Item = u64>,
    timeout: Option<Duration>,
) -> Option<WakeSources> {
    let mut wait = WakeSources {
        timers: timeout.map(Timer::Lasts).into_iter().collect(),
        may_be_external: false,
    };
    for descriptor in descriptors {
        let target = fs::read_link(format!("/proc/self/fd/{}", descriptor as c_int));
        match target.unwrap_or_default().to_str() {
            Some("anon_inode:[eventfd]") => {}
            Some("anon_inode:[timerfd]") => wait.timers.extend(time_left(descriptor)?),
            Some("anon_inode:[eventpoll]") => {
                let inner = in_epoll(descriptor, None)?;
                wait.timers.extend(inner.timers);
                wait.may_be_external |= inner.may_be_external;
            }
            _ => wait.may_be_external |= !has_own_peer(descriptor),
        }
    }
    Some(wait)
}

/// Of a `timerfd`. `Some(None)` if the timer is not set.
fn time_left(descriptor: u64) -> Option<Option<Timer>> {
    let info = text(format!("/proc/self/fdinfo/{}", descriptor as c_int));
    let (value, _) = info.split_once("it_value: (")?.1.split_once(')')?;
    let (seconds, nanos) = value.split_once(", ")?;
    let left = Duration::new(seconds.parse().ok()?, nanos.parse().ok()?);
    Some((!left.is_zero()).then_some(Timer::EndsIn(left)))
}

/// Whether it is a Unix socket whose other end this process has made.
fn has_own_peer(descriptor: u64) -> bool {
    // A `ucred` starts with the process id.
    let [peer, _] = sys::socket_option(descriptor as c_int, libc::SO_PEERCRED);
    peer as u32 == std::process::id()
}

/// The `timespec` at an address. `Some(None)` if the address is null.
fn time_at(address: u64) -> Option<Option<Duration>> {
    if address == 0 {
        return Some(None);
    }
    // Through the kernel, since the thread may have woken and given the memory up.
    let bytes = bytes_at::<16>(address)?;
    let [seconds, nanos] = [0, 1].map(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]));
    Some(Some(
        Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos)),
    ))
}
