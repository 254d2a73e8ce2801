//! Fits a snapshot into the memory that is left. A snapshot is most wanted near a limit, where a
//! full capture could be what gets the process killed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaplens_analysis::figures::size;
use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::capture::counters;
use heaplens_inspect::os::probe::{SLACK_BYTES, can_reserve, has_memory_for, program_bytes};
use heaplens_recorder::record::{LockedRecorder, own_memory};

use super::Capture;
use super::capture_lock::CaptureLock;
use crate::error::{Cause, Error};

/// The contents of a snapshot file, in our own memory.
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// What was left out, and why.
    pub note: Option<String>,
}

/// Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Addresses,
    Names,
    Types,
    References,
}

/// Debug info stays in memory once it has been read, so it is paid for only once.
static HAS_READ_NAMES: AtomicBool = AtomicBool::new(false);
static HAS_READ_TYPES: AtomicBool = AtomicBool::new(false);

/// The memory that is left, and the figures that the cost of a capture depends on.
struct Budget {
    /// Up to the nearest limit: the machine's, the control group's or the declared one.
    free_bytes: u64,
    blocks: u64,
    stack_nodes: u64,
    private_bytes: u64,
    /// The size of the executable, as an estimate of its debug info.
    program_bytes: u64,
}

impl Budget {
    fn now() -> Self {
        let limits = counters::limits();
        let counts =
            LockedRecorder::new().map(|records| (records.block_count(), records.nodes().len()));
        let (blocks, stack_nodes) = counts.unwrap_or_default();
        Self {
            free_bytes: limits.memory_room().unwrap_or(u64::MAX),
            blocks: blocks as u64,
            stack_nodes: stack_nodes as u64,
            private_bytes: limits.get(Counter::Private).unwrap_or(0),
            program_bytes: program_bytes(),
        }
    }

    fn cost_of_reading_names(&self) -> u64 {
        u64::from(!HAS_READ_NAMES.load(Relaxed)) * ((4 << 20) + self.program_bytes / 4)
    }

    /// A generous estimate, in bytes.
    fn cost(&self, detail: Detail) -> u64 {
        let by_level = [
            SLACK_BYTES + self.blocks * 56 + self.stack_nodes * 100,
            (1 << 20) + self.stack_nodes * 300 + self.cost_of_reading_names(),
            (2 << 20) + u64::from(!HAS_READ_TYPES.load(Relaxed)) * self.program_bytes,
            // The program goes on writing, and each page that it writes is copied for the clone.
            self.blocks * 200 + self.private_bytes / 4 + self.program_bytes,
        ];
        by_level[..=detail as usize].iter().sum()
    }

    /// `bytes` includes `SLACK_BYTES`.
    fn allows(&self, bytes: u64) -> bool {
        bytes <= self.free_bytes / 5 * 4 && has_memory_for(|| bytes - SLACK_BYTES)
    }

    /// Captures with as much detail as fits. Also returns that level, and a note if it is less
    /// than was wanted.
    fn capture(
        &self,
        capture: Capture,
        references: bool,
    ) -> Result<(SnapshotData, Detail, Option<String>), Error> {
        use Detail::{Addresses, Names, References, Types};
        let wanted = if references { References } else { Types };
        let detail = [References, Types, Names, Addresses]
            .into_iter()
            .find(|&detail| detail <= wanted && self.allows(self.cost(detail)))
            .ok_or_else(|| Cause::NoMemoryForSnapshot(self.cost(Addresses)))?;
        let mut note = (detail < wanted).then(|| {
            let left_out = &["names", "types", "references"][detail as usize..wanted as usize];
            let (left_out, needed) = (left_out.join(" and "), size(self.cost(wanted)));
            format!("{left_out} were left out, since the {needed} that they need were not left")
        });
        if detail == References {
            match capture.clone().references(true).take_data() {
                Ok(snapshot) => return Ok((snapshot, detail, None)),
                Err(error) => note = Some(error.to_string()),
            }
        }
        Ok((capture.take_data()?, detail, note))
    }
}

/// Whether this much more of our own memory fits.
pub(crate) fn allows(bytes: u64) -> bool {
    Budget::now().allows(SLACK_BYTES + bytes)
}

/// Whether symbolizing a few stacks fits. If so, the debug info counts as read from now on.
pub(crate) fn allows_symbolizing() -> bool {
    let budget = Budget::now();
    let fits =
        budget.allows(SLACK_BYTES + budget.stack_nodes * 60 + budget.cost_of_reading_names());
    HAS_READ_NAMES.fetch_or(fits, Relaxed);
    fits
}

/// Whether a sample of the counters fits. It tries to reserve the memory and allocates nothing
/// else, since an allocation can fail even where no limit is set.
pub(crate) fn allows_sample() -> bool {
    let bytes = cost_of_sample();
    can_reserve(SLACK_BYTES + bytes) && has_memory_for(|| bytes)
}

pub(crate) fn cost_of_sample() -> u64 {
    LockedRecorder::new().map_or(0, |records| records.nodes().len()) as u64 * 100
}

/// A pprof profile of the whole process, in our own memory.
#[cfg(feature = "remote")]
pub(crate) fn profile(
    shown: heaplens_analysis::export::pprof::DefaultSampleType,
) -> Result<Vec<u8>, Error> {
    let _lock = CaptureLock::acquire(Duration::MAX);
    own_memory(|| {
        let budget = Budget::now();
        let needed = budget.cost(Detail::Names);
        if !budget.allows(needed) {
            return Err(Cause::NoMemoryForProfile(needed).into());
        }
        let snapshot = Capture::new().whole_process(true).take_data()?;
        HAS_READ_NAMES.store(true, Relaxed);
        Ok(snapshot.pprof(shown)?)
    })
}

/// A snapshot of the whole process. It leaves out references, then types, then names, until it fits.
///
/// It waits up to `lock_timeout` for another capture to end. `on_copied` runs once the heap has
/// been copied, or cannot be, and before the slow work of encoding it.
pub(crate) fn snapshot(
    capture: Capture,
    references: bool,
    lock_timeout: Duration,
    on_copied: impl FnOnce(),
) -> Result<Encoded, Error> {
    let lock = CaptureLock::acquire(lock_timeout);
    own_memory(|| {
        // Reading the limits allocates too.
        let captured = if can_reserve(64 << 10) {
            let mut budget = Budget::now();
            if lock.is_none() {
                // The other capture counts on four fifths.
                budget.free_bytes /= 5;
            }
            budget.capture(capture.whole_process(true), references)
        } else {
            Err(Cause::NoMemoryLeft.into())
        };
        on_copied();
        let (snapshot, detail, note) = captured?;
        let bytes = if detail >= Detail::Types {
            snapshot.encode()
        } else {
            snapshot.encode_without_types(detail == Detail::Names, note.clone())
        };
        HAS_READ_NAMES.fetch_or(detail >= Detail::Names, Relaxed);
        HAS_READ_TYPES.fetch_or(detail >= Detail::Types, Relaxed);
        let bytes = bytes.map_err(Cause::Encode)?;
        Ok(Encoded { bytes, note })
    })
}
