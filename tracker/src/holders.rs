//! Who holds blocks: paths, references, suspects and cycles.

use std::fmt;

use crate::analysis::graph::references::Referent;
use crate::analysis::graph::{cycles, paths, suspects};
use crate::export::printable;
use crate::model::graph::EdgeKind;
use crate::{Instance, Snapshot, own};

/// Whether anything still leads to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reachability {
    /// A static, a thread-local, a local variable or an untracked block leads to it.
    Held,
    /// Only a register or a word on a stack that belongs to no known variable leads to it. The word
    /// may be stale, and the block lost.
    HeldByStackWord,
    /// Nothing leads to it; or it stands for a cycle to which nothing leads.
    LostDirectly,
    /// Only lost blocks lead to it.
    LostIndirectly,
}

/// How a block is held. It displays as a root, and then each type with the field that leads on:
///
/// ```text
/// static app::CACHE -> HashMap<u64, Session>[].history -> Vec<Event>
/// ```
///
/// A guessed type ends in `?`. The middle of a path of more than 24 blocks is left out.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// static LOG: std::sync::Mutex<Vec<u64>> = std::sync::Mutex::new(Vec::new());
/// LOG.lock().unwrap().resize(100_000, 0);
/// if let Ok(heap) = heaplens::Capture::new().references(true).take() {
///     let block = heap.instances().max_by_key(|block| block.size()).unwrap();
///     assert!(block.path_to_root().unwrap().to_string().starts_with("static "));
/// }
/// ```
#[derive(Clone)]
pub struct RootPath(pub(crate) paths::Path);

impl RootPath {
    /// Whether it passes through a word that only looks like a pointer. Its text then says so.
    pub fn is_guess(&self) -> bool {
        self.0.is_guess
    }

    /// The bytes of the blocks at its end.
    pub fn bytes(&self) -> u64 {
        self.0.usage.bytes
    }

    /// How many blocks are at its end: more than one if it stands for several alike.
    pub fn blocks(&self) -> u64 {
        self.0.usage.blocks
    }
}

impl fmt::Display for RootPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display(f, |_| printable(&self.0.text).into_owned())
    }
}

impl fmt::Debug for RootPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RootPath").field(&self.0.text).finish()
    }
}

/// What a reference does for its target.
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
#[derive(Clone, Copy)]
pub struct Reference<'a> {
    snapshot: &'a Snapshot,
    referent: Referent<'a>,
}

impl<'a> Reference<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, referent: Referent<'a>) -> Self {
        Self { snapshot, referent }
    }

    /// Where it is in its block: `[].history`, or `+24` if the layout is unknown. It may be empty.
    pub fn field(&self) -> &'a str {
        self.referent.field
    }

    /// Whether it owns its target.
    pub fn kind(&self) -> ReferenceKind {
        match self.referent.kind {
            EdgeKind::Owning => ReferenceKind::Owning,
            EdgeKind::Raw => ReferenceKind::Raw,
            EdgeKind::Maybe => ReferenceKind::Guessed,
            EdgeKind::Weak => ReferenceKind::Weak,
        }
    }

    /// The block referred to, or the largest of them. It may be outside what the snapshot covers.
    pub fn target(&self) -> Instance<'a> {
        Instance::new(self.snapshot.behind(), self.referent.target as usize)
    }

    /// The bytes of the blocks referred to.
    pub fn bytes(&self) -> u64 {
        self.referent.usage.bytes
    }

    /// How many blocks are referred to.
    pub fn blocks(&self) -> u64 {
        self.referent.usage.blocks
    }
}

impl fmt::Debug for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reference")
            .field("field", &self.field())
            .field("kind", &self.kind())
            .field("target", &self.target())
            .finish_non_exhaustive()
    }
}

/// A holder of much of the heap, or of much of its growth.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// static LOG: std::sync::Mutex<Vec<String>> = std::sync::Mutex::new(Vec::new());
/// LOG.lock().unwrap().resize(1000, "x".repeat(100));
/// if let Ok(heap) = heaplens::Capture::new().references(true).take() {
///     let top = heap.suspects().next().unwrap();
///     assert_eq!(top.blocks(), 1001);
///     println!("{} B pile up in {}: {}", top.bytes(), top.collection(), top.path_to_root());
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Suspect<'a>(pub(crate) &'a suspects::Suspect);

impl<'a> Suspect<'a> {
    /// The bytes of the blocks whose path to root passes through it.
    pub fn bytes(&self) -> u64 {
        self.0.held.bytes
    }

    /// How many such blocks there are.
    pub fn blocks(&self) -> u64 {
        self.0.held.blocks
    }

    /// The part of [`bytes`](Self::bytes) that nothing else holds too.
    pub fn retained_bytes(&self) -> u64 {
        self.0.retained_bytes
    }

    /// By how much [`bytes`](Self::bytes) grew. `None` unless the suspect is a diff's.
    pub fn growth(&self) -> Option<i64> {
        Some(self.0.growth?.bytes)
    }

    /// The type in which the bytes pile up.
    pub fn collection(&self) -> &'a str {
        &self.0.collection
    }

    /// The path from a root, through the collection, to where most of the bytes are.
    pub fn path_to_root(&self) -> RootPath {
        RootPath(self.0.path.clone())
    }
}

impl fmt::Debug for Suspect<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suspect")
            .field("bytes", &self.bytes())
            .field("collection", &self.collection())
            .field("path_to_root", &self.path_to_root())
            .finish_non_exhaustive()
    }
}

/// `Rc`s or `Arc`s that own each other, together with all others whose ring reads the same. It
/// displays as that ring:
///
/// ```text
/// Rc<Parent>.child -> Rc<Child>.parent -> (the first again)
/// ```
#[derive(Clone, Copy)]
pub struct Cycle<'a> {
    snapshot: &'a Snapshot,
    cycle: &'a cycles::Cycle,
}

impl<'a> Cycle<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot, cycle: &'a cycles::Cycle) -> Self {
        Self { snapshot, cycle }
    }

    /// As [`Instance::is_lost`]. A cycle that is held is lost with its last holder, unless that
    /// breaks it.
    pub fn is_lost(&self) -> Option<bool> {
        let is_lost = !self.cycle.is_reachable;
        (!is_lost || self.snapshot.proves_loss()).then_some(is_lost)
    }

    /// How many separate cycles have this ring.
    pub fn count(&self) -> u64 {
        self.cycle.count
    }

    /// The bytes of their blocks, and of what those retain.
    pub fn bytes(&self) -> u64 {
        self.cycle.bytes
    }
}

impl fmt::Display for Cycle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        own::display(f, |_| printable(&self.cycle.ring).into_owned())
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
