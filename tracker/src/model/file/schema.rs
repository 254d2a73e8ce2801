//! The protobuf messages of a file. A tag keeps its meaning for ever; new data gets a new tag.
//!
//! Each table is the concatenation of its rows in all chunks, and a row refers only to rows that
//! came before it, in the order of `Chunk`'s fields. A *reference* is a row's index plus one, or 0
//! for none. The long tables are stored by column, which compresses better.

use prost::Message;

use crate::model::graph::RootKind;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Chunk {
    #[prost(string, repeated, tag = "1")]
    pub strings: Vec<String>,
    /// In exactly one chunk.
    #[prost(message, optional, tag = "2")]
    pub summary: Option<Summary>,
    #[prost(message, repeated, tag = "3")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "4")]
    pub locations: Vec<Location>,
    #[prost(message, optional, tag = "5")]
    pub nodes: Option<Nodes>,
    #[prost(message, optional, tag = "6")]
    pub totals: Option<Totals>,
    #[prost(message, repeated, tag = "7")]
    pub threads: Vec<Thread>,
    #[prost(message, repeated, tag = "8")]
    pub owners: Vec<Owner>,
    #[prost(message, optional, tag = "9")]
    pub blocks: Option<Blocks>,
    #[prost(message, repeated, tag = "10")]
    pub scopes: Vec<Scope>,
    /// Blocks that the snapshot does not cover, but that its references may lead through.
    #[prost(message, optional, tag = "11")]
    pub outside_blocks: Option<Blocks>,
    /// If there are any: for each of `blocks`, how many more of them precede it. The tables below
    /// number the blocks of both tables in that order.
    #[prost(uint32, repeated, tag = "12")]
    pub outside_before: Vec<u32>,
    /// References to strings.
    #[prost(uint32, repeated, tag = "13")]
    pub type_names: Vec<u32>,
    /// By stack id: a reference to a type name, shifted left over a bit that is set if it is
    /// certain.
    #[prost(uint32, repeated, tag = "14")]
    pub stack_types: Vec<u32>,
    /// The same for each block, if there are references.
    #[prost(uint32, repeated, tag = "15")]
    pub block_types: Vec<u32>,
    #[prost(message, repeated, tag = "16")]
    pub previews: Vec<Preview>,
    /// References to strings: field paths. The first is empty.
    #[prost(uint32, repeated, tag = "17")]
    pub labels: Vec<u32>,
    /// References to strings: why roots or edges may be missing.
    #[prost(uint32, repeated, tag = "18")]
    pub incomplete: Vec<u32>,
    #[prost(message, repeated, tag = "19")]
    pub roots: Vec<Root>,
    /// How many of `edges` each block has, and then each root.
    #[prost(uint32, repeated, tag = "20")]
    pub edge_counts: Vec<u32>,
    #[prost(message, optional, tag = "21")]
    pub edges: Option<Edges>,
    /// Ascending by id.
    #[prost(message, repeated, tag = "22")]
    pub heaps: Vec<Heap>,
    /// Ascending: the stacks whose blocks are not the global allocator's.
    #[prost(uint32, repeated, tag = "23")]
    pub tagged_stacks: Vec<u32>,
    /// The id of the heap of each.
    #[prost(uint32, repeated, tag = "24")]
    pub stack_heaps: Vec<u32>,
    #[prost(message, repeated, tag = "25")]
    pub misuses: Vec<Misuse>,
    /// Ascending by address.
    #[prost(message, repeated, tag = "26")]
    pub lent_blocks: Vec<LentBlock>,
    #[prost(message, repeated, tag = "30")]
    pub processes: Vec<Process>,
    /// Ascending by address.
    #[prost(message, repeated, tag = "31")]
    pub regions: Vec<Region>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Summary {
    #[prost(fixed64, tag = "1")]
    pub run: u64,
    #[prost(uint32, tag = "2")]
    pub process_id: u32,
    #[prost(uint32, tag = "3")]
    pub epoch: u32,
    #[prost(uint64, tag = "4")]
    pub unix_nanos: u64,
    #[prost(uint64, tag = "5")]
    pub uptime_nanos: u64,
    /// Reference to a string.
    #[prost(uint32, tag = "6")]
    pub label: u32,
    /// Reference to a string.
    #[prost(uint32, tag = "7")]
    pub advice: u32,
    #[prost(bool, tag = "8")]
    pub paused: bool,
    #[prost(uint64, tag = "9")]
    pub pauses: u64,
    #[prost(uint64, tag = "10")]
    pub missed_allocations: u64,
    #[prost(uint64, tag = "11")]
    pub missed_frees: u64,
    #[prost(uint32, optional, tag = "12")]
    pub born_after_epoch: Option<u32>,
    /// How many blocks the file lists.
    #[prost(uint64, tag = "13")]
    pub blocks: u64,
    /// The sum of their sizes.
    #[prost(uint64, tag = "14")]
    pub bytes: u64,
    /// The id of the only scope that it covers.
    #[prost(uint64, optional, tag = "15")]
    pub scope: Option<u64>,
    /// The id of the only thread that it covers, with its descendants.
    #[prost(uint64, optional, tag = "16")]
    pub family: Option<u64>,
    /// Reference to a string.
    #[prost(uint32, tag = "17")]
    pub type_advice: u32,
    #[prost(bool, tag = "18")]
    pub has_references: bool,
    /// How many rows `outside_blocks` has.
    #[prost(uint64, tag = "19")]
    pub outside_blocks: u64,
    /// The only heaps that it covers.
    #[prost(message, optional, tag = "20")]
    pub heap: Option<HeapChoice>,
    #[prost(bool, tag = "21")]
    pub counts_cached: bool,
    #[prost(uint64, tag = "22")]
    pub sample_interval: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct HeapChoice {
    /// A heap's id, or 0 for the global allocator. Absent if no heap had the name.
    #[prost(uint32, optional, tag = "1")]
    pub heap: Option<u32>,
    #[prost(bool, tag = "2")]
    pub with_namesakes: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Heap {
    /// 1 is C's `malloc`.
    #[prost(uint32, tag = "1")]
    pub id: u32,
    /// Reference to a string, as are the next two.
    #[prost(uint32, tag = "2")]
    pub name: u32,
    #[prost(uint32, tag = "3")]
    pub title: u32,
    #[prost(uint32, tag = "4")]
    pub file: u32,
    #[prost(uint32, tag = "5")]
    pub line: u32,
    #[prost(uint32, optional, tag = "6")]
    pub cache_stack: Option<u32>,
    #[prost(uint64, tag = "7")]
    pub used_bytes: u64,
    #[prost(uint64, tag = "8")]
    pub used_blocks: u64,
    #[prost(uint64, tag = "9")]
    pub cached_bytes: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Misuse {
    #[prost(uint32, tag = "1")]
    pub heap: u32,
    /// Index into `MisuseKind::ALL`.
    #[prost(uint32, tag = "2")]
    pub kind: u32,
    #[prost(uint32, tag = "3")]
    pub stack: u32,
    #[prost(uint64, tag = "4")]
    pub count: u64,
}

/// A block that one heap handed out and another has taken for its own memory.
#[derive(Clone, PartialEq, Message)]
pub(super) struct LentBlock {
    #[prost(uint64, tag = "1")]
    pub address: u64,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    #[prost(uint32, tag = "3")]
    pub stack: u32,
    #[prost(uint32, tag = "4")]
    pub owner: u32,
    #[prost(uint32, tag = "5")]
    pub epoch: u32,
    #[prost(uint32, tag = "6")]
    pub age_ticks: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Module {
    /// Reference to a string.
    #[prost(uint32, tag = "1")]
    pub path: u32,
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    #[prost(uint64, tag = "3")]
    pub bias: u64,
    #[prost(bool, tag = "4")]
    pub is_executable: bool,
}

/// A return address and its source frames, innermost first.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Location {
    /// Reference to a module.
    #[prost(uint32, tag = "1")]
    pub module: u32,
    #[prost(uint64, tag = "2")]
    pub address: u64,
    /// References to strings.
    #[prost(uint32, repeated, tag = "3")]
    pub functions: Vec<u32>,
    /// References to strings.
    #[prost(uint32, repeated, tag = "4")]
    pub files: Vec<u32>,
    /// 0 where unknown.
    #[prost(uint32, repeated, tag = "5")]
    pub lines: Vec<u32>,
}

/// The stack tree without its root, so the first row is stack 1.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Nodes {
    /// The node's stack id minus its caller's.
    #[prost(uint32, repeated, tag = "1")]
    pub caller_distances: Vec<u32>,
    /// References to locations; none is a gap.
    #[prost(uint32, repeated, tag = "2")]
    pub locations: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Totals {
    /// Each stack id minus the one before it in this chunk.
    #[prost(uint32, repeated, tag = "1")]
    pub stack_steps: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    pub bytes: Vec<u64>,
    #[prost(uint64, repeated, tag = "3")]
    pub blocks: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Thread {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, optional, tag = "2")]
    pub parent: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub os_id: Option<u64>,
    /// Reference to a string.
    #[prost(uint32, tag = "4")]
    pub name: u32,
    #[prost(bool, tag = "5")]
    pub exited: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Owner {
    #[prost(uint64, tag = "1")]
    pub thread: u64,
    /// A scope's id, or 0.
    #[prost(uint64, tag = "2")]
    pub scope: u64,
    #[prost(bool, tag = "3")]
    pub inherited: bool,
    #[prost(bool, tag = "4")]
    pub is_sampled: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Scope {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, optional, tag = "2")]
    pub parent: Option<u64>,
    /// Reference to a string.
    #[prost(uint32, tag = "3")]
    pub name: u32,
}

/// A step is a value minus the one before it in this chunk; 32-bit steps wrap.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Blocks {
    #[prost(uint64, repeated, tag = "1")]
    pub address_steps: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    pub sizes: Vec<u64>,
    #[prost(uint32, repeated, tag = "3")]
    pub stacks: Vec<u32>,
    /// Indexes of owners.
    #[prost(uint32, repeated, tag = "4")]
    pub owners: Vec<u32>,
    #[prost(sint32, repeated, tag = "5")]
    pub epoch_steps: Vec<i32>,
    #[prost(sint32, repeated, tag = "6")]
    pub age_steps: Vec<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Preview {
    /// Index of a block.
    #[prost(uint32, tag = "1")]
    pub block: u32,
    #[prost(string, tag = "2")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Process {
    /// Absent for the snapshot's own process and its machine.
    #[prost(uint32, optional, tag = "1")]
    pub other_id: Option<u32>,
    /// Reference to a string.
    #[prost(uint32, tag = "2")]
    pub name: u32,
    /// References to strings: the names of the counters that are known.
    #[prost(uint32, repeated, tag = "3")]
    pub counters: Vec<u32>,
    #[prost(uint64, repeated, tag = "4")]
    pub values: Vec<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Region {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub size: u64,
    /// Index into `RegionKind::ALL`.
    #[prost(uint32, tag = "3")]
    pub kind: u32,
    /// The four bytes of `rw-p`.
    #[prost(fixed32, tag = "4")]
    pub permissions: u32,
    /// Reference to a string.
    #[prost(uint32, tag = "5")]
    pub name: u32,
    #[prost(uint64, optional, tag = "6")]
    pub resident: Option<u64>,
}

/// Only ever appended to.
pub(super) const ROOT_KINDS: [RootKind; 6] = [
    RootKind::Static,
    RootKind::ThreadLocal,
    RootKind::Local,
    RootKind::UnlistedBlock,
    RootKind::StackWord,
    RootKind::Register,
];

/// All but the kind are references to strings.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Root {
    /// Index into `ROOT_KINDS`.
    #[prost(uint32, tag = "1")]
    pub kind: u32,
    #[prost(uint32, tag = "2")]
    pub name: u32,
    #[prost(uint32, tag = "3")]
    pub type_name: u32,
    #[prost(uint32, tag = "4")]
    pub function: u32,
    #[prost(uint32, tag = "5")]
    pub thread: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Edges {
    /// The index of a block, minus the one before it in this chunk.
    #[prost(sint32, repeated, tag = "1")]
    pub target_steps: Vec<i32>,
    /// The index of a label, shifted left over two bits: owning, raw, guessed or weak.
    #[prost(uint32, repeated, tag = "2")]
    pub labels_and_kinds: Vec<u32>,
}
