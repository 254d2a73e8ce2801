//! The live heap at one moment.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::analysis::frames::FrameTable;
use crate::analysis::usage::{StackUsage, Tally};
use crate::export::{self, Overview, SnapshotReport};
use crate::model::coverage::Coverage;
use crate::model::file::{self, Stored};
use crate::model::heap::HeapState;
use crate::model::names::Names;
use crate::model::stacks::StackId;
use crate::own::{self, Lazy};
use crate::record::own_memory;
use crate::site::SiteList;
use crate::{Diff, Error, Gaps, Instance, Site, Thread, debuginfo};

/// The blocks that were live at one moment, and the stacks that allocated them.
///
/// `{}` prints the ten largest sites, `{:.30}` thirty, and `{:#}` every frame of each. Cloning is
/// cheap, and a snapshot's own memory never shows in another.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// let table = vec![0u8; 1 << 20];
/// let heap = heaplens::snapshot();
/// println!("{heap}");
/// assert_eq!(heap.sites().next().unwrap().bytes(), 1 << 20);
///
/// # let path = std::env::temp_dir().join(format!("doc-{}.heaplens", std::process::id()));
/// heap.save(&path)?;
/// assert_eq!(heaplens::Snapshot::load(&path)?.bytes(), heap.bytes());
/// # std::fs::remove_file(&path).unwrap();
/// # drop(table);
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(Arc<Inner>);

struct Inner {
    heap: HeapState,
    coverage: Coverage,
    /// The names from its file. Without them, the stacks are this process's.
    stored_names: Option<Arc<Names>>,
    tally: Lazy<Tally>,
    live_frames: Lazy<FrameTable>,
    all_sites: Lazy<Vec<StackUsage>>,
    all_frames: Lazy<FrameTable>,
}

impl Snapshot {
    /// The bytes that were live, as the program requested them.
    pub fn bytes(&self) -> u64 {
        self.tally().total.bytes
    }

    /// How many blocks were live.
    pub fn blocks(&self) -> u64 {
        self.0.heap.blocks.len() as u64
    }

    /// The name given with [`Capture::label`](crate::Capture::label).
    pub fn label(&self) -> Option<&str> {
        self.0.heap.label.as_deref()
    }

    /// What the tracker knows that it missed.
    pub fn gaps(&self) -> Gaps {
        Gaps(self.0.heap.gaps)
    }

    /// The stacks that hold live blocks, largest first.
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.tally()
            .sites
            .iter()
            .map(|&usage| Site::new(self, SiteList::Live, usage))
    }

    /// Every stack that has ever allocated, also those that hold nothing now. The largest
    /// [`total_bytes`](Site::total_bytes) comes first.
    pub fn all_sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.all_site_usage()
            .iter()
            .map(|&usage| Site::new(self, SiteList::All, usage))
    }

    /// Every live block, by ascending address.
    pub fn instances(&self) -> impl ExactSizeIterator<Item = Instance<'_>> + Clone {
        self.0
            .heap
            .blocks
            .iter()
            .map(|block| Instance::new(self, block))
    }

    /// The threads that have used the allocator and are running or own a live block, and their
    /// ancestors. The oldest comes first.
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Thread<'_>> + Clone {
        let threads = &self.0.heap.threads;
        threads.iter().map(|thread| Thread::new(threads, thread))
    }

    /// What changed from `earlier` to this snapshot. The two may be of different runs or builds.
    #[must_use]
    pub fn diff(&self, earlier: &Snapshot) -> Diff {
        Diff::new(earlier, self)
    }

    /// Writes the snapshot to a file that opens without the program. It holds names and
    /// addresses, but nothing of what is in the blocks.
    ///
    /// # Errors
    ///
    /// If the file cannot be written or would pass a limit of the format. An existing file is
    /// then left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        own::write_file(path.as_ref(), || {
            file::encode(
                &self.0.heap,
                self.0.coverage,
                &self.names(&self.all_stacks()),
            )
        })
    }

    /// Reads a file that [`save`](Self::save) wrote. This needs no tracker.
    ///
    /// # Errors
    ///
    /// If the file is unreadable, truncated, corrupt, not a snapshot, of a newer format or past a
    /// limit of the format.
    pub fn load(path: impl AsRef<Path>) -> Result<Snapshot, Error> {
        let path = path.as_ref();
        own_memory(|| file::load(path).map(Self::from_stored))
            .map_err(|cause| Error::load(path, cause))
    }

    /// Writes an SVG flamegraph in which width is live bytes.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. An existing file is then left as it was.
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        own::write_file(path.as_ref(), || {
            export::flamegraph::snapshot(self.report())
        })
    }

    /// Folded stacks for other flamegraph tools: a line `root;caller;leaf BYTES` for each stack.
    pub fn to_folded(&self) -> String {
        own::string(|| export::folded::snapshot(self.report()))
    }

    /// The totals, threads, sites and frames as JSON.
    pub fn to_json(&self) -> String {
        own::string(|| export::json::snapshot(self.report()))
    }
}

