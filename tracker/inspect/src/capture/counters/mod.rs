//! Reads the counters and the address map of this process or another.
//!
//! What allocates here is called inside `own_memory`.

mod attribution;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod platform;
pub mod reported;
mod tally;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use heaplens_analysis::model::counters::{Counter, Counters, OtherProcess, ProcessState};
use heaplens_analysis::model::heap::HeapState;
use heaplens_recorder::record::own_memory;

use self::attribution::Allocator;
pub use self::platform::{Target, has_busy_thread, limits, other_processes};
pub use self::tally::{Census, Tally};
use super::CaptureError;

/// What the system and the allocator say. It is read just before the heap is counted, since the
/// difference between the two is put down to C code.
pub struct Reading {
    counters: Counters,
    map: Option<platform::Map>,
    allocator: Allocator,
}

impl Reading {
    pub fn now() -> Self {
        Self::with(Allocator::now)
    }

    /// For a process with stopped threads, one of which may hold a lock of the allocator.
    pub fn without_allocator() -> Self {
        Self::with(Allocator::unknown)
    }

    fn with(allocator: impl FnOnce() -> Allocator) -> Self {
        let this = Target::this();
        let mut counters = this.counters().unwrap_or_default();
        reported::add(&mut counters);
        Self {
            counters,
            map: this.map(),
            allocator: allocator(),
        }
    }

    /// Handles the addresses of blocks, which must not be left in a frame that lasts.
    #[inline(never)]
    pub fn of_snapshot(self, heap: &HeapState) -> ProcessState {
        let tally = Tally::of_snapshot(heap, &self.allocator);
        let mut state = self.join(&tally);
        let seconds = heap.moment.uptime.max(crate::os::TICK).as_secs_f64();
        let rate = tally.allocated.bytes as f64 / seconds;
        state.counters.set(Counter::AllocationRate, rate as u64);
        state.others = recent_other_processes();
        state
    }

    /// Counts the heap without copying it, and without stopping the program.
    pub fn with_census(self) -> Result<(Counters, Census), CaptureError> {
        let (tally, census) = Tally::rolling(&self.allocator)?;
        Ok((self.join(&tally).counters, census))
    }

    fn join(self, tally: &Tally) -> ProcessState {
        let mut counters = self.counters;
        counters.set(Counter::Mappings, self.map.as_ref().map(|it| it.count()));
        let regions = self.map.map(|it| it.regions(Some(tally)));
        let regions = regions.unwrap_or_default();
        attribution::add_regions(&mut counters, &regions);
        attribution::add_heap(&mut counters, tally, &self.allocator, &regions);
        ProcessState {
            counters,
            others: Vec::new(),
            regions,
        }
    }
}

/// The counters of this process and its machine, without a snapshot. Those of the heap are missing
/// if there is no tracker.
pub fn counters() -> Counters {
    own_memory(|| {
        let tracked = super::require_tracker()
            .ok()
            .map(|()| Reading::now().with_census());
        match tracked {
            Some(Ok((counters, _))) => counters,
            _ => Target::this().counters().unwrap_or_default(),
        }
    })
}

/// The counters of a process whose heap we know nothing of.
pub fn of_untracked(process: &Target) -> std::io::Result<Counters> {
    let map = process.map();
    // Read last, so that a map that was cut short by the exit is never used.
    let mut counters = process.counters()?;
    counters.set(Counter::Mappings, map.as_ref().map(|it| it.count()));
    let regions = map.map(|it| it.regions(None));
    attribution::add_regions(&mut counters, &regions.unwrap_or_default());
    counters.set(
        Counter::Unattributed,
        counters.get(Counter::AllocatorResident),
    );
    Ok(counters)
}

/// Listing every process takes longer than the rest of a small snapshot.
fn recent_other_processes() -> Vec<OtherProcess> {
    const FRESH: Duration = Duration::from_secs(5);
    static RECENT: Mutex<Option<(Instant, Vec<OtherProcess>)>> = Mutex::new(None);
    let list = || other_processes(std::process::id());
    // Never waited for: its holder may be stopped, or be on the other side of a fork.
    let Ok(mut recent) = RECENT.try_lock() else {
        return list();
    };
    recent.take_if(|(time, _)| time.elapsed() > FRESH);
    let (_, others) = recent.get_or_insert_with(|| (Instant::now(), list()));
    others.clone()
}
