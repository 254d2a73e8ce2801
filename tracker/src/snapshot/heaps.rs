//! The named heaps of a snapshot, and their misuse.

use heaplens_analysis::model::heaps::{self, MisuseKind, NamedHeap};
use heaplens_analysis::snapshot::{SiteList, SnapshotData};

use super::Frame;

/// The figures of one custom allocator's heap, or of `native`. [`Snapshot::heaps`](super::Snapshot::heaps) lists them.
///
/// They are the whole process's, whatever the snapshot covers.
///
/// ```
/// # use with_tracker as _;
/// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
///
/// let memory = vec![0u8; 4096];
/// SLAB.allocated(memory.as_ptr(), 96);
/// let snapshot = heaplens::snapshot();
/// let slab = snapshot.heaps().next().unwrap();
/// assert_eq!((slab.used_bytes(), slab.cached_bytes(), slab.reserved_bytes()), (96, 4000, 4096));
/// ```
#[derive(Clone, Copy)]
pub struct HeapUsage<'a> {
    pub(super) snapshot: &'a SnapshotData,
    pub(super) heap: &'a NamedHeap,
}

impl<'a> HeapUsage<'a> {
    /// Its name, as `crate::name` if several crates have chosen the same.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert!(heap.heaps().map(|usage| usage.name()).eq(["native", "pages", "jars"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    #[allow(clippy::misnamed_getters)] // The field `name` is not unique.
    pub fn name(&self) -> &'a str {
        &self.heap.title
    }

    /// The bytes that it had handed out.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!(jars.used_bytes(), heap.heap("jars").bytes());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn used_bytes(&self) -> u64 {
        self.heap.used_bytes
    }

    /// How many blocks it had handed out.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!(jars.used_blocks(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn used_blocks(&self) -> u64 {
        self.heap.used_blocks
    }

    /// The tracked memory that it held and had not handed out.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!(jars.cached_bytes(), 970);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn cached_bytes(&self) -> u64 {
        self.heap.cached_bytes
    }

    /// Used and cached bytes together.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!((jars.used_bytes(), jars.reserved_bytes()), (30, 1000));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn reserved_bytes(&self) -> u64 {
        self.heap.reserved_bytes()
    }

    /// The stacks at which its marks have contradicted each other so far.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let misused = heap.heaps().filter(|usage| usage.misuses().count() > 0);
    /// assert!(misused.map(|usage| usage.name()).eq(["jars"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn misuses(&self) -> impl Iterator<Item = Misuse<'a>> + Clone + use<'a> {
        let (snapshot, id) = (self.snapshot, self.heap.id);
        let all = snapshot.state().stacks.heaps.misuses_of(id);
        all.map(move |misuse| Misuse { snapshot, misuse })
    }
}

impl_debug!(HeapUsage<'_>: name, used_bytes, cached_bytes);

/// One stack at which a heap was misused. [`HeapUsage::misuses`] lists them.
///
/// ```
/// # use with_tracker as _;
/// static SLAB: heaplens::Heap = heaplens::Heap::named("slab");
///
/// let memory = vec![0u8; 4096];
/// SLAB.freed(memory.as_ptr());
/// let snapshot = heaplens::snapshot();
/// let misuse = snapshot.heaps().flat_map(|heap| heap.misuses()).next().unwrap();
/// assert_eq!((misuse.kind(), misuse.count()), (heaplens::MisuseKind::UnknownBlock, 1));
/// ```
#[derive(Clone, Copy)]
pub struct Misuse<'a> {
    snapshot: &'a SnapshotData,
    misuse: &'a heaps::Misuse,
}

impl<'a> Misuse<'a> {
    /// What was wrong.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!(jars.misuses().next().unwrap().kind(), heaplens::MisuseKind::UnknownBlock);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn kind(&self) -> MisuseKind {
        self.misuse.kind
    }

    /// How often it happened there.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// assert_eq!(jars.misuses().map(|misuse| misuse.count()).sum::<u64>(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn count(&self) -> u64 {
        self.misuse.count
    }

    /// The stack, innermost call first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let jars = heap.heaps().find(|usage| usage.name() == "jars").unwrap();
    /// let mut frames = jars.misuses().next().unwrap().frames();
    /// assert!(frames.any(|frame| frame.function() == Some("pantry::main")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.snapshot.frames(SiteList::Live), self.misuse.stack)
    }
}

impl_debug!(Misuse<'_>: kind, count);
