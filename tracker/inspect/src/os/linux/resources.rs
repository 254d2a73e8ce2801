//! What the process uses besides the Rust heap, how much of each is left, and what its threads do.
//!
//! These functions allocate, so none may run inside the allocator.

use std::time::Duration;

use heaplens_analysis::model::counters::{Counter, Counters};
use procfs_core::process::{Schedstat, Stat};

use super::counters::{Cgroups, ObservedProcess, add_system_memory, counters_of, max_mappings};
use super::procfs::{maps, numbers_in, parse, text};
use crate::os::resources::{Headroom, ProcessUsage};

/// A figure is `None` where `/proc` does not give it.
pub fn usage() -> ProcessUsage {
    let process = ObservedProcess::this();
    let counters = process
        .stat()
        .map(|stat| counters_of(&stat))
        .unwrap_or_default();
    ProcessUsage {
        // An emulator may leave them 0.
        threads: counters.get(Counter::Threads).filter(|&count| count > 0),
        address_space: counters.get(Counter::Virtual).filter(|&bytes| bytes > 0),
        resident: counters.get(Counter::Resident),
        handles: process.handle_count(),
    }
}

/// Whether a thread of this process is running or waiting for a processor; true if that cannot be
/// known.
pub fn is_thread_runnable(os_id: u64) -> bool {
    let stat = std::fs::read(format!("/proc/self/task/{os_id}/stat")).unwrap_or_default();
    // The state follows the name, which can hold anything.
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    after_name.and_then(|rest| rest.get(1)) != Some(&b'S')
}

/// Whether a thread of this process is running or waiting for a processor or a disk.
pub fn is_busy(os_id: u64) -> bool {
    let stat = parse::<Stat>(format!("/proc/self/task/{os_id}/stat"));
    stat.is_some_and(|stat| matches!(stat.state, 'R' | 'D'))
}

/// Whether it is busy or sleeps for a set time. An idle worker waits for an event instead.
pub fn is_busy_or_sleeping(os_id: u64) -> bool {
    let is_sleep = |call: &str| {
        let sleeps = [libc::SYS_nanosleep, libc::SYS_clock_nanosleep];
        call == "running" || call.parse().is_ok_and(|number| sleeps.contains(&number))
    };
    let call = text(format!("/proc/self/task/{os_id}/syscall"));
    call.split_ascii_whitespace().next().is_some_and(is_sleep) || is_busy(os_id)
}

/// The kernel's ids of this process's threads.
pub(crate) fn threads() -> Option<Vec<u64>> {
    let ids = numbers_in("/proc/self/task").ok()?;
    Some(ids.into_iter().map(u64::from).collect())
}

fn schedstat(os_id: u64) -> Option<Schedstat> {
    parse(format!("/proc/self/task/{os_id}/schedstat"))
}

/// How long a thread of this process has been ready to run but had no processor; zero if unknown.
pub fn time_queued(os_id: u64) -> Duration {
    Duration::from_nanos(schedstat(os_id).map_or(0, |stat| stat.run_delay))
}

/// How long a thread of this process has had a processor; zero if unknown.
pub fn time_running(os_id: u64) -> Duration {
    Duration::from_nanos(schedstat(os_id).map_or(0, |stat| stat.sum_exec_runtime))
}

/// How often a thread has been given a processor.
pub fn times_scheduled(os_id: u64) -> Option<u64> {
    // A kernel that does not count gives 0.
    Some(schedstat(os_id)?.pcount).filter(|&count| count != 0)
}

/// Reads a line for each mapping, so it is slow when there are many.
pub fn mapping_count() -> Option<u64> {
    Some(maps::own()?.len() as u64)
}

/// How much more of each the process can have before a limit stops it.
pub fn headroom() -> Headroom {
    let (now, mut system) = (usage(), Counters::default());
    let cgroups = Cgroups::of(&ObservedProcess::this());
    add_system_memory(&mut system);
    let left = |limit: Option<u64>, used: Option<u64>| Some(limit?.saturating_sub(used?));
    let least = |limits: &[Option<u64>]| limits.iter().flatten().copied().min();
    let address_space = left(soft_limit(libc::RLIMIT_AS as _), now.address_space);
    let mappings = left(max_mappings(), mapping_count());
    Headroom {
        memory: least(&[
            system.get(Counter::SystemAvailable),
            cgroups.memory_left(),
            address_space,
            soft_limit(libc::RLIMIT_DATA as _),
        ]),
        threads: least(&[
            left(soft_limit(libc::RLIMIT_NPROC as _), now.threads),
            cgroups.threads_left(),
            // A stack, a signal stack, and a guard for each.
            mappings.map(|count| count / 4),
        ]),
        handles: left(soft_limit(libc::RLIMIT_NOFILE as _), now.handles),
        address_space,
        mappings,
    }
}

/// Whether `ulimit -v` or `ulimit -d` is set. Does not allocate.
pub fn has_memory_limit() -> bool {
    soft_limit(libc::RLIMIT_AS as _).is_some() || soft_limit(libc::RLIMIT_DATA as _).is_some()
}

fn soft_limit(resource: i32) -> Option<u64> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the call writes one `rlimit`, and `limit` is one.
    unsafe { libc::getrlimit(resource as _, &raw mut limit) };
    #[allow(clippy::useless_conversion)] // It has 32 bits on some targets.
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur.into())
}
