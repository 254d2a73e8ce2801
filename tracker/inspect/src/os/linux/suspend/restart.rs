//! Lets a system call that our signal has interrupted go on, for the time that it had left.
//!
//! `SA_RESTART` covers most calls. The others have failed with `EINTR` before the handler runs, so
//! the program counter is wound back to the call. Those that would then wait their whole timeout
//! again first wait for the rest of it, in `ppoll`.

use std::ffi::c_int;
use std::time::Duration;

use super::activity::{Activity, WaitKind};
use super::arch::{self, Resumption};
use super::delivery::Delivery;
use super::signal::Answer;
use super::sys;
use super::tasks::{self, Call, LastRun, millis};
use crate::os::linux::stack::is_readable;

/// What was seen of a thread in a system call, just before it was sent the signal.
#[derive(Clone, Copy)]
pub(super) struct Sleep {
    activity: Activity,
    since: Option<LastRun>,
}

impl Sleep {
    pub fn of(thread: u32, activity: Activity) -> Self {
        let is_needed = arch::OVERWRITES_FIRST_ARGUMENT
            || !matches!(activity, Activity::InCall(call) if Timeout::of(&call).is_none());
        let since = is_needed.then(|| tasks::last_run(thread)).flatten();
        Self { activity, since }
    }
}

/// The timeout of a call that, if restarted, would wait its whole time again.
#[derive(Clone, Copy)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code))]
pub(super) struct Timeout {
    pub time: Duration,
    pub awaited: Awaited,
    /// What the call fails with when the time has passed, or 0 if it returns that.
    pub error: c_int,
}

#[derive(Clone, Copy)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code))]
pub(super) enum Awaited {
    Nothing,
    /// Nothing, and the kernel keeps what is left of the time at the address in this argument.
    TimeInSecond,
    TimeInFourth,
    /// These events of the descriptor in the first argument.
    Descriptor(i16),
    /// The first two arguments are those of `poll`.
    List,
}

/// How a stopped thread is to go on, if the signal has made its call fail.
pub(super) fn resumption(answer: Answer, delivery: &Delivery) -> Option<Resumption> {
    // SAFETY: the thread is stopped, so the context that its handler was given stays in place.
    let context = unsafe { &*(answer.context as *const libc::ucontext_t) };
    let (is_observed, sleep) = (arch::is_observed(context), delivery.sleep);
    let failed = arch::failed_call(context).filter(|_| is_observed || delivery.is_sent)?;
    // Waiting for the observer is one more sleep.
    let sleep_count = answer.sleep_count.wrapping_sub(is_observed.into());
    let has_same_count = |run: LastRun| run.sleep_count == sleep_count;
    let is_same_sleep = |sleep: &Sleep| sleep.since.is_none_or(has_same_count);
    let (seen, wait) = match sleep.map(|sleep| (sleep.activity, is_same_sleep(&sleep))) {
        Some((Activity::InCall(call), is_same)) if is_same || !arch::OVERWRITES_FIRST_ARGUMENT => {
            (Some(call), None)
        }
        Some((Activity::InCallOfKind(wait), true)) => (None, Some(wait)),
        _ => (None, None),
    };
    let call = match arch::complete_call(failed, seen) {
        Some(call) => call,
        // A futex wait may return early, so it needs no restart, and no first argument.
        None if failed.number == libc::SYS_futex || matches!(wait, Some(WaitKind::Futex)) => {
            return Some(Resumption::returning(&WaitKind::Futex.identify(failed)?, 0));
        }
        None => wait?.identify(failed)?,
    };
    // The descriptor is closed in spite of the error.
    if call.number == libc::SYS_close {
        return None;
    }
    // Its timeout would start again, and every caller must handle a spurious wake-up.
    if call.number == libc::SYS_futex && is_plain_wait(call.arguments[1]) {
        return Some(Resumption::returning(&call, 0));
    }
    let Some(mut timeout) = Timeout::of(&call) else {
        return Some(Resumption::restarting(&call));
    };
    let since = sleep.filter(is_same_sleep).and_then(|sleep| sleep.since);
    let slept = since.and_then(|run| time_since(run, answer.thread));
    timeout.time = timeout.time.saturating_sub(slept.unwrap_or_default());
    Some(Resumption::waiting(&call, timeout))
}

fn is_plain_wait(operation: u64) -> bool {
    operation as c_int & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT
}

/// Each processor's scheduler has its own clock, so both times must come from one processor.
fn time_since(then: LastRun, thread: u32) -> Option<Duration> {
    let is_there = |now: &LastRun| now.processor == then.processor;
    let read_there = || sys::on_processor(then.processor, || tasks::last_run(sys::thread_id()))?;
    let now = tasks::last_run(thread).filter(is_there);
    let now = now.or_else(read_there).filter(is_there)?;
    now.time.checked_sub(then.time)
}

impl Timeout {
    fn of(call: &Call) -> Option<Self> {
        let [first, second, third, fourth, fifth, _] = call.arguments;
        // If the kernel writes the time left over the time asked for, a plain restart is right.
        let sleep = |time: u64, left: u64| time_at(time).filter(|_| time != left);
        let at = |left: u64, place| if left == 0 { Awaited::Nothing } else { place };
        let is_relative_sleep = || {
            let clocks = [
                libc::CLOCK_REALTIME,
                libc::CLOCK_MONOTONIC,
                libc::CLOCK_BOOTTIME,
            ];
            second as c_int == 0 && clocks.contains(&(first as c_int))
        };
        let receiving = || sys::socket_timeout(first as c_int, libc::SO_RCVTIMEO);
        let sending = || sys::socket_timeout(first as c_int, libc::SO_SNDTIMEO);
        let (input, output) = (
            Awaited::Descriptor(libc::POLLIN),
            Awaited::Descriptor(libc::POLLOUT),
        );
        let (time, awaited, error) = match call.number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => (millis(third), Awaited::List, 0),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => (millis(fourth), input, 0),
            libc::SYS_epoll_pwait if fifth == 0 => (millis(fourth), input, 0),
            libc::SYS_epoll_pwait2 if fifth == 0 => (time_at(fourth), input, 0),
            libc::SYS_nanosleep => (sleep(first, second), at(second, Awaited::TimeInSecond), 0),
            libc::SYS_clock_nanosleep if is_relative_sleep() => {
                (sleep(third, fourth), at(fourth, Awaited::TimeInFourth), 0)
            }
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_splice
            | libc::SYS_accept
            | libc::SYS_accept4 => (receiving(), input, libc::EAGAIN),
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg => (sending(), output, libc::EAGAIN),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_sendfile => (sending(), output, libc::EAGAIN),
            libc::SYS_connect => (sending(), output, libc::EINPROGRESS),
            _ => return None,
        };
        Some(Self {
            time: time?,
            awaited,
            error,
        })
    }
}

/// The `timespec` at an address of the program's.
pub(super) fn time_at(address: u64) -> Option<Duration> {
    let [seconds, nanos] = words_at(address)?;
    (nanos < 1_000_000_000).then(|| Duration::new(seconds, nanos as u32))
}

/// A few words at an address of the program's.
pub(super) fn words_at<const N: usize>(address: u64) -> Option<[u64; N]> {
    let mut words = (0..N).map(|index| (address as usize).wrapping_add(index * 8));
    // SAFETY: each word was just found readable, and any bits are a valid `u64`.
    (words.all(is_readable)).then(|| unsafe { (address as *const [u64; N]).read_unaligned() })
}
