//! One process's folder in `/proc`.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::Counters;

use super::{Map, both, cgroup, entries, number, set_entries, system, text};
use crate::os::linux::kernel_files::split_stat;
use crate::os::linux::listing::numbers_in;
use crate::os::linux::units;

pub struct Target {
    folder: PathBuf,
    /// Tells it from a later process with the same id. Absent for this process.
    start_time: Option<u64>,
}

/// The line of `stat`.
pub(super) struct Stat {
    pub name: String,
    /// From the third on.
    fields: Vec<Option<u64>>,
    has_exited: bool,
}

impl Stat {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let line = fs::read(folder.join("stat"))?;
        Self::parse(&String::from_utf8_lossy(&line)).ok_or(io::ErrorKind::InvalidData.into())
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, after) = split_stat(line)?;
        let fields = after.split(' ').take(22).map(|it| it.parse().ok());
        let mut stat = Self {
            name: name.to_owned(),
            fields: fields.collect::<Vec<_>>(),
            has_exited: false,
        };
        // The first thread is a zombie too when it has ended and others run on.
        stat.has_exited = after.starts_with(['Z', 'X']) && stat.field(20) <= Some(1);
        Some(stat)
    }

    /// Numbered as in `proc_pid_stat(5)`.
    fn field(&self, number: usize) -> Option<u64> {
        *self.fields.get(number - 3)?
    }

    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        for (counter, field, unit) in [
            (MinorFaults, 10, 1),
            (MajorFaults, 12, 1),
            (UserTime, 14, units::clock_tick_nanos()),
            (SystemTime, 15, units::clock_tick_nanos()),
            (Threads, 20, 1),
            (Virtual, 23, 1),
            (Resident, 24, units::page_bytes()),
        ] {
            counters.set(
                counter,
                self.field(field).and_then(|it| it.checked_mul(unit)),
            );
        }
        counters
    }
}

impl Target {
    pub fn this() -> Self {
        Self {
            folder: "/proc/self".into(),
            start_time: None,
        }
    }

    pub fn open(process_id: u32) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{process_id}"));
        let start_time = Stat::read(&folder)?.field(22);
        Ok(Self { folder, start_time })
    }

    pub fn name(&self) -> Option<String> {
        Some(Stat::read(&self.folder).ok()?.name)
    }

    /// With those of its machine. Fails once it has exited.
    pub fn counters(&self) -> io::Result<Counters> {
        let mut counters = Stat::read(&self.folder)?.counters();
        self.add_memory_and_limits(&mut counters);
        self.add_handles(&mut counters);
        counters.set(MappingLimit, number("/proc/sys/vm/max_map_count"));
        system::add_activity(&mut counters);
        if self.start_time.is_some() {
            let stat = Stat::read(&self.folder)?;
            let is_exiting = stat.field(23) == Some(0) && stat.field(20) <= Some(1);
            if stat.has_exited || is_exiting || stat.field(22) != self.start_time {
                return Err(io::ErrorKind::NotFound.into());
            }
        }
        Ok(counters)
    }

    pub(super) fn add_memory_and_limits(&self, counters: &mut Counters) {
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
        let [anonymous, data, stack] = entries(&status, ["RssAnon:", "VmData:", "VmStk:"]);
        counters.set(Private, both(anonymous, counters.get(Swap)));
        counters.set(Committed, both(data, stack));
        let keys = [
            (VirtualLimit, "Max address space"),
            (HandleLimit, "Max open files"),
            (ThreadLimit, "Max processes"),
        ];
        set_entries(counters, &text(self.folder.join("limits")), keys);
        system::add_memory(counters);
        let groups = text(self.folder.join("cgroup"));
        cgroup::add(counters, Path::new("/sys/fs/cgroup"), &groups);
    }

    fn add_handles(&self, counters: &mut Counters) {
        const KINDS: [Counter; 5] = [
            FileHandles,
            SocketHandles,
            PipeHandles,
            EventHandles,
            OtherHandles,
        ];
        let Ok(listing) = numbers_in(&self.folder.join("fd")) else {
            return;
        };
        let mut counts = [0u64; KINDS.len()];
        // Our own listing is among them, but is closed by now.
        for number in listing {
            match fs::read_link(self.folder.join(format!("fd/{number}"))) {
                Ok(target) => counts[kind_of_handle(target.as_os_str().as_bytes())] += 1,
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return,
                Err(_) => {}
            }
        }
        counters.set(Handles, counts.iter().sum::<u64>());
        for (kind, count) in KINDS.into_iter().zip(counts) {
            counters.set(kind, count);
        }
    }

    pub(in super::super) fn map(&self) -> Option<Map> {
        Map::read(&self.folder)
    }
}

/// An index into `KINDS`.
fn kind_of_handle(target: &[u8]) -> usize {
    const EVENTS: [&[u8]; 5] = [
        b"[eventpoll]",
        b"[eventfd]",
        b"[timerfd]",
        b"[signalfd]",
        b"inotify",
    ];
    match target.strip_prefix(b"anon_inode:") {
        Some(name) if EVENTS.contains(&name) => 3,
        _ if target.starts_with(b"/") => 0,
        _ if target.starts_with(b"socket:") => 1,
        _ if target.starts_with(b"pipe:") => 2,
        _ => 4,
    }
}

/// Only the number, which Linux 6.2 and later give as the folder's size.
pub(super) fn handle_count(folder: &Path) -> Option<u64> {
    let folder = folder.join("fd");
    match fs::metadata(&folder).ok()?.len() {
        0 => Some(numbers_in(&folder).ok()?.len() as u64),
        count => Some(count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_spaces_and_brackets_does_not_shift_the_fields() {
        let stat = Stat::parse("7 (a) Z (b) S 1 2 3 4 5 6 70 8 90").unwrap();
        assert_eq!((&*stat.name, stat.has_exited), ("a) Z (b", false));
        let counters = stat.counters();
        let figures = [MinorFaults, MajorFaults, Threads].map(|it| counters.get(it));
        assert_eq!(figures, [Some(70), Some(90), None]);
    }
}
