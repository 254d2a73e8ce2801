//! Call stacks as a tree of code addresses.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use super::heaps::Heaps;

/// Every stack that has allocated. A stack is named by its innermost node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stacks {
    /// Indexed by `StackId`. Entry 0 stands for the empty stack, and a caller precedes its
    /// callees. Within a run, an earlier snapshot's list is a prefix of a later one's.
    pub nodes: Vec<Node>,
    /// Ascending by stack, one entry for each stack that has allocated.
    pub totals: Vec<Totals>,
    /// Absent if the heap is sampled, and in the files of a heaplens that did not record it.
    pub peak: Option<Peak>,
    /// One for each of `totals`; empty if there is no `peak`.
    pub churn: Vec<Churn>,
    /// Whether those three are one scope's, and not the process's. No file has a scope's.
    pub is_of_scope: bool,
    /// Indexed by `Location::Code::module`. Within a run it only grows, as `nodes` does.
    pub modules: Vec<Module>,
    pub heaps: Heaps,
}

impl Stacks {
    /// The locations of a stack, innermost first.
    pub fn locations(&self, stack: StackId) -> impl Iterator<Item = Location> + '_ {
        let mut next = stack;
        std::iter::from_fn(move || {
            if next == StackId::EMPTY {
                return None;
            }
            let node = self.nodes[next.index()];
            next = node.caller;
            Some(node.location)
        })
    }
}

/// Index into `Stacks::nodes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StackId(pub u32);

impl StackId {
    pub const EMPTY: Self = Self(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    pub caller: StackId,
    pub location: Location,
}

/// One step of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Location {
    /// A return address as the process saw it; the call itself is at `address - 1`. The module
    /// is unknown for generated code, and off Linux.
    Code { module: Option<u32>, address: u64 },
    /// Frames are missing here: the middle of a stack past the depth limit or, as the outermost
    /// step, callers that could not be unwound.
    Gap,
}

/// An amount of one stack: all that it has ever allocated, or what it held at the peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    pub stack: StackId,
    pub bytes: u64,
    pub blocks: u64,
}

/// The moment with the most live bytes so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peak {
    /// Time since the first allocation.
    pub uptime: Duration,
    /// Ascending by stack, without those that held nothing.
    pub stacks: Vec<Totals>,
}

/// How one stack's blocks came and went. A `realloc` frees a block and allocates another. All zeros
/// for a named heap, whose frees are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Churn {
    pub frees: u64,
    /// Blocks whose free was their thread's next call of the allocator.
    pub temporaries: u64,
    /// The sum and the longest of the freed blocks' lifetimes, in units of `Block::AGE_TICK`.
    pub lifetime_ticks: u64,
    pub longest_ticks: u64,
    pub reallocations: u64,
    /// What those had to move to another address.
    pub copied_bytes: u64,
    /// Blocks that took the place of a smaller one: by `realloc`, or as a hash table's do.
    pub growths: u64,
}

/// An executable or shared library, as it was loaded. It may have been unloaded since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Module {
    pub path: PathBuf,
    /// Empty if the linker wrote none.
    pub build_id: Vec<u8>,
    /// An address in the process minus this is the address in the file.
    pub bias: u64,
    pub is_executable: bool,
    /// Where the recorder keeps the library's whole file mapped, so that it can be read after it
    /// is replaced on disk. Means nothing outside the process, and is not saved.
    pub retained_file: Option<Range<u64>>,
}
