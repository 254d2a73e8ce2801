//! The machine, and its largest processes.

use std::cmp::Reverse;
use std::path::PathBuf;

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::{Counters, OtherProcess};

use super::process::{Stat, handle_count};
use super::{both, entries, set_entries, text};
use crate::os::linux::listing::numbers_in;

pub(super) fn add_memory(counters: &mut Counters) {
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
    let [faulted_in, swapped_out] = entries(&text("/proc/vmstat"), ["pgmajfault", "pswpout"]);
    let paged = both(faulted_in, swapped_out);
    counters.set(SystemPaged, paged);
    let uptime = text("/proc/uptime");
    let seconds = uptime.split('.').next().and_then(|it| it.parse().ok());
    let rate = paged
        .zip(seconds)
        .and_then(|(pages, seconds)| pages.checked_div(seconds));
    counters.set(SystemPagingRate, rate);
    // "0.10 0.20 0.30 1/234 5678"
    let load = text("/proc/loadavg");
    let threads = load.split(['/', ' ']).nth(4).and_then(|it| it.parse().ok());
    counters.set(SystemThreads, threads);
}

/// Those with the most memory, and since they tie up kernel memory, the most threads and handles.
pub fn other_processes(except: u32) -> Vec<OtherProcess> {
    let read = |process_id: u32| {
        let folder = PathBuf::from(format!("/proc/{process_id}"));
        let stat = Stat::read(&folder).ok()?;
        let mut counters = stat.counters();
        // The kernel's own threads have no address space.
        counters.get(Virtual).filter(|&it| it > 0)?;
        counters.set(Handles, handle_count(&folder));
        Some(OtherProcess {
            process_id,
            name: stat.name,
            counters,
        })
    };
    let listing = numbers_in("/proc".as_ref())
        .into_iter()
        .flatten()
        .filter(|&it| it != except);
    let (mut rest, mut chosen) = (listing.filter_map(read).collect::<Vec<_>>(), Vec::new());
    for (counter, most) in [(Resident, 5), (Threads, 2), (Handles, 2)] {
        rest.sort_by_key(|it| Reverse(it.counters.get(counter)));
        chosen.extend(rest.drain(..most.min(rest.len())));
    }
    chosen.sort_by_key(|it| Reverse(it.counters.get(Resident)));
    chosen
}
