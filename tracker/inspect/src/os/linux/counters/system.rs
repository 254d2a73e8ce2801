//! The counters of the machine, and its largest processes.

use std::cmp::Reverse;

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::{Counters, OtherProcess};
use procfs_core::{LoadAverage, Uptime};

use super::{ObservedProcess, counters_of, set_entries, sum};
use crate::os::linux::procfs::{entry, numbers_in, parse, text};

pub fn add_system_memory(counters: &mut Counters) {
    let keys = [
        (SystemTotal, "MemTotal:"),
        (SystemAvailable, "MemAvailable:"),
        (SystemCommitted, "Committed_AS:"),
        (KernelReclaimable, "SReclaimable:"),
        (KernelUnreclaimable, "SUnreclaim:"),
    ];
    set_entries(counters, &text("/proc/meminfo"), keys);
}

pub(super) fn add_activity(counters: &mut Counters) {
    let vmstat = text("/proc/vmstat");
    let paged = sum(entry(&vmstat, "pgmajfault"), entry(&vmstat, "pswpout"));
    let rate = || paged?.checked_div(parse::<Uptime>("/proc/uptime")?.uptime as u64);
    counters.set(SystemPaged, paged);
    counters.set(SystemPagingRate, rate());
    let load = parse::<LoadAverage>("/proc/loadavg");
    counters.set(SystemThreads, load.map(|load| load.max.into()));
}

/// Those with the most memory, and since they tie up kernel memory, the most threads and handles.
pub fn other_processes(except: u32) -> Vec<OtherProcess> {
    let read = |process_id: u32| {
        let (process, stat) = ObservedProcess::open_with_stat(process_id).ok()?;
        // The kernel's own threads have no address space.
        let mut counters = (stat.vsize > 0).then(|| counters_of(&stat))?;
        counters.set(Handles, process.handle_count());
        Some(OtherProcess {
            process_id,
            name: stat.comm,
            counters,
        })
    };
    let ids = numbers_in("/proc").unwrap_or_default().into_iter();
    let mut rest: Vec<_> = ids.filter(|&id| id != except).filter_map(read).collect();
    let mut chosen = Vec::new();
    for (counter, count) in [(Resident, 5), (Threads, 2), (Handles, 2)] {
        rest.sort_by_key(|process| Reverse(process.counters.get(counter)));
        chosen.extend(rest.drain(..count.min(rest.len())));
    }
    chosen.sort_by_key(|process| Reverse(process.counters.get(Resident)));
    chosen
}
