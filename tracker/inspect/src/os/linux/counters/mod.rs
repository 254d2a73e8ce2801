//! The counters of a process and its machine, as `/proc` and `/sys/fs/cgroup` give them.

mod cgroup;
mod system;

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::Counters;
use procfs_core::FromRead;
use procfs_core::process::Stat;

pub(super) use self::cgroup::Cgroups;
pub(super) use self::system::add_system_memory;
pub use self::system::other_processes;
use super::procfs::{entry, number, numbers_in, text};
use super::units;

/// A process whose counters are read: this one or another.
pub struct ObservedProcess {
    pub(crate) folder: PathBuf,
    /// Tells it from a later process with the same id. Absent for this process.
    start_time: Option<u64>,
}

impl ObservedProcess {
    pub fn this() -> Self {
        Self {
            folder: "/proc/self".into(),
            start_time: None,
        }
    }

    pub fn open(process_id: u32) -> io::Result<Self> {
        Self::open_with_stat(process_id).map(|(process, _)| process)
    }

    fn open_with_stat(process_id: u32) -> io::Result<(Self, Stat)> {
        let mut process = Self {
            folder: format!("/proc/{process_id}").into(),
            start_time: None,
        };
        let stat = process.stat()?;
        process.start_time = Some(stat.starttime);
        Ok((process, stat))
    }

    pub(super) fn stat(&self) -> io::Result<Stat> {
        let line = fs::read(self.folder.join("stat"))?;
        Stat::from_read(&line[..]).map_err(|_| io::ErrorKind::InvalidData.into())
    }

    pub fn name(&self) -> Option<String> {
        Some(self.stat().ok()?.comm)
    }

    /// With those of its machine. Fails once it has exited.
    pub fn counters(&self) -> io::Result<Counters> {
        let mut counters = counters_of(&self.stat()?);
        self.add_memory_and_limits(&mut counters);
        self.add_handles(&mut counters);
        counters.set(MappingLimit, max_mappings());
        system::add_activity(&mut counters);
        if let Some(start_time) = self.start_time {
            let stat = self.stat()?;
            // The first thread is a zombie too when it has ended and others run on.
            let is_ending = matches!(stat.state, 'Z' | 'X') || stat.vsize == 0;
            if is_ending && stat.num_threads <= 1 || stat.starttime != start_time {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        Ok(counters)
    }

    /// Only what tells how much more memory it can have, which is quick to read.
    pub fn add_memory_and_limits(&self, counters: &mut Counters) {
        let status = text(self.folder.join("status"));
        let keys = [
            (Resident, "VmRSS:"),
            (Virtual, "VmSize:"),
            (Swap, "VmSwap:"),
            (Locked, "VmLck:"),
            (Kernel, "VmPTE:"),
            (Threads, "Threads:"),
        ];
        set_entries(counters, &status, keys);
        let [anonymous, data, stack] =
            ["RssAnon:", "VmData:", "VmStk:"].map(|key| entry(&status, key));
        counters.set(Private, sum(anonymous, counters.get(Swap)));
        counters.set(Committed, sum(data, stack));
        let keys = [
            (VirtualLimit, "Max address space"),
            (HandleLimit, "Max open files"),
            (ThreadLimit, "Max processes"),
        ];
        set_entries(counters, &text(self.folder.join("limits")), keys);
        add_system_memory(counters);
        Cgroups::of(self).add_to(counters);
    }

    fn add_handles(&self, counters: &mut Counters) {
        let Ok(descriptors) = numbers_in(self.folder.join("fd")) else {
            return;
        };
        let mut kinds = Vec::new();
        // The descriptor that listed them is among them, but is closed by now.
        for descriptor in descriptors {
            match fs::read_link(self.folder.join(format!("fd/{descriptor}"))) {
                Ok(link) => kinds.push(kind_of_handle(link.as_os_str().as_bytes())),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return,
                Err(_) => {}
            }
        }
        counters.set(Handles, kinds.len() as u64);
        for kind in [
            FileHandles,
            SocketHandles,
            PipeHandles,
            EventHandles,
            OtherHandles,
        ] {
            counters.set(
                kind,
                kinds.iter().filter(|&&other| other == kind).count() as u64,
            );
        }
    }

    /// Linux 6.2 and later give the number as the folder's size.
    pub(super) fn handle_count(&self) -> Option<u64> {
        let folder = self.folder.join("fd");
        // This process would also list the descriptor that it lists them with.
        let own = u64::from(self.start_time.is_none());
        match fs::metadata(&folder).ok()?.len() {
            0 => (numbers_in(&folder).ok()?.len() as u64).checked_sub(own),
            count => Some(count),
        }
    }
}

pub(super) fn counters_of(stat: &Stat) -> Counters {
    let mut counters = Counters::default();
    counters.set(MinorFaults, stat.minflt);
    counters.set(MajorFaults, stat.majflt);
    let tick_nanos = units::clock_tick_nanos();
    counters.set(UserTime, stat.utime.checked_mul(tick_nanos));
    counters.set(SystemTime, stat.stime.checked_mul(tick_nanos));
    counters.set(Threads, u64::try_from(stat.num_threads).ok());
    counters.set(Virtual, stat.vsize);
    counters.set(Resident, stat.rss.checked_mul(units::page_bytes()));
    counters
}

pub(super) fn max_mappings() -> Option<u64> {
    number("/proc/sys/vm/max_map_count")
}

/// From the target of its link in `fd`.
fn kind_of_handle(link: &[u8]) -> Counter {
    match link.strip_prefix(b"anon_inode:") {
        Some(b"[eventpoll]" | b"[eventfd]" | b"[timerfd]" | b"[signalfd]" | b"inotify") => {
            EventHandles
        }
        _ if link.starts_with(b"/") => FileHandles,
        _ if link.starts_with(b"socket:") => SocketHandles,
        _ if link.starts_with(b"pipe:") => PipeHandles,
        _ => OtherHandles,
    }
}

/// Sets each counter to the entry with its key.
fn set_entries<const N: usize>(counters: &mut Counters, text: &str, keys: [(Counter, &str); N]) {
    for (counter, key) in keys {
        counters.set(counter, entry(text, key));
    }
}

fn sum(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    left?.checked_add(right?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_brackets_does_not_shift_the_fields() {
        let start = b"7 (a) Z\n\xff (b) S 1 2 3 4 5 6 70 8 90";
        let line = [&start[..], &b" 0".repeat(25)].concat();
        let stat = Stat::from_read(&line[..]).unwrap();
        assert_eq!((&*stat.comm, stat.state), ("a) Z\n\u{fffd} (b", 'S'));
        let figures = [MinorFaults, MajorFaults].map(|counter| counters_of(&stat).get(counter));
        assert_eq!(figures, [Some(70), Some(90)]);
    }
}
