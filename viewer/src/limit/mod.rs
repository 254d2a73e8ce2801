//! Whether a diff stays within `--fail-above`.

mod moved;

use std::fmt;

use heaplens_analysis::diff::Pair;
use heaplens_analysis::figures::{counted, size};
use heaplens_analysis::model::heap::Gaps;
use heaplens_analysis::snapshot::DiffData;
use serde_json::{Value, json};

use crate::exit::Exit;

pub struct Judgement {
    limit: u64,
    growth: u64,
    /// Why the growth may differ from what the diff says.
    doubt: Option<&'static str>,
}

impl Judgement {
    pub fn new(limit: u64, diff: &DiffData, allow_incomplete: bool) -> Self {
        let Pair { before, after } = diff.snapshots().map(|side| side.state().gaps);
        // Within a run, only what was missed between the two can hide growth.
        let is_complete = before == after
            && (before == Gaps::default() || !before.paused && diff.survivors().is_some());
        let doubt = if before.sample_interval != 0 || after.sample_interval != 0 {
            Some("the figures of a sampled heap are estimates")
        } else {
            (!is_complete).then_some("tracking was paused or missed blocks")
        };
        Self {
            limit,
            growth: growth(diff),
            doubt: doubt.filter(|_| !allow_incomplete),
        }
    }

    fn is_exceeded(&self) -> bool {
        self.growth > self.limit
    }

    pub fn exit(&self) -> Exit {
        match self.doubt {
            Some(_) if !self.is_exceeded() => Exit::CannotRun,
            _ => Exit::found_if(self.is_exceeded()),
        }
    }

    pub fn json(&self) -> Value {
        json!({"bytes": self.limit, "growth": self.growth, "exceeded": self.is_exceeded(),
               "doubt": self.doubt})
    }
}

/// The bytes that sites gained, less those of blocks that have only moved to another stack.
fn growth(diff: &DiffData) -> u64 {
    let deltas = diff.changes().iter().map(|change| change.delta().bytes);
    let gains: u64 = deltas.map(|bytes| bytes.max(0) as u64).sum();
    let snapshots = diff.snapshots();
    let heaps = snapshots.map(|side| (side.state(), side.block_types()));
    let lost = snapshots.map(|side| {
        let losses = side.losses().filter(|_| side.proves_loss())?;
        Some(losses.unreachable().bytes)
    });
    // A lost block always counts, even if a similar one was freed.
    let lost = lost.after.zip(lost.before);
    let newly_lost = lost.map_or(0, |(after, before)| after.saturating_sub(before));
    gains.min(moved::unmatched_bytes(heaps)).max(newly_lost)
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = [self.growth, self.limit];
        let [growth, limit] = match amounts.map(size) {
            [growth, limit] if growth == limit => amounts.map(|bytes| counted(bytes, "byte")),
            rounded => rounded,
        };
        match self.doubt {
            _ if self.is_exceeded() => f.write_str("over the limit")?,
            Some(doubt) => write!(f, "cannot tell without --allow-incomplete, because {doubt}")?,
            None => f.write_str("within the limit")?,
        }
        write!(f, ": sites grew by {growth}, and the limit is {limit}")
    }
}