/// Whatever allocates here, other than through `Lazy`, must be called inside `own_memory`.
impl Snapshot {
    fn new(heap: HeapState, coverage: Coverage, stored_names: Option<Arc<Names>>) -> Self {
        Self(Arc::new(Inner {
            heap,
            coverage,
            stored_names,
            tally: Lazy::default(),
            live_frames: Lazy::default(),
            all_sites: Lazy::default(),
            all_frames: Lazy::default(),
        }))
    }

    pub(crate) fn of_this_process(heap: HeapState) -> Self {
        Self::new(heap, Coverage::Process, None)
    }

    pub(crate) fn from_stored(stored: Stored) -> Self {
        Self::new(stored.heap, stored.coverage, Some(Arc::new(stored.names)))
    }

    /// The part of this snapshot that was allocated after the one with this epoch.
    pub(crate) fn born_after(&self, epoch: u32) -> Self {
        let epoch = match self.0.coverage {
            Coverage::Process => epoch,
            Coverage::BornAfter(already) => epoch.max(already),
        };
        let heap = &self.0.heap;
        let part = HeapState {
            moment: heap.moment,
            label: heap.label.clone(),
            gaps: heap.gaps,
            blocks: heap
                .blocks
                .iter()
                .filter(|block| block.epoch > epoch)
                .copied()
                .collect(),
            owners: heap.owners.clone(),
            threads: heap.threads.clone(),
            scopes: heap.scopes.clone(),
            stacks: Arc::clone(&heap.stacks),
        };
        Self::new(
            part,
            Coverage::BornAfter(epoch),
            self.0.stored_names.clone(),
        )
    }

    pub(crate) fn state(&self) -> &HeapState {
        &self.0.heap
    }

    pub(crate) fn tally(&self) -> &Tally {
        self.0.tally.get_or(|| Tally::of(&self.0.heap))
    }

    pub(crate) fn overview(&self) -> Overview<'_> {
        Overview {
            heap: &self.0.heap,
            coverage: self.0.coverage,
            tally: self.tally(),
        }
    }

    /// The frames of the stacks in one list of sites.
    pub(crate) fn frames(&self, list: SiteList) -> &FrameTable {
        match list {
            SiteList::Live => self
                .0
                .live_frames
                .get_or(|| self.name(&Vec::from_iter(self.tally().stacks()))),
            SiteList::All => self.0.all_frames.get_or(|| self.name(&self.all_stacks())),
        }
    }

    pub(crate) fn name(&self, wanted: &[StackId]) -> FrameTable {
        FrameTable::new(&self.0.heap.stacks, &self.names(wanted), wanted)
    }

    fn names(&self, wanted: &[StackId]) -> Arc<Names> {
        match &self.0.stored_names {
            Some(names) => Arc::clone(names),
            None if wanted.is_empty() => Arc::default(),
            None => Arc::new(debuginfo::names(&self.0.heap.stacks, wanted)),
        }
    }

    fn all_site_usage(&self) -> &[StackUsage] {
        self.0
            .all_sites
            .get_or(|| self.tally().with_emptied_sites(&self.0.heap.stacks))
    }

    fn all_stacks(&self) -> Vec<StackId> {
        self.all_site_usage()
            .iter()
            .map(|site| site.stack)
            .collect()
    }

    pub(crate) fn report(&self) -> SnapshotReport<'_> {
        SnapshotReport {
            overview: self.overview(),
            table: self.frames(SiteList::Live),
        }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display(f, |style| export::text::snapshot(self.report(), style))
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("label", &self.label())
            .field("bytes", &self.bytes())
            .field("blocks", &self.blocks())
            .finish_non_exhaustive()
    }
}
