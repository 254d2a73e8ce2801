//! The change between two snapshots.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use crate::analysis::diff::{self, Change, Pair, Relation};
use crate::analysis::frames::FrameTable;
use crate::analysis::usage::Tally;
use crate::export::{self, DiffReport};
use crate::own::{self, Lazy};
use crate::record::own_memory;
use crate::site::SiteList;
use crate::{SiteChange, Snapshot};

/// What changed between two snapshots. [`Snapshot::diff`] makes one.
///
/// `{}` prints the ten sites that grew most, `{:.30}` thirty, and `{:#}` every frame of each.
/// A diff keeps both snapshots alive.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// let old = vec![0u8; 1000];
/// let before = heaplens::snapshot();
/// drop(old);
/// let new = vec![0u8; 600];
/// let diff = heaplens::snapshot().diff(&before);
///
/// assert_eq!((diff.bytes(), diff.blocks()), (-400, 0));
/// assert!(diff.sites().map(|site| site.bytes()).eq([600, -1000]));
/// assert_eq!(diff.survivors().unwrap().bytes(), 600);
/// println!("{diff}");
/// # drop(new);
/// ```
#[derive(Clone)]
pub struct Diff(Arc<Inner>);

struct Inner {
    snapshots: Pair<Snapshot>,
    relation: Relation,
    changes: Lazy<Vec<Change>>,
    changes_by_blocks: Lazy<Vec<Change>>,
    survivors: Lazy<Tally>,
    /// Within one run, the frames of the changed and the surviving stacks.
    frames: Lazy<FrameTable>,
}

impl Diff {
    /// The net change in live bytes.
    pub fn bytes(&self) -> i64 {
        let bytes = self.0.snapshots.map(Snapshot::bytes);
        bytes.after as i64 - bytes.before as i64
    }

    /// The net change in live blocks.
    pub fn blocks(&self) -> i64 {
        let blocks = self.0.snapshots.map(Snapshot::blocks);
        blocks.after as i64 - blocks.before as i64
    }

    /// The sites whose live bytes or blocks changed, from the largest growth in bytes to the
    /// largest fall.
    pub fn sites(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        self.changes()
            .iter()
            .map(|change| SiteChange::new(self, change))
    }

    /// The same sites, from the largest growth in blocks to the largest fall.
    pub fn sites_by_blocks(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        let changes = self.0.changes_by_blocks.get_or(|| {
            let mut changes = self.changes().to_vec();
            changes.sort_by_cached_key(|change| Reverse(change.delta().blocks));
            changes
        });
        changes.iter().map(|change| SiteChange::new(self, change))
    }

    /// The blocks that were allocated between the two snapshots and are live in the later one.
    /// Unlike in a net change, no free of an older block can hide them.
    ///
    /// `None` if the snapshots are of different runs, or were diffed in reverse order.
    pub fn survivors(&self) -> Option<Snapshot> {
        let epoch = self.earlier_epoch()?;
        Some(own_memory(|| self.0.snapshots.after.born_after(epoch)))
    }

    /// Writes an SVG flamegraph of the change in bytes: growth in red, beside what was freed in
    /// blue. An empty diff gives a picture that says so.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. An existing file is then left as it was.
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<std::path::Path>) -> Result<(), crate::Error> {
        own::write_file(path.as_ref(), || export::flamegraph::diff(self.report()))
    }

    /// Differential folded stacks of the sites that changed: `root;caller;leaf BEFORE AFTER`, in
    /// bytes.
    pub fn to_folded(&self) -> String {
        own::string(|| export::folded::diff(self.report()))
    }

    /// The totals, changed sites, survivors and frames as JSON.
    pub fn to_json(&self) -> String {
        own::string(|| export::json::diff(self.report()))
    }
}

impl Diff {
    pub(crate) fn new(before: &Snapshot, after: &Snapshot) -> Self {
        own_memory(|| {
            let snapshots = Pair {
                before: before.clone(),
                after: after.clone(),
            };
            Self(Arc::new(Inner {
                relation: diff::relation(snapshots.map(Snapshot::state)),
                snapshots,
                changes: Lazy::default(),
                changes_by_blocks: Lazy::default(),
                survivors: Lazy::default(),
                frames: Lazy::default(),
            }))
        })
    }

    pub(crate) fn snapshots(&self) -> &Pair<Snapshot> {
        &self.0.snapshots
    }

    /// The epoch of the first snapshot, if the second followed it in the same run.
    fn earlier_epoch(&self) -> Option<u32> {
        let epochs = self
            .0
            .snapshots
            .map(|snapshot| snapshot.state().moment.epoch);
        (self.0.relation == Relation::SameRun && epochs.before <= epochs.after)
            .then_some(epochs.before)
    }

    fn changes(&self) -> &[Change] {
        self.0.changes.get_or(|| {
            let snapshots = &self.0.snapshots;
            let tallies = snapshots.map(Snapshot::tally);
            match self.0.relation {
                Relation::SameRun => {
                    diff::by_stack(tallies, diff::later(snapshots.map(Snapshot::state)))
                }
                relation => diff::by_name(tallies, self.tables(), relation),
            }
        })
    }

    fn survivor_tally(&self) -> Option<&Tally> {
        let epoch = self.earlier_epoch()?;
        Some(
            self.0
                .survivors
                .get_or(|| Tally::born_after(self.0.snapshots.after.state(), epoch)),
        )
    }

    pub(crate) fn tables(&self) -> Pair<&FrameTable> {
        let snapshots = &self.0.snapshots;
        if self.0.relation != Relation::SameRun {
            return snapshots.map(|snapshot| snapshot.frames(SiteList::Live));
        }
        let table = self.0.frames.get_or(|| {
            let mut wanted: Vec<_> = self.changes().iter().map(|change| change.stack).collect();
            wanted.extend(self.survivor_tally().into_iter().flat_map(Tally::stacks));
            snapshots
                .get(diff::later(snapshots.map(Snapshot::state)))
                .name(&wanted)
        });
        Pair {
            before: table,
            after: table,
        }
    }

    pub(crate) fn report(&self) -> DiffReport<'_> {
        DiffReport {
            overviews: self.0.snapshots.map(Snapshot::overview),
            relation: self.0.relation,
            changes: self.changes(),
            survivors: self.survivor_tally(),
            tables: self.tables(),
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display(f, |style| export::text::diff(self.report(), style))
    }
}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Diff")
            .field("bytes", &self.bytes())
            .field("blocks", &self.blocks())
            .finish_non_exhaustive()
    }
}
