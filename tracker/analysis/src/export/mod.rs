//! Snapshots and diffs as text, JSON, folded stacks and flamegraphs.

pub mod allocated;
pub mod escape;
#[cfg(feature = "flamegraph")]
pub mod flamegraph;
pub mod folded;
mod heaps;
pub mod json;
pub mod listing;
pub mod memory;
pub mod memory_estimate;
#[cfg(feature = "remote")]
pub mod metrics;
pub mod out_of_memory;
pub mod outcome;
#[cfg(feature = "remote")]
pub mod pprof;
pub mod sections;
pub mod style;
pub mod table;
pub mod text;
pub mod wording;

pub use self::escape::{printable, shortened};
use crate::diff::{Change, Pair, Relation};
use crate::frames::FrameTable;
use crate::graph::cycles::Cycle;
use crate::graph::lost::Losses;
use crate::graph::suspects::Suspect;
use crate::model::coverage::Coverage;
use crate::model::heap::HeapState;
use crate::types::{TypeDelta, TypeUsage};
use crate::usage::{Delta, Tally, Usage};

/// A snapshot's blocks and totals, which need no debug info.
#[derive(Clone, Copy)]
pub struct Overview<'a> {
    pub heap: &'a HeapState,
    pub coverage: Coverage,
    pub tally: &'a Tally,
}

/// What an export of a snapshot reads.
#[derive(Clone, Copy)]
pub struct SnapshotReport<'a> {
    pub overview: Overview<'a>,
    /// Has every stack of the tally.
    pub table: &'a FrameTable,
}

/// The analyses that the text and the JSON of a snapshot show besides its sites.
#[derive(Clone, Copy)]
pub struct SnapshotAnalyses<'a> {
    pub types: &'a [TypeUsage],
    /// The types of each generation.
    pub generations: [&'a [TypeUsage]; 4],
    pub advice: Option<&'a str>,
    pub holding: Option<ReferenceSummary<'a>>,
}

/// What a snapshot's references show.
#[derive(Clone, Copy)]
pub struct ReferenceSummary<'a> {
    pub incomplete: &'a [String],
    /// Whether an unreachable block is certainly lost.
    pub proves_loss: bool,
    pub losses: &'a Losses,
    pub suspects: &'a [Suspect],
    pub cycles: &'a [Cycle],
}

/// The analyses that the text and the JSON of a diff show besides its sites.
#[derive(Clone, Copy)]
pub struct DiffAnalyses<'a> {
    pub types: &'a [TypeDelta],
    pub holding: Option<ReferenceChange<'a>>,
}

/// What the references of two snapshots show.
#[derive(Clone, Copy)]
pub struct ReferenceChange<'a> {
    pub proves_loss: bool,
    pub unreachable: Delta,
    pub suspects: &'a [Suspect],
}

/// What an export of a diff reads.
#[derive(Clone, Copy)]
pub struct DiffReport<'a> {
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
        let Pair { before, after } = self.tables;
        after.advice.as_deref().or(before.advice.as_deref())
    }
}
