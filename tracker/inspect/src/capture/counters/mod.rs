//! Reads the counters and the address map of this process or another.
//!
//! What allocates here is called inside `own_memory`.

mod attribution;
#[cfg_attr(not(target_os = "linux"), path = "portable_map.rs")]
mod map;
pub mod reported;
mod totals;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use heaplens_analysis::model::address_map::Region;
use heaplens_analysis::model::counters::{Counter, Counters, OtherProcess, ProcessState};
use heaplens_analysis::model::heap::HeapState;
use heaplens_recorder::record::own_memory;

use self::attribution::AllocatorState;
use self::map::AddressMap;
use self::totals::HeapTotals;
pub use self::totals::LiveSites;
use super::{CaptureError, own_threads};
pub use crate::os::counters::{ObservedProcess, other_processes};
use crate::os::resources;

/// What the system and the allocator say. It is read just before the heap is counted, since the
/// difference between the two is put down to C code.
pub struct SystemCounters {
    counters: Counters,
    map: Option<AddressMap>,
    allocator: AllocatorState,
}

impl SystemCounters {
    pub fn now() -> Self {
        Self::with(AllocatorState::now)
    }

    /// For a process with stopped threads, one of which may hold a lock of the allocator.
    pub fn without_allocator() -> Self {
        Self::with(AllocatorState::unknown)
    }

    fn with(allocator: impl FnOnce() -> AllocatorState) -> Self {
        let this = ObservedProcess::this();
        let mut counters = this.counters().unwrap_or_default();
        reported::add(&mut counters);
        Self {
            counters,
            map: AddressMap::read(&this),
            allocator: allocator(),
        }
    }

    /// Not inlined: addresses of blocks left in the caller's frame would look like references.
    #[inline(never)]
    pub fn of_snapshot(self, heap: &HeapState) -> ProcessState {
        let totals = HeapTotals::of_snapshot(heap, &self.allocator);
        let mut state = self.join(&totals);
        #[cfg(any(
            all(windows, target_arch = "x86_64"),
            all(target_os = "macos", target_arch = "aarch64")
        ))]
        state.regions.extend(map::regions_now(&totals));
        let seconds = heap.moment.uptime.max(crate::os::TICK).as_secs_f64();
        let rate = totals.allocated.bytes as f64 / seconds;
        state.counters.set(Counter::AllocationRate, rate as u64);
        state.large_blocks = map::large_blocks(&heap.blocks);
        state.others = recent_other_processes();
        state
    }

    /// Counts the heap without copying it, and without stopping the program.
    pub fn with_sites(self) -> Result<(Counters, LiveSites), CaptureError> {
        let (totals, census) = HeapTotals::of_live_table(&self.allocator)?;
        Ok((self.join(&totals).counters, census))
    }

    fn join(self, totals: &HeapTotals) -> ProcessState {
        let mut counters = self.counters;
        let regions = add_map(&mut counters, self.map, Some(totals));
        attribution::add_heap(&mut counters, totals, &self.allocator, &regions);
        ProcessState {
            counters,
            others: Vec::new(),
            regions,
            large_blocks: Vec::new(),
        }
    }
}

fn add_map(
    counters: &mut Counters,
    map: Option<AddressMap>,
    totals: Option<&HeapTotals>,
) -> Vec<Region> {
    let Some(map) = map else { return Vec::new() };
    counters.set(Counter::Mappings, map.count);
    let regions = map.regions(totals);
    attribution::add_regions(counters, &regions);
    regions
}

/// Only what tells how much more memory this process can have, which is quick to read.
pub fn limits() -> Counters {
    let mut counters = Counters::default();
    ObservedProcess::this().add_memory_and_limits(&mut counters);
    reported::add(&mut counters);
    counters
}

/// Whether a thread of the program is running, or waits for a processor or a disk.
pub fn has_busy_thread() -> Option<bool> {
    let mut threads = resources::threads()?.into_iter();
    Some(threads.any(|id| !own_threads::contains(id) && resources::is_busy(id)))
}

/// The counters of this process and its machine, without a snapshot. Those of the heap are missing
/// if there is no tracker.
pub fn counters() -> Counters {
    own_memory(|| {
        match super::require_tracker().and_then(|()| SystemCounters::now().with_sites()) {
            Ok((counters, _)) => counters,
            Err(_) => ObservedProcess::this().counters().unwrap_or_default(),
        }
    })
}

/// The counters of a process whose heap we know nothing of.
pub fn of_untracked(process: &ObservedProcess) -> std::io::Result<Counters> {
    let map = AddressMap::read(process);
    // Read last, so that a map that was cut short by the exit is never used.
    let mut counters = process.counters()?;
    add_map(&mut counters, map, None);
    let resident = counters.get(Counter::AllocatorResident);
    counters.set(Counter::Unattributed, resident);
    Ok(counters)
}

/// Listing every process takes longer than the rest of a small snapshot.
fn recent_other_processes() -> Vec<OtherProcess> {
    const MAX_AGE: Duration = Duration::from_secs(5);
    static RECENT: Mutex<Option<(Instant, Vec<OtherProcess>)>> = Mutex::new(None);
    let list = || other_processes(std::process::id());
    // Never waited for: the thread that has it may be stopped, or may not exist after a fork.
    let Ok(mut recent) = RECENT.try_lock() else {
        return list();
    };
    recent.take_if(|(time, _)| time.elapsed() > MAX_AGE);
    let (_, others) = recent.get_or_insert_with(|| (Instant::now(), list()));
    others.clone()
}
