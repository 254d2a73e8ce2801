//! Whether a diff stays within `--fail-above`.

mod moved;

use std::fmt;

use heaplens::__private::data_of;
use heaplens::{Diff, Snapshot};
use heaplens_analysis::export::wording::counted;
use heaplens_analysis::export::wording::size;
use heaplens_analysis::snapshot::DiffData;
use serde_json::{Value, json};

use crate::exit::Exit;

pub struct Judgement {
    limit: u64,
    /// Of the sites that grew, so that only blocks like the new ones make up for them.
    growth: u64,
    /// Why the growth may be other than the diff says.
    doubt: Option<&'static str>,
}

impl Judgement {
    pub fn new(limit: u64, before: &Snapshot, after: &Snapshot, diff: &Diff) -> Self {
        let growth = growth(&DiffData::new(data_of(before), data_of(after)));
        let gaps = [before.gaps(), after.gaps()];
        let is_complete = gaps.iter().all(|it| it.is_empty())
            // Within a run, only what was missed between the two can hide growth.
            || (gaps[0] == gaps[1] && !gaps[0].is_paused() && diff.survivors().is_some());
        let doubt = if gaps.iter().any(|it| it.sample_interval().is_some()) {
            Some("the figures of a sampled heap are estimates")
        } else {
            (!is_complete).then_some("tracking was paused or missed blocks")
        };
        Self {
            limit,
            growth,
            doubt,
        }
    }

    /// Takes the diff at its word.
    pub fn without_doubt(self) -> Self {
        Self {
            doubt: None,
            ..self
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
    let gains = diff
        .changes()
        .iter()
        .map(|change| change.delta().bytes.max(0) as u64);
    let heaps = diff
        .snapshots()
        .map(|side| (side.state(), side.block_types()));
    let lost = diff.snapshots().map(|side| {
        let unheld = side.unheld().filter(|_| side.proves_loss())?;
        Some(unheld.unreachable().bytes)
    });
    // A lost block always counts, even if a similar one was freed.
    let lost = lost.after.zip(lost.before);
    let newly_lost = lost.map_or(0, |(after, before)| after.saturating_sub(before));
    gains
        .sum::<u64>()
        .min(moved::unmatched_bytes(heaps))
        .max(newly_lost)
}

impl fmt::Display for Judgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = [self.growth, self.limit];
        let [growth, limit] = match amounts.map(size) {
            [growth, limit] if growth == limit => amounts.map(|it| counted(it, "byte")),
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
