//! A snapshot that fits in the memory that is left. Near a limit it is most wanted, and a capture
//! with everything could be what gets the process killed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use heaplens_analysis::export::wording::size;
use heaplens_analysis::model::counters::Counter;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::capture::counters;
use heaplens_inspect::os::probe::{SLACK_BYTES, can_reserve, has_room, program_bytes};
use heaplens_recorder::record::{Frozen, own_memory};

use super::turn::Turn;
use crate::{Capture, Error};

/// How long the monitor waits for its turn. A thread of the program may be waiting for the monitor.
const PATIENCE: Duration = Duration::from_secs(2);

/// An encoded snapshot of the whole process.
pub(crate) struct Taken {
    pub bytes: Vec<u8>,
    /// What was left out, and why.
    pub note: Option<String>,
}

/// Each holds what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Detail {
    Addresses,
    Names,
    Types,
    References,
}

/// Debug info stays in memory once it has been read.
static HAS_READ_NAMES: AtomicBool = AtomicBool::new(false);
static HAS_READ_TYPES: AtomicBool = AtomicBool::new(false);

struct Situation {
    /// Before the machine, the control group or the declared limit has no more.
    room: u64,
    blocks: u64,
    nodes: u64,
    private_bytes: u64,
    /// Stands for the size of the debug info.
    program_bytes: u64,
}

impl Situation {
    fn now() -> Self {
        let limits = counters::limits();
        let counts = Frozen::new().map(|it| (it.block_count(), it.nodes().len()));
        let (blocks, nodes) = counts.unwrap_or_default();
        Self {
            room: limits.memory_room().unwrap_or(u64::MAX),
            blocks: blocks as u64,
            nodes: nodes as u64,
            private_bytes: limits.get(Counter::Private).unwrap_or(0),
            program_bytes: program_bytes(),
        }
    }

    fn first_names(&self) -> u64 {
        if HAS_READ_NAMES.load(Relaxed) {
            0
        } else {
            (4 << 20) + self.program_bytes / 4
        }
    }

    /// Generous estimates.
    fn cost(&self, detail: Detail) -> u64 {
        let first_types = if HAS_READ_TYPES.load(Relaxed) {
            0
        } else {
            self.program_bytes
        };
        let steps = [
            SLACK_BYTES + self.blocks * 56 + self.nodes * 100,
            (1 << 20) + self.nodes * 300 + self.first_names(),
            (2 << 20) + first_types,
            // The program goes on writing, and each page that it writes is copied for the clone.
            self.blocks * 200 + self.private_bytes / 4 + self.program_bytes,
        ];
        steps[..=detail as usize].iter().sum()
    }

    /// `bytes` includes `SLACK_BYTES`.
    fn allows(&self, bytes: u64) -> bool {
        bytes <= self.room / 5 * 4 && has_room(|| bytes - SLACK_BYTES)
    }
}

/// Whether there is room to name some stacks, which the caller then does.
pub(super) fn allows_a_few_names() -> bool {
    let situation = Situation::now();
    let allows = situation.allows(SLACK_BYTES + situation.nodes * 60 + situation.first_names());
    HAS_READ_NAMES.fetch_or(allows, Relaxed);
    allows
}

/// Allocates nothing but its probes. An allocation can fail where no limit is set.
pub(super) fn can_take_a_sample() -> bool {
    let bytes = bytes_to_count_stacks();
    can_reserve(SLACK_BYTES + bytes) && has_room(|| bytes)
}

pub(crate) fn bytes_to_count_stacks() -> u64 {
    Frozen::new().map_or(0, |it| it.nodes().len()) as u64 * 100
}

/// Whether there is room for this much more of our own.
pub(super) fn allows(bytes: u64) -> bool {
    Situation::now().allows(SLACK_BYTES + bytes)
}

/// Drops references, then types, then names, as need be. The result is in our own memory.
/// The caller has the [`Turn`].
#[cfg(feature = "remote")]
pub(crate) fn capture(label: &str, references: bool) -> Result<Taken, Error> {
    encoded(Capture::new().label(label), references, true, || {})
}

/// A snapshot of the whole process, if there is room to name its stacks, which the caller then does.
#[cfg(feature = "remote")]
pub(crate) fn snapshot_to_name() -> Result<SnapshotData, Error> {
    let situation = Situation::now();
    let needed = situation.cost(Detail::Names);
    if !situation.allows(needed) {
        let needed = size(needed);
        return Err(Error::other(format!(
            "no profile was made, since the {needed} that it needs are not left"
        )));
    }
    let snapshot = Capture::new().whole_process(true).take_data()?;
    HAS_READ_NAMES.store(true, Relaxed);
    Ok(snapshot)
}

/// For the monitor. `copied` runs when the heap has been copied, or cannot be, before the slow part.
pub(super) fn capture_then(
    capture: Capture,
    references: bool,
    copied: impl FnOnce(),
) -> Result<Taken, Error> {
    let turn = Turn::take(PATIENCE);
    encoded(capture, references, turn.is_some(), copied)
}

fn encoded(
    capture: Capture,
    references: bool,
    has_turn: bool,
    copied: impl FnOnce(),
) -> Result<Taken, Error> {
    own_memory(|| {
        let taken = take(capture.whole_process(true), references, has_turn);
        copied();
        let (snapshot, detail, note) = taken?;
        let bytes = match detail {
            Detail::Addresses | Detail::Names => {
                snapshot.encode_lean(detail == Detail::Names, note.clone())
            }
            Detail::Types | Detail::References => snapshot.encode(),
        };
        HAS_READ_NAMES.fetch_or(detail >= Detail::Names, Relaxed);
        HAS_READ_TYPES.fetch_or(detail >= Detail::Types, Relaxed);
        let bytes =
            bytes.map_err(|cause| Error::other(format!("cannot save the snapshot: {cause}")))?;
        Ok(Taken { bytes, note })
    })
}

fn take(
    capture: Capture,
    references: bool,
    has_turn: bool,
) -> Result<(SnapshotData, Detail, Option<String>), Error> {
    if !can_reserve(64 << 10) {
        return Err(Error::other(
            "no snapshot was taken, since no memory is left",
        ));
    }
    let mut situation = Situation::now();
    if !has_turn {
        // The other capture counts on four fifths.
        situation.room /= 5;
    }
    let wanted = if references {
        Detail::References
    } else {
        Detail::Types
    };
    let details = [
        Detail::References,
        Detail::Types,
        Detail::Names,
        Detail::Addresses,
    ];
    let fits = |it: &Detail| *it <= wanted && situation.allows(situation.cost(*it));
    let Some(detail) = details.into_iter().find(fits) else {
        let needed = size(situation.cost(Detail::Addresses));
        return Err(Error::other(format!(
            "no snapshot was taken, since the {needed} that it needs are not left"
        )));
    };
    let left_out = ["names", "types", "references"][detail as usize..wanted as usize].join(" and ");
    let needed = size(situation.cost(wanted));
    let mut note = (detail < wanted).then(|| {
        format!("{left_out} were left out, since the {needed} that they need were not left")
    });
    if detail == Detail::References {
        match capture.clone().references(true).take_data() {
            Ok(snapshot) => return Ok((snapshot, detail, None)),
            Err(error) => note = Some(error.to_string()),
        }
    }
    Ok((capture.take_data()?, detail, note))
}
