//! The live heap at one moment.

mod heaps;
mod inner;
#[cfg(feature = "remote")]
mod pprof;
mod traced;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use heaplens_analysis::export::extent::{self, Extent};
use heaplens_analysis::export::refusal;
use heaplens_analysis::model::file;
use heaplens_analysis::{export, generations};
use heaplens_inspect::capture::room;
use heaplens_recorder::record::own_memory;

use self::inner::{Inner, References};
use crate::holders::{Cycle, Suspect};
use crate::site::SiteList;
use crate::{Counter, Diff, Error, Gaps, Generation, Instance, Site, Thread, Type, own};

/// The blocks that were live at one moment, and the stacks that allocated them.
///
/// `{}` prints the ten largest sites and the largest types, after the suspects and lost blocks if
/// it has references. `{:.30}` prints thirty of each, and `{:#}` every frame. Cloning is cheap, and
/// a snapshot's own memory never shows in another.
///
/// ```
/// # use with_tracker as _;
/// let table = vec![0u8; 1 << 20];
/// let heap = heaplens::snapshot();
/// println!("{heap}");
/// assert_eq!(heap.sites().next().unwrap().bytes(), 1 << 20);
///
/// # let _folder = with_tracker::ScratchFolder::enter();
/// heap.save("now.heaplens")?;
/// assert_eq!(heaplens::Snapshot::load("now.heaplens")?.bytes(), heap.bytes());
/// # drop(table);
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(Arc<Inner>);

impl Snapshot {
    /// The bytes that were live, as the program requested them.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_table, heap) = heaplens::Scope::new().run(|| (vec![0u32; 250], heaplens::snapshot()));
    /// assert_eq!(heap.bytes(), 1000);
    /// ```
    pub fn bytes(&self) -> u64 {
        self.tally().total.bytes
    }

