//! Blocks by Rust type and by age.

use std::ops::Range;
use std::time::Duration;

use heaplens_analysis::generations::{self, Thresholds};
use heaplens_analysis::graph::references;
use heaplens_analysis::snapshot::{DiffData, SiteList, SnapshotData};
use heaplens_analysis::types::{TypeDelta, TypeUsage};
use heaplens_recorder::record::own_memory;

use super::{Instance, Reference, RootPath, Site, SiteChange};

/// The live blocks of one type, such as `Vec<Order>`. Blocks of unknown type are grouped by the
/// function that allocated them.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let largest = heap.types().next().unwrap();
/// assert_eq!((largest.name(), largest.bytes(), largest.blocks()), ("Vec<u64>", 24_000, 30));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Type<'a> {
    snapshot: &'a SnapshotData,
    generation: Option<generations::Generation>,
    usage: &'a TypeUsage,
}

impl<'a> Type<'a> {
    pub(crate) fn all(
        snapshot: &'a SnapshotData,
        generation: Option<generations::Generation>,
    ) -> impl ExactSizeIterator<Item = Self> + Clone {
        let view = move |usage| Self {
            snapshot,
            generation,
            usage,
        };
        snapshot.by_type(generation).iter().map(view)
    }

    /// The type without module paths; or, if it is unknown, `<unknown 48 B from app::load>`.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let names = heap.types().map(|ty| ty.name());
    /// assert!(names.eq(["Vec<u64>", "HashMap<u64, Session>", "String", "Rc<Member>"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> &'a str {
        &self.usage.name
    }

    /// Whether [`name`](Self::name) is that of a type.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/pantry-v1.heaplens")?;
    /// let untyped = heap.types().find(|ty| !ty.is_known()).unwrap();
    /// assert!(untyped.name().starts_with("<unknown "));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_known(&self) -> bool {
        self.usage.is_known
    }

    /// Whether the type is known, and was not guessed for any of the blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.types().next().unwrap().is_certain());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_certain(&self) -> bool {
        self.is_known() && self.guessed_blocks() == 0
    }

    /// The bytes of its blocks themselves.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert_eq!(map.bytes(), 3664); // Its table, without what the entries own.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.usage.tally.total.bytes
    }

    /// How many blocks have this type.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.types().find(|ty| ty.name() == "String").unwrap().blocks(), 30);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.usage.tally.total.blocks
    }

    /// For how many of them the type is a guess.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert_eq!(map.guessed_blocks(), 0);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn guessed_blocks(&self) -> u64 {
        self.usage.guessed_blocks
    }

    /// What its blocks [retain](Instance::retained_bytes), with no byte counted twice. `None`
    /// without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert_eq!(map.retained_bytes(), Some(44_164));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn retained_bytes(&self) -> Option<u64> {
        Some(self.snapshot.retained_by_kind(self.generation)?[self.usage.kind as usize])
    }

    /// The stacks that allocated its blocks, each with those blocks only. Largest first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let members = heap.types().find(|ty| ty.name() == "Rc<Member>").unwrap();
    /// assert!(members.sites().map(|site| site.bytes()).eq([32, 32]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site<'a>> + Clone + use<'a> {
        let this = *self;
        let site = move |&usage| Site::new(this.snapshot, SiteList::Live, usage).of_type(this);
        self.usage.tally.sites.iter().map(site)
    }

    /// Its blocks, by ascending address.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.types().next().unwrap().instances().map(|block| block.size()).eq([800; 30]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn instances(&self) -> impl Iterator<Item = Instance<'a>> + Clone + use<'a> {
        let Self {
            snapshot,
            generation,
            usage,
        } = *self;
        let thresholds = Thresholds::at(snapshot.state().moment);
        let instances = snapshot.instances().filter(move |instance| {
            instance.kind() == usage.kind
                && generation.is_none_or(|wanted| wanted == thresholds.generation(instance.block))
        });
        instances.map(Instance)
    }

    /// How its reachable blocks are held: one path for all that are held in the same way, largest
    /// first. Empty without references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// let paths = map.paths_to_root().map(|path| path.to_string());
    /// assert!(paths.eq(["static club::SESSIONS -> HashMap<u64, Session>"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn paths_to_root(&self) -> impl ExactSizeIterator<Item = RootPath> + use<> {
        let paths = self
            .snapshot
            .merged_paths(self.instances().map(|block| block.0.node));
        paths.into_iter().map(RootPath)
    }

    /// What its blocks refer to, merged by field and type, largest first. Empty without
    /// references.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// let types = map.references().flat_map(|reference| reference.target().type_name());
    /// assert!(types.eq(["Vec<u64>", "String"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn references(&self) -> impl ExactSizeIterator<Item = Reference<'a>> + use<'a> {
        let (snapshot, nodes) = (self.snapshot, self.instances().map(|block| block.0.node));
        let merged = own_memory(|| Some(references::merged(snapshot.view()?, nodes)));
        let merged = merged.unwrap_or_default().into_iter();
        merged.map(move |referent| Reference { snapshot, referent })
    }
}

