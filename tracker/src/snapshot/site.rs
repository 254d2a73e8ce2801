//! The stacks that allocate, in a snapshot and in a diff.

use heaplens_analysis::diff::Change;
use heaplens_analysis::frames::{FrameTable, is_truncated};
use heaplens_analysis::snapshot::{DiffData, SiteList, SnapshotData};
use heaplens_analysis::usage::{StackUsage, ever_allocated};

use super::{Frame, Instance, RootPath, Type};

/// One call stack, and the memory that it allocated.
///
/// Stacks are told apart by code address, so two calls on one line are two sites with totals of their own.
///
/// ```
/// # use with_tracker as _;
/// let mut page = Vec::new();
/// for _ in 0..3 {
///     page = vec![0u8; 100_000];
/// }
/// let heap = heaplens::snapshot();
/// let largest = heap.sites().next().unwrap();
/// assert_eq!((largest.bytes(), largest.allocated_bytes()), (100_000, 300_000));
/// for frame in largest.frames() {
///     println!("{frame}");
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Site<'a> {
    snapshot: &'a SnapshotData,
    list: SiteList,
    usage: StackUsage,
    /// If set, the site covers only the blocks of this type.
    only: Option<Type<'a>>,
}

impl<'a> Site<'a> {
    pub(crate) fn new(snapshot: &'a SnapshotData, list: SiteList, usage: StackUsage) -> Self {
        Self {
            snapshot,
            list,
            usage,
            only: None,
        }
    }

    pub(crate) fn of_type(mut self, only: Type<'a>) -> Self {
        self.only = Some(only);
        self
    }

    /// The bytes from this stack that were live.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.sites().map(|site| site.bytes()).sum::<u64>(), heap.bytes());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.usage.live.bytes
    }

    /// The blocks from this stack that were live.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.sites().next().unwrap().blocks(), 30);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.usage.live.blocks
    }

    /// The bytes that this stack had ever allocated. A `realloc` counts with its new size.
    ///
    /// ```
    /// # use with_tracker as _;
    /// (0..10).for_each(|_| drop(vec![0u8; 100_000]));
    /// assert_eq!(heaplens::snapshot().all_sites().next().unwrap().allocated_bytes(), 1_000_000);
    /// ```
    pub fn allocated_bytes(&self) -> u64 {
        ever_allocated(&self.snapshot.state().stacks, self.usage.stack).bytes
    }

    /// The blocks that this stack had ever allocated. A `realloc` counts as one.
    ///
    /// ```
    /// # use with_tracker as _;
    /// (0..1000).for_each(|_| drop(Box::new(0u8)));
    /// let heap = heaplens::snapshot();
    /// assert_eq!(heap.all_sites().map(|site| site.allocations()).max(), Some(1000));
    /// ```
    pub fn allocations(&self) -> u64 {
        ever_allocated(&self.snapshot.state().stacks, self.usage.stack).blocks
    }

    /// The name of the custom allocator's heap that its blocks are in, or `native`. `None` for the
    /// global allocator.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// assert_eq!(heap.heap("pages").sites().next().unwrap().heap_name(), Some("pages"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn heap_name(&self) -> Option<&'a str> {
        let heaps = &self.snapshot.state().stacks.heaps;
        heaps.title_of(self.usage.stack)
    }

    /// Whether frames are missing: the stack was too deep, or could not be unwound to its end.
    ///
    /// ```
    /// # use with_tracker as _;
    /// fn descend(depth: u32) -> Vec<u8> {
    ///     if depth == 0 { vec![0; 100_000] } else { std::hint::black_box(descend(depth - 1)) }
    /// }
    ///
    /// let _deep = descend(1000);
    /// assert!(heaplens::snapshot().sites().next().unwrap().is_truncated());
    /// ```
    pub fn is_truncated(&self) -> bool {
        let table = || self.snapshot.frames(self.list);
        is_truncated(&self.snapshot.state().stacks, self.usage.stack, table)
    }

    /// The stack, innermost call first. The first call on a snapshot reads the debug info.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let functions = heap.sites().next().unwrap().frames().flat_map(|frame| frame.function());
    /// let own = functions.filter(|name| name.starts_with("club::"));
    /// assert!(own.eq(["club::log_in", "club::main::{{closure}}", "club::main"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.snapshot.frames(self.list), self.usage.stack)
    }

    /// How its reachable blocks are held: one path for all that are held in the same way, largest
    /// first. Empty without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let path = heap.sites().next().unwrap().paths_to_root().next().unwrap();
    /// assert!(path.to_string().ends_with("[].history -> Vec<u64>"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn paths_to_root(&self) -> impl ExactSizeIterator<Item = RootPath> + use<> {
        let node = |Instance(instance): Instance| {
            (instance.block.stack == self.usage.stack).then_some(instance.node)
        };
        let snapshot = self.snapshot;
        let paths = match self.only {
            Some(only) => snapshot.merged_paths(only.instances().filter_map(node)),
            None => snapshot.merged_paths(snapshot.instances().map(Instance).filter_map(node)),
        };
        paths.into_iter().map(RootPath)
    }
}

