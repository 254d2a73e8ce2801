//! The change between two snapshots.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use heaplens_analysis::diff::{self, Change, Pair, Relation, Side};
use heaplens_analysis::export::extent::{self, Extent};
use heaplens_analysis::export::{self, DiffInsight, DiffReport, GrowthHolding, refusal};
use heaplens_analysis::frames::FrameTable;
use heaplens_analysis::graph::suspects;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::types::{self, TypeDelta};
use heaplens_analysis::usage::Tally;
use heaplens_recorder::record::own_memory;

use crate::own::{self, Lazy};
use crate::site::SiteList;
use crate::{Error, SiteChange, Snapshot, Suspect, TypeChange};

/// What changed between two snapshots. [`Snapshot::diff`] makes one.
///
/// `{}` prints the ten sites that grew most, `{:.30}` thirty, and `{:#}` every frame of each.
/// A diff keeps both snapshots alive.
///
/// ```
/// # use with_tracker as _;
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
    types: Lazy<Vec<TypeDelta>>,
    /// Indexed as `types`.
    changes_of_types: Lazy<Vec<Lazy<Vec<Change>>>>,
    suspects: Lazy<Vec<suspects::Suspect>>,
}

impl Diff {
    /// The net change in live bytes.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _buffer = vec![0u8; 500];
    /// assert_eq!(heaplens::snapshot().diff(&before).bytes(), 500);
    /// ```
    pub fn bytes(&self) -> i64 {
        let bytes = self.0.snapshots.map(Snapshot::bytes);
        bytes.after as i64 - bytes.before as i64
    }

    /// The net change in live blocks.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let rows = vec![vec![0u8; 10]; 3];
    /// let before = heaplens::snapshot();
    /// drop(rows);
    /// assert_eq!(heaplens::snapshot().diff(&before).blocks(), -4);
    /// ```
    pub fn blocks(&self) -> i64 {
        let blocks = self.0.snapshots.map(Snapshot::blocks);
        blocks.after as i64 - blocks.before as i64
    }