impl_debug!(Type<'_>: name, bytes, blocks);

/// One type, and how the memory that it takes changed. [`Diff::types`](super::Diff::types) lists them.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let diff = heap.diff(&heap.heap("an empty heap"));
/// let grew = diff.types().next().unwrap();
/// assert_eq!((grew.name(), grew.bytes()), ("Vec<u64>", 24_000));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct TypeChange<'a> {
    pub(super) diff: &'a DiffData,
    pub(super) index: usize,
    pub(super) change: &'a TypeDelta,
}

impl<'a> TypeChange<'a> {
    /// As [`Type::name`].
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let diff = heap.diff(&heap.heap("an empty heap"));
    /// let grew = diff.types().next().unwrap();
    /// assert_eq!(grew.name(), "Vec<u64>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> &'a str {
        &self.change.name
    }

    /// Whether [`name`](Self::name) is that of a type.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let diff = heap.diff(&heap.heap("an empty heap"));
    /// let grew = diff.types().next().unwrap();
    /// assert!(grew.is_known());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_known(&self) -> bool {
        self.change.is_known
    }

    /// As [`Type::is_certain`].
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(!after.diff(&before).types().any(|ty| ty.is_certain())); // That needs references.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_certain(&self) -> bool {
        self.change.is_known && !self.change.has_guesses
    }

    /// The net change in live bytes.
    ///
    /// ```
    /// let before = heaplens::Snapshot::load("tests/fixtures/shop-v1-before.heaplens")?;
    /// let after = heaplens::Snapshot::load("tests/fixtures/shop-v1.heaplens")?;
    /// assert!(after.diff(&before).types().map(|ty| ty.bytes()).eq([20_000, -50_000]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> i64 {
        self.change.delta().bytes
    }

    /// The net change in live blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let diff = heap.diff(&heap.heap("an empty heap"));
    /// let grew = diff.types().next().unwrap();
    /// assert_eq!(grew.blocks(), 30);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> i64 {
        self.change.delta().blocks
    }

    /// The sites at which it changed, largest growth first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let diff = heap.diff(&heap.heap("an empty heap"));
    /// let grew = diff.types().next().unwrap();
    /// assert!(grew.sites().map(|site| site.bytes()).eq([24_000]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn sites(&self) -> impl ExactSizeIterator<Item = SiteChange<'a>> + Clone + use<'a> {
        let diff = self.diff;
        let changes = diff.changes_of_type(self.index).iter();
        changes.map(move |change| SiteChange::of_type(diff, change))
    }
}

impl_debug!(TypeChange<'_>: name, bytes, blocks);

/// The blocks of one range of ages, or the large ones. Leaked blocks end up in `old`.
///
/// | Name | Blocks |
/// |---|---|
/// | `young` | younger than a tenth of the run, taken as at least 0.1 s and at most 10 s |
/// | `middle-aged` | between the two |
/// | `old` | at least as old as half of the run, taken as at least 0.5 s and at most 5 min |
/// | `large` | of 85,000 bytes or more, whatever their age |
///
/// ```
/// # use with_tracker as _;
/// let image = vec![0u8; 85_000];
/// let heap = heaplens::snapshot();
/// let large = heap.generations().find(|generation| generation.name() == "large").unwrap();
/// assert_eq!((large.bytes(), large.types().count()), (85_000, 1));
/// ```
#[derive(Clone, Copy)]
pub struct Generation<'a> {
    pub(super) snapshot: &'a SnapshotData,
    pub(super) which: generations::Generation,
}

impl<'a> Generation<'a> {
    /// `young`, `middle-aged`, `old` or `large`.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.generations().map(|generation| generation.name()).eq(["young", "middle-aged", "old", "large"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn name(&self) -> &'static str {
        self.which.name()
    }

    /// The ages that it covers in this snapshot.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.generations().next().unwrap().ages().end.as_millis(), 100);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn ages(&self) -> Range<Duration> {
        Thresholds::at(self.snapshot.state().moment).ages(self.which)
    }

    /// The bytes of its blocks.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.generations().map(|generation| generation.bytes()).sum::<u64>(), heap.bytes());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.types().map(|ty| ty.bytes()).sum()
    }

    /// How many blocks it has.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.generations().map(|generation| generation.blocks()).eq([63, 0, 0, 0]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.types().map(|ty| ty.blocks()).sum()
    }

    /// The types of its blocks, each with those blocks only. Largest first.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let young = heap.generations().next().unwrap();
    /// assert_eq!(young.types().next().unwrap().name(), "Vec<u64>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn types(&self) -> impl ExactSizeIterator<Item = Type<'a>> + Clone + use<'a> {
        Type::all(self.snapshot, Some(self.which))
    }
}

impl_debug!(Generation<'_>: name, ages);
