//! Why a check cannot reach a verdict.

use heaplens_inspect::capture::CaptureError;

use super::MIN_ITERATIONS;
use crate::suppress::SuppressionError;
use crate::{Error, Snapshot};

#[derive(Debug, thiserror::Error)]
pub(super) enum CheckError {
    #[error("a trend takes at least {MIN_ITERATIONS} iterations, and only {0} are allowed")]
    TooFewIterations(u64),
    #[error("`min_iterations` is {min}, which is more than `max_iterations`, {max}")]
    MinAboveMax { min: u64, max: u64 },
    #[error(transparent)]
    Suppressions(#[from] SuppressionError),
    #[error(transparent)]
    Recorder(#[from] CaptureError),
    #[error(transparent)]
    Capture(#[from] Error),
    #[error("{0}")]
    UnknownHeap(String),
    #[error(
        "heaplens found no holder for these blocks, but cannot prove them lost: {doubts}\n{blocks:.3}"
    )]
    Unproven { doubts: String, blocks: Snapshot },
    #[error("the check runs inside `heaplens::untracked`, which hides its blocks")]
    Untracked,
    #[error("the heap is sampled, so a leak could go unseen; unset HEAPLENS_SAMPLE")]
    Sampled,
    #[error(
        "tracking was paused during the check, so a leak could go unseen; call `heaplens::resume()` \
         before it"
    )]
    Paused,
    #[error(
        "the tracker dropped {0} records during the check, for want of memory or in a signal handler"
    )]
    DroppedRecords(u64),
}