    /// The sites whose live bytes or blocks changed, from the largest growth in bytes to the
    /// largest fall.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).sites().map(|site| site.bytes()).eq([20_000, -50_000]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        self.changes()
            .iter()
            .map(|change| SiteChange::new(self, change))
    }

    /// The same sites, from the largest growth in blocks to the largest fall.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _large = vec![0u8; 10_000];
    /// let _small: [Box<u8>; 50] = std::array::from_fn(|_| Box::new(0));
    /// let diff = heaplens::snapshot().diff(&before);
    /// assert!(diff.sites_by_blocks().map(|site| site.blocks()).eq([50, 1]));
    /// ```
    pub fn sites_by_blocks(&self) -> impl ExactSizeIterator<Item = SiteChange<'_>> + Clone {
        let changes = self.0.changes_by_blocks.get_or(|| {
            let mut changes = self.changes().to_vec();
            changes.sort_by_key(|change| Reverse(change.delta().blocks));
            changes
        });
        changes.iter().map(|change| SiteChange::new(self, change))
    }

    /// The types whose live bytes or blocks changed, from the largest growth in bytes to the
    /// largest fall. The first call reads the debug info.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).types().map(|ty| ty.blocks()).eq([100, -1]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = TypeChange<'_>> + Clone {
        let changes = self.type_changes().iter().enumerate();
        changes.map(|(index, change)| TypeChange::new(self, index, change))
    }

    /// The few holders that grew the most, largest growth first. Empty unless both snapshots have
    /// references.
    ///
    /// ```
    /// # use with_tracker as _;
    /// # if cfg!(not(target_os = "linux")) { return Ok(()); }
    /// static LOG: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
    ///
    /// let capture = heaplens::Capture::new().references(true);
    /// let before = capture.take()?;
    /// LOG.lock().unwrap().resize(1000, "x".repeat(100));
    /// let diff = capture.take()?.diff(&before);
    /// assert_eq!(diff.suspects().next().unwrap().growth(), Some(diff.bytes()));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn suspects(&self) -> impl ExactSizeIterator<Item = Suspect<'_>> + Clone {
        self.suspect_list().iter().map(Suspect)
    }

    /// Displays how the process's memory, its address map and its counters changed, as
    /// [`Snapshot::memory`] shows them.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let before = heaplens::snapshot();
    /// let _table = vec![1u8; 5_000_000];
    /// let text = heaplens::snapshot().diff(&before).memory().to_string();
    /// assert!(text.lines().any(|line| line.contains("Rust heap") && line.contains("+5.00 MB")));
    /// ```
    #[must_use]
    pub fn memory(&self) -> impl fmt::Display + '_ {
        let Pair { before, after } = self.0.snapshots.map(|it| it.state().process.as_deref());
        fmt::from_fn(move |f| {
            own::display_within(f, self.bytes_to_describe(), |style| {
                export::memory::text(Some(before), after, style.all_frames)
            })
        })
    }

    /// The change in one heap alone. See [`Snapshot::heap`].
    ///
    /// ```
    /// # use with_tracker as _;
    /// static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
    ///
    /// let before = heaplens::snapshot();
    /// let (chunk, _other) = (vec![0u8; 4096], vec![0u8; 500]);
    /// ARENA.allocated(chunk.as_ptr(), 64);
    /// assert_eq!(heaplens::snapshot().diff(&before).heap("arena").bytes(), 64);
    /// ```
    #[must_use]
    pub fn heap(&self, name: impl AsRef<str>) -> Diff {
        let name = name.as_ref();
        let Pair { before, after } = self.0.snapshots.map(|snapshot| snapshot.heap(name));
        after.diff(&before)
    }

    /// The blocks that were allocated between the two snapshots and are live in the later one.
    /// Unlike in a net change, no free of an older block can hide them.
    ///
    /// `None` if the snapshots are of different runs, or were diffed in reverse order.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let old = vec![0u8; 1000];
    /// let before = heaplens::snapshot();
    /// drop(old);
    /// let _leaked = vec![0u8; 1000].leak();
    /// let diff = heaplens::snapshot().diff(&before);
    /// assert_eq!((diff.bytes(), diff.survivors().unwrap().bytes()), (0, 1000));
    /// ```
    pub fn survivors(&self) -> Option<Snapshot> {
        let epoch = self.earlier_epoch()?;
        let coverage = Coverage {
            born_after: Some(epoch),
            ..Coverage::default()
        };
        Some(
            self.0
                .snapshots
                .after
                .subset(coverage, |block| block.epoch > epoch),
        )
    }

    /// Writes an SVG flamegraph of the change in bytes: growth in red, beside what was freed in
    /// blue. An empty diff gives a picture that says so.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// after.diff(&before).write_flamegraph("grew.svg")?;
    /// assert!(std::fs::read_to_string("grew.svg").unwrap().contains("shop::open_session"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or if the process's limit on memory leaves too little. An
    /// existing file is then left as it was.
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<std::path::Path>) -> Result<(), Error> {
        self.require_room_to(Extent::to_draw)?;
        own::write_file(path.as_ref(), || export::flamegraph::diff(self.report()))
    }

    /// Differential folded stacks of the sites that changed: `root;caller;leaf BEFORE AFTER`, in
    /// bytes.
    ///
    /// If the process's limit on memory leaves too little, it is one line that starts with `# `.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).to_folded().lines().any(|line| line.ends_with(" 0 20000")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_folded(&self) -> String {
        own::string_or(refusal::COMMENT, &|| {
            self.require_room_to(Extent::to_fold)?;
            Ok(export::folded::diff(self.report()))
        })
    }

    /// The totals, changed sites and types, survivors, suspects and frames as JSON.
    ///
    /// If the process's limit on memory leaves too little, it is an object whose one key is `error`.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).to_json().contains("-30000"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_json(&self) -> String {
        own::string_or(refusal::JSON, &|| {
            own::require_room(self.bytes_to_report())?;
            let (report, insight) = (self.report(), self.insight());
            let rest = self.bytes_to_describe() + extent::to_list_rows(insight.types.len());
            own::require_room_for(&|| Extent::of_diff(report).to_list() + rest)?;
            Ok(export::json::diff(report, insight))
        })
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
                types: Lazy::default(),
                changes_of_types: Lazy::default(),
                suspects: Lazy::default(),
            }))
        })
    }

    fn bytes_to_report(&self) -> u64 {
        let bytes = self.0.snapshots.map(Snapshot::bytes_to_report);
        bytes.before + bytes.after
    }

    fn bytes_to_describe(&self) -> u64 {
        let bytes = self
            .0
            .snapshots
            .map(|it| extent::to_describe(it.state().process.as_deref()));
        bytes.before + bytes.after
    }

    /// Fails unless there is room to name the changes, and then to write them at this `cost`.
    fn require_room_to(&self, cost: fn(&Extent) -> u64) -> Result<(), Error> {
        own::require_room(self.bytes_to_report())?;
        own::require_room_for(&|| cost(&Extent::of_diff(self.report())))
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

    fn have_references(&self) -> bool {
        self.0.snapshots.before.has_references() && self.0.snapshots.after.has_references()
    }

    fn type_changes(&self) -> &[TypeDelta] {
        self.0.types.get_or(|| {
            let snapshots = &self.0.snapshots;
            if self.have_references() {
                return types::changes(snapshots.map(|it| it.by_type(None)));
            }
            // By stack on both sides, or a block that tracing typed better would seem to change.
            let changed: Option<HashSet<_>> = (self.0.relation == Relation::SameRun)
                .then(|| self.changes().iter().map(|it| it.stack).collect());
            let is_wanted = |stack| changed.as_ref().is_none_or(|it| it.contains(&stack));
            let types = snapshots.map(|it| it.by_type_of_stack(is_wanted));
            types::changes(types.map(Vec::as_slice))
        })
    }

    /// Each is on a side where its stack holds a block.
    pub(crate) fn changes_of_type(&self, index: usize) -> &[Change] {
        let types = self.type_changes();
        let all = self
            .0
            .changes_of_types
            .get_or(|| types.iter().map(|_| Lazy::default()).collect::<Vec<_>>());
        all[index].get_or(|| {
            let tallies = types[index].tallies.map(|tally| tally);
            if self.0.relation != Relation::SameRun {
                return diff::by_name(tallies, self.tables(), self.0.relation);
            }
            let mut changes = diff::by_stack(tallies, Side::After);
            for change in changes.iter_mut().filter(|it| it.usage.after.blocks == 0) {
                change.side = Side::Before;
            }
            changes
        })
    }

    fn suspect_list(&self) -> &[suspects::Suspect] {
        let Pair { before, after } = &self.0.snapshots;
        let find = || after.suspects_since(Some(before.weighed()?));
        self.0.suspects.get_or(|| find().unwrap_or_default())
    }

    fn insight(&self) -> DiffInsight<'_> {
        let Pair { before, after } = &self.0.snapshots;
        let holding = || {
            let unreachable = |it: &Snapshot| Some(it.unheld()?.unreachable());
            Some(GrowthHolding {
                unreachable: unreachable(after)?.minus(unreachable(before)?),
                proves_loss: before.proves_loss() && after.proves_loss(),
                suspects: self.suspect_list(),
            })
        };
        DiffInsight {
            types: self.type_changes(),
            holding: self.have_references().then(holding).flatten(),
        }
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
        own::display_within(f, self.bytes_to_report(), |style| {
            export::text::diff(self.report(), self.insight(), style)
        })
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
