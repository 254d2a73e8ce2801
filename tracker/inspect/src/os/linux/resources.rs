//! What the process uses besides the Rust heap, and how much of each is left.
//!
//! These functions allocate, so none may run inside the allocator.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::kernel_files::{cgroup_folders, number, split_stat, text};
use super::units::page_bytes;
use crate::os::resources::{Reading, Room};

/// Threads, descriptors and address space. A figure is `None` where `/proc` does not give it.
pub fn read() -> Reading {
    let stat = text("/proc/self/stat");
    let field = |number| field_of_stat(&stat, number)?.parse::<u64>().ok();
    Reading {
        // An emulator may leave them 0.
        threads: field(20).filter(|&count| count > 0),
        address_space: field(23).filter(|&bytes| bytes > 0),
        resident: field(24).map(|pages| pages * page_bytes()),
        handles: handles(),
    }
}

/// Numbered as in `proc_pid_stat(5)`.
fn field_of_stat(stat: &str, number: usize) -> Option<&str> {
    split_stat(stat)?.1.split_ascii_whitespace().nth(number - 3)
}

fn handles() -> Option<u64> {
    // Linux 6.2 and later give the count as the folder's size.
    match fs::metadata("/proc/self/fd").ok()?.len() {
        0 => Some(fs::read_dir("/proc/self/fd").ok()?.count() as u64 - 1),
        count => Some(count),
    }
}

/// Whether a thread of this process is running or waiting for a processor or a disk.
pub fn is_busy(os_id: u64) -> bool {
    let stat = text(format!("/proc/self/task/{os_id}/stat"));
    matches!(field_of_stat(&stat, 3), Some("R" | "D"))
}

/// Whether it is busy or sleeps for a set time. A worker that has no job waits for an event.
pub fn is_at_a_job(os_id: u64) -> bool {
    let is_sleep = |call: &str| {
        let sleeps = [libc::SYS_nanosleep, libc::SYS_clock_nanosleep];
        call == "running" || call.parse().is_ok_and(|it| sleeps.contains(&it))
    };
    let call = text(format!("/proc/self/task/{os_id}/syscall"));
    call.split_ascii_whitespace().next().is_some_and(is_sleep) || is_busy(os_id)
}

/// The kernel's ids of all threads but the first and the caller.
pub fn other_threads() -> Vec<u64> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten();
    let threads = entries.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    let known = [crate::os::thread_id(), std::process::id().into()];
    threads.filter(|it| !known.contains(it)).collect()
}

/// How long a thread of this process has been ready to run but had no processor; zero if unknown.
pub fn time_queued(os_id: u64) -> Duration {
    scheduled_time(os_id, 1)
}

/// How long a thread of this process has had a processor; zero if unknown.
pub fn time_running(os_id: u64) -> Duration {
    scheduled_time(os_id, 0)
}

/// How often a thread has been given a processor.
pub fn turns(os_id: u64) -> Option<u64> {
    let figures = text(format!("/proc/self/task/{os_id}/schedstat"));
    let turns = figures.split_ascii_whitespace().nth(2)?.parse().ok();
    // A kernel that does not count gives 0.
    turns.filter(|&it| it != 0)
}

fn scheduled_time(os_id: u64, index: usize) -> Duration {
    let path = format!("/proc/self/task/{os_id}/schedstat");
    let figures = fs::read_to_string(path).unwrap_or_default();
    let nanos = figures.split(' ').nth(index).and_then(|it| it.parse().ok());
    Duration::from_nanos(nanos.unwrap_or(0))
}

/// Reads a line for each mapping, so it is slow when there are many.
pub fn mapping_count() -> Option<u64> {
    let maps = fs::read("/proc/self/maps").ok()?;
    Some(maps.split(|&byte| byte == b'\n').count() as u64 - 1)
}

/// How much more of each the process can have before a limit stops it.
pub fn room() -> Room {
    let now = read();
    let left = |limit: Option<u64>, used: Option<u64>| Some(limit?.saturating_sub(used?));
    let least = |limits: &[Option<u64>]| limits.iter().flatten().copied().min();
    let address_space = left(soft_limit(libc::RLIMIT_AS as _), now.address_space);
    let mappings = left(number("/proc/sys/vm/max_map_count"), mapping_count());
    Room {
        memory: least(&[
            available_memory(),
            cgroup_room("", "memory.max", "memory.current"),
            cgroup_room("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
            address_space,
            soft_limit(libc::RLIMIT_DATA as _),
        ]),
        threads: least(&[
            left(soft_limit(libc::RLIMIT_NPROC as _), now.threads),
            cgroup_room("", "pids.max", "pids.current"),
            cgroup_room("pids", "pids.max", "pids.current"),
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
    // SAFETY: `limit` is writable.
    unsafe { libc::getrlimit(resource as _, &raw mut limit) };
    #[allow(clippy::useless_conversion)] // It has 32 bits on some targets.
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur.into())
}

/// The number after `key` in a file with one key on each line.
fn entry_in(path: impl AsRef<Path>, key: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    let mut words = text.split_ascii_whitespace();
    words.find(|word| *word == key)?;
    words.next()?.parse().ok()
}

fn available_memory() -> Option<u64> {
    Some(entry_in("/proc/meminfo", "MemAvailable:")? * 1024)
}

/// The least room in our control group and those above it.
fn cgroup_room(controller: &str, limit: &str, usage: &str) -> Option<u64> {
    let (root, groups) = (Path::new("/sys/fs/cgroup"), text("/proc/self/cgroup"));
    let folders = cgroup_folders(root, &groups, controller);
    let rooms = folders.iter().filter_map(|folder| {
        let (most, used) = (number(folder.join(limit))?, number(folder.join(usage))?);
        // Cached files count as used, but give way.
        let cached = ["total_inactive_file", "inactive_file"]
            .into_iter()
            .filter(|_| usage.starts_with("memory"))
            .find_map(|key| entry_in(folder.join("memory.stat"), key));
        Some(most.saturating_sub(used.saturating_sub(cached.unwrap_or(0))))
    });
    rooms.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_brackets_does_not_shift_the_fields() {
        assert_eq!(field_of_stat("7 (a) R (b) S 1 2", 3), Some("S"));
        assert_eq!(field_of_stat("7 (a) R (b) S 1 2", 5), Some("2"));
    }
}
