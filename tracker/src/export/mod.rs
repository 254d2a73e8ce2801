//! Snapshots and diffs as text, JSON, folded stacks and flamegraphs.

mod escape;
#[cfg(feature = "flamegraph")]
pub(crate) mod flamegraph;
pub(crate) mod folded;
pub(crate) mod json;
mod listing;
pub(crate) mod outcome;
pub(crate) mod text;
pub(crate) mod wording;

use crate::analysis::diff::{Change, Pair, Relation};
use crate::analysis::frames::FrameTable;
use crate::analysis::usage::{Delta, Tally, Usage};
use crate::model::coverage::Coverage;
use crate::model::heap::HeapState;

pub(crate) use self::escape::{printable, shortened};

/// A snapshot, as far as it is known without names.
#[derive(Clone, Copy)]
pub(crate) struct Overview<'a> {
    pub heap: &'a HeapState,
    pub coverage: Coverage,
    pub tally: &'a Tally,
}

/// What an export of a snapshot reads.
#[derive(Clone, Copy)]
pub(crate) struct SnapshotReport<'a> {
    pub overview: Overview<'a>,
    /// Has every stack of the tally.
    pub table: &'a FrameTable,
}

/// What an export of a diff reads.
#[derive(Clone, Copy)]
pub(crate) struct DiffReport<'a> {
    pub overviews: Pair<Overview<'a>>,
    pub relation: Relation,
    pub changes: &'a [Change],
    /// The blocks born between the two snapshots that still live, where that is known.
    pub survivors: Option<&'a Tally>,
    /// Have the stacks of the changes on their side, and `after` those of the survivors.
    pub tables: Pair<&'a FrameTable>,
}

impl DiffReport<'_> {
    fn delta(&self) -> Delta {
        let totals: Pair<Usage> = self.overviews.map(|overview| overview.tally.total);
        totals.after.minus(totals.before)
    }

    fn advice(&self) -> Option<&str> {
        self.tables
            .after
            .advice
            .as_deref()
            .or(self.tables.before.advice.as_deref())
    }
}
