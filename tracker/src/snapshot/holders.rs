//! Who holds blocks: paths, references, suspects and cycles.

use std::fmt;

use heaplens_analysis::export::printable;
use heaplens_analysis::graph::references::Referent;
use heaplens_analysis::graph::{cycles, paths, suspects};
use heaplens_analysis::model::graph::EdgeKind;
use heaplens_analysis::snapshot::{InstanceData, SnapshotData};
use heaplens_recorder::record::own_memory;

use super::Instance;
use crate::render;

/// How a block is held. It displays as a root, and then each type with the field that leads to the next:
///
/// ```text
/// static app::CACHE -> HashMap<u64, Session>[].history -> Vec<Event>
/// ```
///
/// A guessed type ends in `?`. The middle of a path of more than 24 blocks is left out.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let names = heap.types().find(|ty| ty.name() == "String").unwrap();
/// let path = names.paths_to_root().next().unwrap();
/// assert!(path.to_string().ends_with("HashMap<u64, Session>[].user -> String"));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone)]
pub struct RootPath(pub(crate) paths::HeldBlocks);

impl RootPath {
    /// Whether it passes through a word that only looks like a pointer. Its text then says so.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(!heap.suspects().next().unwrap().path_to_root().is_guess());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_guess(&self) -> bool {
        self.0.path.is_guess()
    }

    /// The bytes of the blocks at its end.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let histories = heap.types().next().unwrap();
    /// assert!(histories.paths_to_root().map(|path| path.bytes()).eq([24_000]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.usage.bytes
    }

    /// How many blocks are at its end: more than one if several are held in the same way.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let histories = heap.types().next().unwrap();
    /// assert!(histories.paths_to_root().map(|path| path.blocks()).eq([30]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.0.usage.blocks
    }
}

impl fmt::Display for RootPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |_| Ok(printable(&self.0.to_string()).into_owned()))
    }
}

impl fmt::Debug for RootPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = own_memory(|| self.0.to_string());
        f.debug_tuple("RootPath").field(&text).finish()
    }
}

/// Whether and how a reference keeps its target alive.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
/// assert!(map.references().all(|reference| reference.kind() == heaplens::ReferenceKind::Owning));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReferenceKind {
    /// A `Box`, `Rc`, `Arc` or a collection's buffer.
    Owning,
    /// A reference or a raw pointer.
    Raw,
    /// A word that looks like a pointer.
    Guessed,
    /// A `Weak`, which does not hold the value.
    Weak,
}

/// A reference from a block to another; or, for a [`Type`](crate::Type), all those from one field
/// to one type.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
/// let largest = map.references().next().unwrap();
/// assert_eq!((largest.field(), largest.bytes()), ("[].history", 40_000));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub(super) snapshot: &'a SnapshotData,
    pub(super) referent: Referent<'a>,
}

impl<'a> Reference<'a> {
    /// Where it is in its block: `[].history`, or `+24` if the layout is unknown. It may be empty.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert!(map.references().map(|reference| reference.field()).eq(["[].history", "[].user"]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn field(&self) -> &'a str {
        self.referent.field
    }

    /// Whether it owns its target.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let members = heap.types().find(|ty| ty.name() == "Rc<Member>").unwrap();
    /// assert_eq!(members.references().next().unwrap().kind(), heaplens::ReferenceKind::Owning);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn kind(&self) -> ReferenceKind {
        match self.referent.kind {
            EdgeKind::Owning => ReferenceKind::Owning,
            EdgeKind::Raw => ReferenceKind::Raw,
            EdgeKind::Maybe => ReferenceKind::Guessed,
            EdgeKind::Weak => ReferenceKind::Weak,
        }
    }

    /// The block referred to, or the largest of them. It may be outside what the snapshot covers.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert_eq!(map.references().next().unwrap().target().type_name(), Some("Vec<u64>"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn target(&self) -> Instance<'a> {
        Instance(InstanceData::new(
            self.snapshot.whole(),
            self.referent.target,
        ))
    }

    /// The bytes of the blocks referred to.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert!(map.references().map(|reference| reference.bytes()).eq([40_000, 500]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.referent.usage.bytes
    }

    /// How many blocks are referred to.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let map = heap.types().find(|ty| ty.name() == "HashMap<u64, Session>").unwrap();
    /// assert!(map.references().map(|reference| reference.blocks()).eq([50, 50]));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.referent.usage.blocks
    }
}

