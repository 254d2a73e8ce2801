//! Taking snapshots, comparing them, and reading what they hold.

pub(crate) mod budget;
mod capture;
mod capture_lock;
mod churn;
mod diff;
mod frame;
mod heaps;
mod holders;
mod instance;
mod missed;
mod peak;
mod site;
mod tasks;
mod types;
mod waste;

use std::fmt;
use std::path::Path;

use heaplens_analysis::export::out_of_memory;
use heaplens_analysis::generations;
use heaplens_analysis::model::file;
use heaplens_analysis::snapshot::{DiffData, SiteList, SnapshotData};
use heaplens_inspect::THIS_PROCESS;
use heaplens_inspect::capture::memory_needs;
use heaplens_recorder::record::own_memory;

pub use self::capture::{Capture, snapshot};
pub(crate) use self::capture::{EndedTest, fill_levels, references_available};
pub use self::churn::{Churn, ChurnSite};
pub use self::diff::Diff;
pub use self::frame::Frame;
pub use self::heaps::{HeapUsage, Misuse};
pub use self::holders::{Cycle, Reference, ReferenceKind, RootPath, Suspect};
pub use self::instance::{Instance, Thread};
pub use self::missed::Gaps;
pub use self::peak::Peak;
pub use self::site::{Site, SiteChange};
pub use self::tasks::{Await, TaskChange, TaskGroup, TaskState, TaskVariable};
pub use self::types::{Generation, Type, TypeChange};
pub use self::waste::{Waste, WasteKind};
use crate::error::Cause;
use crate::{Counter, Error, render};

/// The blocks that were live at one moment, and the stacks that allocated them.
///
/// `{}` prints the ten largest sites and the largest types, after the suspects and lost blocks if
/// it has references. `{:.30}` prints thirty of each, and `{:#}` every frame. Cloning is cheap, and
/// a snapshot's own memory never shows in another.
///
/// ```
/// let table = vec![0u8; 1 << 20];
/// let heap = heaplens::snapshot();
/// println!("{heap}");
/// assert_eq!(heap.sites().next().unwrap().bytes(), 1 << 20);
///
/// # let _folder = with_tracker::ScratchFolder::enter();
/// heap.save("now.heaplens")?;
/// assert_eq!(heaplens::Snapshot::load("now.heaplens")?.bytes(), heap.bytes());
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(pub(crate) SnapshotData);

