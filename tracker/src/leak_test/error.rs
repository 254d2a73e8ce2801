//! Why a leak test fails.

use heaplens_inspect::capture::CaptureError;

use super::baseline::BaselineError;
use crate::suppress::SuppressionError;
use crate::{Error, Snapshot};

const CANNOT_JUDGE: &str = "heaplens cannot judge this test";

/// It displays as the whole message of the test's panic.
#[derive(Debug, thiserror::Error)]
pub(super) enum TestError {
    /// The report of a leak or an exceeded limit, as it was saved with the evidence.
    #[error("{0}")]
    Reported(String),
    #[error(transparent)]
    Recorder(#[from] CaptureError),
    #[error(transparent)]
    References(Error),
    #[error(transparent)]
    Suppressions(#[from] SuppressionError),
    #[error(transparent)]
    Baseline(#[from] BaselineError),
    #[error(
        "{CANNOT_JUDGE}: the heap is sampled, so a leak could go unseen; unset HEAPLENS_SAMPLE"
    )]
    Sampled,
    #[error(
        "{CANNOT_JUDGE}: tracking was paused while it ran. `heaplens::pause` affects every thread; \
         `heaplens::untracked` hides the allocations of one"
    )]
    Paused,
    #[error(
        "{CANNOT_JUDGE}: the tracker dropped records while it ran, for lack of memory or in a signal \
         handler"
    )]
    DroppedRecords,
    #[error("{CANNOT_JUDGE}: {0}")]
    UnknownHeap(String),
    #[error(
        "{CANNOT_JUDGE}: it found no holder for these blocks, but cannot prove them lost: {doubts}\n\
         {blocks:.3}"
    )]
    Unproven { doubts: String, blocks: Snapshot },
    #[error(
        "heaplens cannot judge the blocks that outlive this test: {0}\n\
         to run without this part of the test, set HEAPLENS_REFERENCES=off"
    )]
    Capture(#[from] Error),
}