impl_debug!(Reference<'_>: field, kind, target);

/// A holder of much of the heap, or of much of its growth.
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// let top = heap.suspects().next().unwrap();
/// assert_eq!((top.collection(), top.bytes()), ("HashMap<u64, Session>", 27_964));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Suspect<'a>(pub(crate) &'a suspects::Suspect);

impl<'a> Suspect<'a> {
    /// The bytes of the blocks whose path to root passes through it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert!(heap.suspects().next().unwrap().bytes() > heap.bytes() * 9 / 10);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.0.held.bytes
    }

    /// How many such blocks there are.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.suspects().next().unwrap().blocks(), 61);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn blocks(&self) -> u64 {
        self.0.held.blocks
    }

    /// The part of [`bytes`](Self::bytes) that nothing else holds too.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// let top = heap.suspects().next().unwrap();
    /// assert_eq!(top.retained_bytes(), top.bytes()); // Nothing in the map is shared.
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn retained_bytes(&self) -> u64 {
        self.0.retained_bytes
    }

    /// By how much [`bytes`](Self::bytes) grew. `None` unless the suspect is a diff's.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.suspects().next().unwrap().growth(), None);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn growth(&self) -> Option<i64> {
        Some(self.0.growth?.bytes)
    }

    /// The type in which the bytes pile up.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.suspects().next().unwrap().collection(), "HashMap<u64, Session>");
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn collection(&self) -> &'a str {
        &self.0.collection
    }

    /// The path from a root, through the collection, to where most of the bytes are.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(
    ///     heap.suspects().next().unwrap().path_to_root().to_string(),
    ///     "static club::SESSIONS -> HashMap<u64, Session>[].history -> Vec<u64>",
    /// );
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn path_to_root(&self) -> RootPath {
        RootPath(self.0.path.clone())
    }
}

impl_debug!(Suspect<'_>: bytes, collection, path_to_root);

/// `Rc`s or `Arc`s that own each other, together with all other cycles of the same types and
/// fields. It displays as that ring:
///
/// ```text
/// Rc<Parent>.child -> Rc<Child>.parent -> (the first again)
/// ```
///
/// ```
/// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
/// assert_eq!(
///     heap.cycles().next().unwrap().to_string(),
///     "Rc<Member>.friend -> Rc<Member>.friend -> (the first again)",
/// );
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Cycle<'a> {
    pub(super) snapshot: &'a SnapshotData,
    pub(super) cycle: &'a cycles::Cycle,
}

impl<'a> Cycle<'a> {
    /// As [`Instance::is_lost`]. A cycle that is held will be lost when its last holder
    /// is dropped, unless that holder breaks it.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.cycles().next().unwrap().is_lost(), Some(true));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn is_lost(&self) -> Option<bool> {
        self.cycle.is_lost(self.snapshot.proves_loss())
    }

    /// How many separate cycles have this ring.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.cycles().map(|cycle| cycle.count()).sum::<u64>(), 1);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn count(&self) -> u64 {
        self.cycle.count
    }

    /// The bytes of their blocks, and of what those retain.
    ///
    /// ```
    /// let heap = heaplens::Snapshot::load("tests/fixtures/club-v1.heaplens")?;
    /// assert_eq!(heap.cycles().next().unwrap().bytes(), 64);
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn bytes(&self) -> u64 {
        self.cycle.bytes
    }
}

impl fmt::Display for Cycle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        render::display(f, |_| Ok(printable(&self.cycle.ring).into_owned()))
    }
}

impl fmt::Debug for Cycle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cycle")
            .field("ring", &self.cycle.ring)
            .field("is_lost", &self.is_lost())
            .finish_non_exhaustive()
    }
}