impl_debug!(Site<'_>: bytes, blocks);

/// One call stack, and how the memory that it holds changed. [`Diff::sites`](super::Diff::sites) lists them.
///
/// Between two runs it stands for all stacks whose frames have the same names, and has the frames of
/// the one that best explains the change.
///
/// ```
/// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
/// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
/// let diff = after.diff(&before);
/// let grew = diff.sites().next().unwrap();
/// assert_eq!((grew.bytes(), grew.blocks()), (20_000, 100));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct SiteChange<'a> {
    diff: &'a DiffData,
    change: &'a Change,
    /// Whether it is from a [`TypeChange`](super::TypeChange). A type can change at a stack whose
    /// total does not, and the diff has no frames for such a stack.
    is_of_type: bool,
}

impl<'a> SiteChange<'a> {
    pub(crate) fn new(diff: &'a DiffData, change: &'a Change) -> Self {
        Self {
            diff,
            change,
            is_of_type: false,
        }
    }

    pub(crate) fn of_type(diff: &'a DiffData, change: &'a Change) -> Self {
        Self {
            is_of_type: true,
            ..Self::new(diff, change)
        }
    }

    /// The net change in live bytes.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// let growth = after.diff(&before).sites().map(|site| site.bytes().max(0)).sum::<i64>();
    /// assert_eq!(growth, 20_000);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> i64 {
        self.change.delta().bytes
    }

    /// The net change in live blocks.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).sites().map(|site| site.blocks()).eq([100, -1]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> i64 {
        self.change.delta().blocks
    }

    /// As [`Site::heap_name`].
    ///
    /// ```
    /// # use with_tracker as _;
    /// static ARENA: heaplens::Heap = heaplens::Heap::named("arena");
    ///
    /// let (chunk, before) = (vec![0u8; 4096], heaplens::snapshot());
    /// ARENA.allocated(chunk.as_ptr(), 64);
    /// let diff = heaplens::snapshot().diff(&before);
    /// assert_eq!(diff.sites().next().unwrap().heap_name(), Some("arena"));
    /// ```
    pub fn heap_name(&self) -> Option<&'a str> {
        let snapshot = self.diff.snapshots().get(self.change.side);
        snapshot.state().stacks.heaps.title_of(self.change.stack)
    }

    /// Whether frames are missing: the stack was too deep, or could not be unwound to its end.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(!after.diff(&before).sites().any(|site| site.is_truncated()));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_truncated(&self) -> bool {
        let snapshot = self.diff.snapshots().get(self.change.side);
        is_truncated(&snapshot.state().stacks, self.change.stack, || self.table())
    }

    /// The stack, innermost call first. The first call on a diff reads the debug info.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// let diff = after.diff(&before);
    /// let mut frames = diff.sites().next().unwrap().frames();
    /// assert!(frames.any(|frame| frame.function() == Some("shop::open_session")));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + Clone + use<'a> {
        Frame::of_stack(self.table(), self.change.stack)
    }

    fn table(&self) -> &'a FrameTable {
        let side = self.change.side;
        if self.is_of_type {
            self.diff.snapshots().get(side).frames(SiteList::Live)
        } else {
            self.diff.tables().get(side)
        }
    }
}

impl_debug!(SiteChange<'_>: bytes, blocks);
