//! The live heap at one moment.

mod heaps;
mod inner;
#[cfg(feature = "remote")]
mod pprof;
mod traced;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::inner::{Inner, References};
use crate::analysis::generations;
use crate::holders::{Cycle, Suspect};
use crate::model::file;
use crate::record::own_memory;
use crate::site::SiteList;
use crate::{Counter, Diff, Error, Gaps, Generation, Instance, Site, Thread, Type, export, own};

/// The blocks that were live at one moment, and the stacks that allocated them.
///
/// `{}` prints the ten largest sites and the largest types, after the suspects and lost blocks if
/// it has references. `{:.30}` prints thirty of each, and `{:#}` every frame. Cloning is cheap, and
/// a snapshot's own memory never shows in another.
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

impl Snapshot {
    /// The bytes that were live, as the program requested them.
    pub fn bytes(&self) -> u64 {
        self.tally().total.bytes
    }

    /// How many blocks were live.
    pub fn blocks(&self) -> u64 {
        match self.0.heap.gaps.sample_interval {
            0 => self.0.heap.blocks.len() as u64,
            _ => self.tally().total.blocks,
        }
    }

    /// The name given with [`Capture::label`](crate::Capture::label).
    pub fn label(&self) -> Option<&str> {
        self.0.heap.label.as_deref()
    }

    /// What the tracker knows that it missed.
    pub fn gaps(&self) -> Gaps {
        Gaps(self.0.heap.gaps)
    }

    /// A figure of the whole process or its machine when the snapshot was taken. `None` if the
    /// system does not give it.
    pub fn counter(&self, counter: Counter) -> Option<u64> {
        self.0.heap.process.as_ref()?.counters.get(counter)
    }

    /// Displays where the whole process's memory was (heaps, allocator slack, stacks, mappings,
    /// code, files), its address map by module, and every counter. `{:#}` lists each region.
    #[must_use]
    pub fn memory(&self) -> impl fmt::Display + '_ {
        let process = self.0.heap.process.as_deref();
        fmt::from_fn(move |f| {
            own::display(f, |style| {
                export::memory::text(None, process, style.all_frames)
            })
        })
    }

    /// The stacks that hold live blocks, largest first.
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.tally()
            .sites
            .iter()
            .map(|&usage| Site::new(self, SiteList::Live, usage))
    }

    /// Every stack that has ever allocated, also those that hold nothing now. The largest
    /// [`allocated_bytes`](Site::allocated_bytes) comes first.
    pub fn all_sites(&self) -> impl ExactSizeIterator<Item = Site<'_>> + Clone {
        self.all_site_usage()
            .iter()
            .map(|&usage| Site::new(self, SiteList::All, usage))
    }

    /// Every live block, by ascending address.
    pub fn instances(&self) -> impl ExactSizeIterator<Item = Instance<'_>> + Clone {
        (0..self.0.heap.blocks.len()).map(|index| Instance::new(self, index))
    }

    /// The live blocks by type, largest first. The first call reads the debug info.
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type<'_>> + Clone {
        Type::all(self, None)
    }

    /// The young, the middle-aged, the old and the large blocks.
    pub fn generations(&self) -> impl ExactSizeIterator<Item = Generation<'_>> + Clone {
        let all = generations::Generation::ALL.into_iter();
        all.map(|which| Generation::new(self, which))
    }

    /// One line that says why types or field names are missing, and which setting gives more.
    pub fn type_advice(&self) -> Option<&str> {
        self.block_types().advice.as_deref()
    }

    /// Whether it was taken with [`Capture::references`](crate::Capture::references).
    pub fn has_references(&self) -> bool {
        !matches!(self.0.references, References::None)
    }

    /// The few holders that hold the most, largest first. Empty without references.
    pub fn suspects(&self) -> impl ExactSizeIterator<Item = Suspect<'_>> + Clone {
        self.suspect_list().iter().map(Suspect)
    }

    /// The cycles of `Rc`s and `Arc`s: first those that nothing holds, then the largest. Empty
    /// without references.
    pub fn cycles(&self) -> impl ExactSizeIterator<Item = Cycle<'_>> + Clone {
        self.cycle_list().iter().map(|it| Cycle::new(self, it))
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

    /// Writes the snapshot to a file that opens without the program. It holds names, types and
    /// references, but nothing of what is in the blocks unless [`contents`](crate::Capture::contents)
    /// were asked for.
    ///
    /// # Errors
    ///
    /// If the file cannot be written or would pass a limit of the format. An existing file is
    /// then left as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        own::write_file(path.as_ref(), || self.encode())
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

    /// Writes an SVG flamegraph of who holds the live bytes: each box stands on the root or the
    /// type that holds it.
    ///
    /// # Errors
    ///
    /// If the snapshot has no references, or the file cannot be written.
    #[cfg(feature = "flamegraph")]
    pub fn write_holder_flamegraph(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let not_captured = || Error::references(crate::error::NoReferences::NotCaptured);
        let weighed = self.weighed().ok_or_else(not_captured)?;
        own::write_file(path.as_ref(), || {
            export::flamegraph::holders(self.overview(), weighed)
        })
    }

    /// Folded stacks for other flamegraph tools: a line `root;caller;leaf BYTES` for each stack.
    #[must_use]
    pub fn to_folded(&self) -> String {
        own::string(|| export::folded::snapshot(self.report()))
    }

    /// The totals, threads, sites, types, generations, suspects and frames as JSON.
    #[must_use]
    pub fn to_json(&self) -> String {
        own::string(|| {
            export::json::snapshot(self.report(), self.insight(), self.retained_by_kind(None))
        })
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display(f, |style| {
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