impl Snapshot {
    /// The bytes that were live, as the program requested them.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let (_table, heap) = heaplens::Scope::new().run(|| (vec![0u32; 250], heaplens::snapshot()));
    /// assert_eq!(heap.bytes(), 1000);
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.tally().total.bytes
    }

    /// How many blocks were live.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.blocks(), 63);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.0.block_count()
    }

    /// The name given with [`Capture::label`](crate::Capture::label).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert_eq!(heap.label(), Some("after 100 requests"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn label(&self) -> Option<&str> {
        self.0.state().label.as_deref()
    }

    /// What the tracker is known to have missed.
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(heaplens::snapshot().gaps().is_empty());
    /// ```
    pub fn gaps(&self) -> Gaps {
        Gaps(self.0.state().gaps)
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
        self.0.state().process.as_ref()?.counters.get(counter)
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
        fmt::from_fn(|f| render::display(f, |style| self.0.memory_text(style)))
    }

    /// The stacks that hold live blocks, largest first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.sites().map(|site| site.bytes()).eq([24_000, 3664, 300, 32, 32]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.0
            .tally()
            .sites
            .iter()
            .map(|&usage| Site::new(&self.0, SiteList::Live, usage))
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
        self.0
            .all_site_usage()
            .iter()
            .map(|&usage| Site::new(&self.0, SiteList::All, usage))
    }

    /// What made up the process's heap at its highest point so far. That point is found to within
    /// 64 KiB for each thread, and with one thread to within 0.4%.
    ///
    /// `None` for a named heap, if the heap is sampled, or if the file is from a heaplens that did not record it.
    ///
    /// ```
    /// # use with_tracker as _;
    /// drop(vec![0u8; 50_000_000]);
    /// assert!(heaplens::snapshot().peak().unwrap().bytes() >= 50_000_000);
    /// ```
    #[must_use]
    pub fn peak(&self) -> Option<Peak> {
        Peak::of(&self.0)
    }

    /// How often each stack of the process has allocated, and how its blocks ended. `None` if the
    /// heap is sampled, or the file lacks it.
    ///
    /// ```
    /// # use with_tracker as _;
    /// (0..10_000).for_each(|n| drop(Box::new(n)));
    /// let churn = heaplens::snapshot().churn().unwrap();
    /// assert_eq!(churn.sites().next().unwrap().temporary_allocations(), 10_000);
    /// ```
    #[must_use]
    pub fn churn(&self) -> Option<Churn> {
        Churn::of(&self.0)
    }

    /// Every live block, by ascending address.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.instances().filter(|block| block.size() == 800).count(), 30);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn instances(&self) -> impl ExactSizeIterator<Item = Instance<'_>> + Clone {
        self.0.instances().map(Instance)
    }

    /// The live blocks by type, largest first. The first call reads the debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.types().next().unwrap().name(), "Vec<u64>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type<'_>> + Clone {
        Type::all(&self.0, None)
    }

    /// The young, the middle-aged, the old and the large blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let old = heap.generations().find(|generation| generation.name() == "old").unwrap();
    /// assert_eq!(old.bytes(), 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn generations(&self) -> impl ExactSizeIterator<Item = Generation<'_>> + Clone {
        let all = generations::Generation::ALL.into_iter();
        let snapshot = &self.0;
        all.map(move |which| Generation { snapshot, which })
    }

    /// One line that says why types or field names are missing, and which setting gives more.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.type_advice(), None); // It was built with `debug = true`.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn type_advice(&self) -> Option<&str> {
        self.0.block_types().advice.as_deref()
    }

    /// Whether it was taken with [`Capture::references`](crate::Capture::references).
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.has_references());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn has_references(&self) -> bool {
        self.0.has_references()
    }

    /// The few holders that hold the most, largest first. Empty without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.suspects().map(|suspect| suspect.collection()).eq(["HashMap<u64, Session>"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn suspects(&self) -> impl ExactSizeIterator<Item = Suspect<'_>> + Clone {
        self.0.suspect_list().iter().map(Suspect)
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
        let snapshot = &self.0;
        (snapshot.cycle_list().iter()).map(move |cycle| Cycle { snapshot, cycle })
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
        let all = &self.0.state().threads;
        all.iter().map(|thread| Thread { all, thread })
    }

    /// Only the blocks that the heap `name` had handed out: one of [`heaps`](Self::heaps), or
    /// `"global"` for the global allocator's own. It is empty if no such heap has been used yet.
    ///
    /// If several crates have chosen the name, it means all those heaps, and `"crate::name"` one.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert_eq!((heap.heap("pages").bytes(), heap.heap("jars").bytes()), (1000, 30));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[must_use]
    pub fn heap(&self, name: impl AsRef<str>) -> Snapshot {
        Self(self.0.heap(name.as_ref()))
    }

    /// The heaps of custom allocators that have been used, and `native` if it is tracked.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert_eq!(heap.heaps().map(|usage| usage.cached_bytes()).sum::<u64>(), 3970);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn heaps(&self) -> impl ExactSizeIterator<Item = HeapUsage<'_>> + Clone {
        let (snapshot, heaps) = (&self.0, &self.0.state().stacks.heaps.list);
        heaps.iter().map(move |heap| HeapUsage { snapshot, heap })
    }

    /// Whether C's `malloc` was tracked, by [`track_native!`](crate::track_native).
    ///
    /// ```
    /// # use with_tracker as _;
    /// assert!(!heaplens::snapshot().tracks_native());
    /// ```
    pub fn tracks_native(&self) -> bool {
        self.0.state().stacks.heaps.tracks_native()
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
        Diff(DiffData::new(&earlier.0, &self.0))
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
        render::file(path.as_ref(), || self.0.file())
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
        // For the decompressor and one chunk. Decoding checks for the rest as it goes.
        THIS_PROCESS.require_memory(|| 1 << 20)?;
        own_memory(|| {
            let stored = file::load(path).map_err(|cause| Cause::Load(path.to_owned(), cause))?;
            if stored.listed.is_some() {
                memory_needs::for_parts(&stored.heap, 1).map_err(Error::capture)?;
            }
            Ok(Self(SnapshotData::from_stored(&THIS_PROCESS, stored)))
        })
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
        render::file(path.as_ref(), || self.0.flamegraph())
    }

    /// Writes an SVG flamegraph of who holds the live bytes: each box is drawn on top of the
    /// root or the type that holds it.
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
        render::file(path.as_ref(), || self.0.holder_flamegraph())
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
        render::string_or(out_of_memory::COMMENT, || self.0.folded())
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
        render::string_or(out_of_memory::JSON, || self.0.json())
    }

    /// A gzipped heap profile for `go tool pprof`, Pyroscope and Parca, with the live and the total
    /// bytes and blocks of each stack.
    ///
    /// Past 16,000 stacks or 4 MiB, the smallest stacks are added up as one. The totals stay exact.
    /// If the process's limit on memory leaves too little, the profile has only a comment.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.to_pprof().starts_with(&[0x1f, 0x8b])); // The signature of gzip.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[cfg(feature = "remote")]
    #[must_use]
    pub fn to_pprof(&self) -> Vec<u8> {
        render::bytes_or(&out_of_memory::profile(), || {
            self.0
                .pprof(heaplens_analysis::export::pprof::DefaultSampleType::Live)
        })
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |style| self.0.text(style))
    }
}

impl_debug!(Snapshot: label, bytes, blocks);