    /// How many blocks were live.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.blocks(), 63);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        match self.0.heap.gaps.sample_interval {
            0 => self.0.heap.blocks.len() as u64,
            _ => self.tally().total.blocks,
        }
    }

    /// The name given with [`Capture::label`](crate::Capture::label).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert_eq!(heap.label(), Some("after 100 requests"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn label(&self) -> Option<&str> {
        self.0.heap.label.as_deref()
    }

    /// What the tracker knows that it missed.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(heaplens::snapshot().gaps().is_empty());
    /// ```
    pub fn gaps(&self) -> Gaps {
        Gaps(self.0.heap.gaps)
    }

    /// A figure of the whole process or its machine when the snapshot was taken. `None` if the
    /// system does not give it.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let heap = heaplens::snapshot();
    /// assert_eq!(heap.counter(heaplens::Counter::HeapBytes), Some(heap.bytes()));
    /// ```
    pub fn counter(&self, counter: Counter) -> Option<u64> {
        self.0.heap.process.as_ref()?.counters.get(counter)
    }

    /// Displays where the whole process's memory was (heaps, allocator slack, stacks, mappings,
    /// code, files), its address map by module, and every counter. `{:#}` lists each region.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(heaplens::snapshot().memory().to_string().contains("Rust heap"));
    /// ```
    #[must_use]
    pub fn memory(&self) -> impl fmt::Display + '_ {
        let process = self.0.heap.process.as_deref();
        fmt::from_fn(move |f| {
            own::display_within(f, extent::to_describe(process), |style| {
                export::memory::text(None, process, style.all_frames)
            })
        })
    }

    /// The stacks that hold live blocks, largest first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.sites().map(|site| site.bytes()).eq([24_000, 3664, 300, 32, 32]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.tally()
            .sites
            .iter()
            .map(|&usage| Site::new(self, SiteList::Live, usage))
    }

    /// Every stack that has ever allocated, also those that hold nothing now. The largest
    /// [`allocated_bytes`](Site::allocated_bytes) comes first.
    ///
    /// ```
    /// # use with_tracker as _;
    /// drop(vec![0u8; 1_000_000]);
    /// let heap = heaplens::snapshot();
    /// let busiest = heap.all_sites().next().unwrap();
    /// assert_eq!((busiest.allocated_bytes(), busiest.bytes()), (1_000_000, 0));
    /// ```
    pub fn all_sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.all_site_usage()
            .iter()
            .map(|&usage| Site::new(self, SiteList::All, usage))
    }

    /// Every live block, by ascending address.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.instances().filter(|block| block.size() == 800).count(), 30);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn instances(&self) -> impl ExactSizeIterator<Item = Instance<'_>> + Clone {
        (0..self.0.heap.blocks.len()).map(|index| Instance::new(self, index))
    }

    /// The live blocks by type, largest first. The first call reads the debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.types().next().unwrap().name(), "Vec<u64>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type<'_>> + Clone {
        Type::all(self, None)
    }

    /// The young, the middle-aged, the old and the large blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let old = heap.generations().find(|it| it.name() == "old").unwrap();
    /// assert_eq!(old.bytes(), 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn generations(&self) -> impl ExactSizeIterator<Item = Generation<'_>> + Clone {
        let all = generations::Generation::ALL.into_iter();
        all.map(|which| Generation::new(self, which))
    }

    /// One line that says why types or field names are missing, and which setting gives more.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.type_advice(), None); // It was built with `debug = true`.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_advice(&self) -> Option<&str> {
        self.block_types().advice.as_deref()
    }

    /// Whether it was taken with [`Capture::references`](crate::Capture::references).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.has_references());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn has_references(&self) -> bool {
        !matches!(self.0.references, References::None)
    }

    /// The few holders that hold the most, largest first. Empty without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.suspects().map(|it| it.collection()).eq(["HashMap<u64, Session>"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn suspects(&self) -> impl ExactSizeIterator<Item = Suspect<'_>> + Clone {
        self.suspect_list().iter().map(Suspect)
    }

    /// The cycles of `Rc`s and `Arc`s: first those that nothing holds, then the largest. Empty
    /// without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.cycles().filter(|cycle| cycle.is_lost() == Some(true)).count(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn cycles(&self) -> impl ExactSizeIterator<Item = Cycle<'_>> + Clone {
        self.cycle_list().iter().map(|it| Cycle::new(self, it))
    }

    /// The threads that have used the allocator and are running or own a live block, and their
    /// ancestors. The oldest comes first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert_eq!(heap.threads().len(), 2);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn threads(&self) -> impl ExactSizeIterator<Item = Thread<'_>> + Clone {
        let threads = &self.0.heap.threads;
        threads.iter().map(|thread| Thread::new(threads, thread))
    }

    /// What changed from `earlier` to this snapshot. The two may be of different runs or builds.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert_eq!((after.diff(&before).bytes(), before.diff(&after).bytes()), (-30_000, 30_000));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn diff(&self, earlier: &Snapshot) -> Diff {
        Diff::new(earlier, self)
    }

    /// Writes the snapshot to a file that opens without the program. It holds names, types and
    /// references, but nothing of what is in the blocks unless [`contents`](crate::Capture::contents)
    /// were asked for.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heap.save("copy.heaplens")?;
    /// assert_eq!(heaplens::Snapshot::load("copy.heaplens")?.diff(&heap).sites().len(), 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be written or would pass a limit of the format, or if the process's limit
    /// on memory leaves too little. An existing file is then left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        own::require_room(self.bytes_to_report())?;
        own::write_file(path.as_ref(), || self.encode())
    }

    /// Reads a file that [`save`](Self::save) wrote. This needs no tracker.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.bytes(), 28_028);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file is unreadable, truncated, corrupt, not a snapshot, of a newer format or past a
    /// limit of the format, or if the process's limit on memory leaves too little.
    pub fn load(path: impl AsRef<Path>) -> Result<Snapshot, Error> {
        let path = path.as_ref();
        // For the decompressor and one chunk. Decoding tries the rest as it goes.
        own::require_room(1 << 20)?;
        let stored = own_memory(|| file::load(path)).map_err(|cause| Error::load(path, cause))?;
        if stored.listed.is_some() {
            own_memory(|| room::for_parts(&stored.heap, 1)).map_err(Error::capture)?;
        }
        Ok(own_memory(|| Self::from_stored(stored)))
    }

    /// Writes an SVG flamegraph in which width is live bytes.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heap.write_flamegraph("live.svg")?;
    /// assert!(std::fs::read_to_string("live.svg").unwrap().contains("club::log_in"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or if the process's limit on memory leaves too little. An
    /// existing file is then left as it was.
    #[cfg(feature = "flamegraph")]
    pub fn write_flamegraph(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.require_room_to(Extent::to_draw)?;
        own::write_file(path.as_ref(), || {
            export::flamegraph::snapshot(self.report())
        })
    }

    /// Writes an SVG flamegraph of who holds the live bytes: each box stands on the root or the
    /// type that holds it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heap.write_holder_flamegraph("holders.svg")?;
    /// assert!(std::fs::read_to_string("holders.svg").unwrap().contains("club::SESSIONS"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the snapshot has no references, and as [`write_flamegraph`](Self::write_flamegraph).
    #[cfg(feature = "flamegraph")]
    pub fn write_holder_flamegraph(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let not_captured = || Error::references(crate::error::NoReferences::NotCaptured);
        own::require_room(self.bytes_to_report())?;
        let weighed = self.weighed().ok_or_else(not_captured)?;
        own::require_room_for(&|| Extent::of_holders(weighed).to_draw())?;
        own::write_file(path.as_ref(), || {
            export::flamegraph::holders(self.overview(), weighed)
        })
    }

    /// Folded stacks for other flamegraph tools: a line `root;caller;leaf BYTES` for each stack.
    ///
    /// If the process's limit on memory leaves too little, it is one line that starts with `# `.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let folded = heap.to_folded();
    /// assert!(folded.lines().any(|line| line.contains(";club::log_in;") && line.ends_with(" 24000")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_folded(&self) -> String {
        own::string_or(refusal::COMMENT, &|| {
            self.require_room_to(Extent::to_fold)?;
            Ok(export::folded::snapshot(self.report()))
        })
    }

    /// The totals, threads, sites, types, generations, suspects and frames as JSON.
    ///
    /// If the process's limit on memory leaves too little, it is an object whose one key is `error`.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.to_json().contains("\"HashMap<u64, Session>\""));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn to_json(&self) -> String {
        own::string_or(refusal::JSON, &|| {
            own::require_room(self.bytes_to_report())?;
            let (insight, retained) = (self.insight(), self.retained_by_kind(None));
            let (table, sites) = (self.frames(SiteList::All), self.all_site_usage());
            let report = export::SnapshotReport {
                overview: self.overview(),
                table,
            };
            let rest = extent::to_describe(self.0.heap.process.as_deref())
                + extent::to_list_rows(insight.types.len() + self.0.heap.threads.len());
            own::require_room_for(&|| {
                Extent::of_stacks(table, &mut sites.iter().map(|it| it.stack)).to_list() + rest
            })?;
            Ok(export::json::snapshot(report, sites, insight, retained))
        })
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display_within(f, self.bytes_to_report(), |style| {
            export::text::snapshot(self.report(), self.insight(), style)
        })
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
