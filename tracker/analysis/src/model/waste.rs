//! The bytes of each block that the program could do without.
//!
//! No byte is in two rows. Unused capacity lies past the values in use, a duplicate is the bytes in
//! use, padding lies between a struct's fields, and the room for a larger variant within one of them.

use std::fmt;
use std::sync::Arc;

use super::heap::Block;
use super::outcome::ShortPath;
use super::path::PathToRoot;

/// How much waste a capture looks for. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WasteSearch {
    #[default]
    None,
    /// The kinds that are [`WasteKind::is_unused`]. The tracer reads their figures anyway.
    Unused,
    All,
}

/// Why some bytes could be saved.
///
/// ```
/// assert_eq!(heaplens::WasteKind::UnusedCapacity.to_string(), "unused capacity");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum WasteKind {
    /// A vector, string, deque or hash table is larger than its elements need.
    UnusedCapacity,
    /// Part of the buffer behind a `Bytes` or a `BytesMut` is in no slice.
    UnusedBuffer,
    /// A string or a byte buffer has the same contents as an older one.
    Duplicate,
    /// An enum is as large as a variant that most of its values do not have.
    LargeVariant,
    /// A future is as large as a state that most of its values are not in, or keeps a large variable
    /// while it waits.
    LargeFuture,
    /// Alignment leaves gaps in a struct or a tuple.
    Padding,
}

impl fmt::Display for WasteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnusedCapacity => "unused capacity",
            Self::UnusedBuffer => "unused buffer",
            Self::Duplicate => "duplicate",
            Self::LargeVariant => "large variant",
            Self::LargeFuture => "large future",
            Self::Padding => "padding",
        })
    }
}

impl WasteKind {
    /// Whether the bytes belong to no value, so that they could be given back with no change to a type.
    ///
    /// ```
    /// assert!(!heaplens::WasteKind::Padding.is_unused());
    /// ```
    pub fn is_unused(self) -> bool {
        matches!(self, Self::UnusedCapacity | Self::UnusedBuffer)
    }
}

/// The waste among the blocks of one `HeapState`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Waste {
    /// False if only the unused kinds were looked for.
    pub has_all_kinds: bool,
    pub causes: Vec<Cause>,
    /// Ascending by block. The bytes of a block's rows add up to its size at most.
    pub rows: Vec<Wasted>,
}

impl Waste {
    /// Cuts the rows of each block down to its size, so that no sum of them overflows or exceeds the
    /// heap. They can be larger in a damaged file, or if a stale copy of a collection was walked.
    pub fn fit_to(&mut self, blocks: &[Block]) {
        let (mut block, mut left) = (u32::MAX, 0);
        for row in &mut self.rows {
            if row.block != block {
                (block, left) = (row.block, blocks[row.block as usize].size);
            }
            row.amount.bytes = row.amount.bytes.min(left);
            left -= row.amount.bytes;
        }
    }
}

/// What the waste of many blocks has in common.
///
/// | Kind | `subject` | `size` | `Wasted::part` of `whole` |
/// |---|---|---|---|
/// | unused capacity | | of an element | elements in use, of the capacity |
/// | unused buffer | `Bytes` or `BytesMut` | | bytes in use, of all |
/// | duplicate | | | copies, of those and their originals |
/// | large variant, large future | the type | of a value | values that are `largest`, of all |
/// | large future, without `largest` | a variable and its type | of the variable | futures, both |
/// | padding | the type | of a value | values, both |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Cause {
    pub kind: WasteKind,
    pub subject: Arc<str>,
    /// The variants to box, or the lines of the `.await`s at which a future is largest.
    pub largest: Arc<str>,
    pub size: u64,
    /// Of a value, after the remedy.
    pub smaller_size: u64,
}

impl Cause {
    pub fn of(kind: WasteKind) -> Self {
        Self {
            kind,
            subject: Arc::default(),
            largest: Arc::default(),
            size: 0,
            smaller_size: 0,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wasted {
    /// Index into `HeapState::blocks`.
    pub block: u32,
    /// Index into `Waste::causes`.
    pub cause: u32,
    pub amount: WasteAmount,
}

/// The bytes that could be saved, and two counts whose meaning [`Cause`] gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WasteAmount {
    pub bytes: u64,
    pub part: u64,
    pub whole: u64,
}

impl std::ops::AddAssign for WasteAmount {
    /// The counts of a file can be anything.
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.part = self.part.saturating_add(other.part);
        self.whole = self.whole.saturating_add(other.whole);
    }
}

/// The waste of one cause, in the blocks of one type that one field holds. Nothing is escaped.
#[derive(Clone, Debug)]
pub struct WasteGroup {
    pub cause: Cause,
    pub amount: WasteAmount,
    /// Indexes into `Waste::rows`, one for each block.
    pub rows: Vec<u32>,
    /// The user's last field on the path, or else its root.
    pub holder: String,
    /// Of the blocks, with `?` after a guess. Empty for the group of the holders that are not named.
    pub type_name: String,
    /// Of the block that wastes most. `None` if nothing holds it.
    pub holding: Option<ShortPath>,
    pub path_to_root: Option<Arc<PathToRoot>>,
}

/// So much of a finding's memory is unused. It is over a quarter.
#[derive(Clone, Debug)]
pub struct Unused {
    pub bytes: u64,
    /// All that the finding's collection holds.
    pub of_bytes: u64,
    /// The one that accounts for most of it, with its share.
    pub cause: Cause,
    pub amount: WasteAmount,
}
