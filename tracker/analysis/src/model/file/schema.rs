//! The protobuf messages of a file. A tag keeps its meaning for ever; new data gets a new tag.
//!
//! Each table is the concatenation of its rows in all chunks, and a row refers only to rows that
//! came before it, in the order of `Chunk`'s fields. A *reference* is a row's index plus one, or 0
//! for none. The long tables are stored by column, which compresses better.

use crate::model::graph::RootKind;
use crate::model::protobuf::{Fixed, messages};
use crate::model::tasks::TaskState;
use crate::model::waste::WasteKind;

/// Only ever appended to.
pub(super) const ROOT_KINDS: [RootKind; 6] = [
    RootKind::Static,
    RootKind::ThreadLocal,
    RootKind::Local,
    RootKind::UnlistedBlock,
    RootKind::StackWord,
    RootKind::Register,
];

/// Only ever appended to.
pub(super) const TASK_STATES: [TaskState; 4] = [
    TaskState::NotStarted,
    TaskState::Running,
    TaskState::Parked,
    TaskState::Finished,
];

/// A reader refuses any other, so a new kind needs tables of its own.
pub(super) const WASTE_KINDS: [WasteKind; 6] = [
    WasteKind::UnusedCapacity,
    WasteKind::UnusedBuffer,
    WasteKind::Duplicate,
    WasteKind::LargeVariant,
    WasteKind::LargeFuture,
    WasteKind::Padding,
];

/// The number that a file has for `value`, which is in one of the lists above.
pub(super) fn index_in<T: PartialEq>(list: &[T], value: T) -> u32 {
    list.iter().take_while(|other| **other != value).count() as u32
}

messages! {
    pub struct Chunk {
        strings: Vec<String> = 1,
        /// In exactly one chunk.
        summary: Option<Summary> = 2,
        modules: Vec<Module> = 3,
        locations: Vec<Location> = 4,
        nodes: Option<Nodes> = 5,
        totals: Option<Totals> = 6,
        threads: Vec<Thread> = 7,
        owners: Vec<BlockOwner> = 8,
        blocks: Option<Blocks> = 9,
        scopes: Vec<Scope> = 10,
        /// Blocks that the snapshot does not cover, but that its references may lead through.
        outside_blocks: Option<Blocks> = 11,
        /// For each of `blocks`, how many outside blocks come just before it; empty if there are none.
        /// The tables below number the blocks of both tables together, in that order.
        outside_before: Vec<u32> = 12,
        /// References to strings.
        type_names: Vec<u32> = 13,
        /// By stack id: a reference to a type name, shifted left over a bit that is set if it is
        /// certain.
        stack_types: Vec<u32> = 14,
        /// The same for each block, if there are references.
        block_types: Vec<u32> = 15,
        previews: Vec<Preview> = 16,
        /// References to strings: field paths. The first is empty.
        labels: Vec<u32> = 17,
        /// References to strings: why roots or edges may be missing.
        incomplete: Vec<u32> = 18,
        roots: Vec<Root> = 19,
        /// How many of `edges` each block has, and then each root.
        edge_counts: Vec<u32> = 20,
        edges: Option<Edges> = 21,
        /// Ascending by id.
        heaps: Vec<NamedHeap> = 22,
        /// Ascending: the stacks whose blocks are not the global allocator's.
        tagged_stacks: Vec<u32> = 23,
        /// The id of the heap of each.
        stack_heaps: Vec<u32> = 24,
        misuses: Vec<Misuse> = 25,
        /// Ascending by address.
        lent_blocks: Vec<LentBlock> = 26,
        lengths: Option<Lengths> = 27,
        fields: Vec<FieldName> = 28,
        processes: Vec<Process> = 30,
        /// Ascending by address.
        regions: Vec<Region> = 31,
        /// Ascending by address.
        resident_blocks: Vec<ResidentBlock> = 40,
        /// Set in one chunk if tasks were looked for.
        has_tasks: bool = 50,
        /// References to strings.
        task_notes: Vec<u32> = 51,
        await_points: Vec<AwaitPoint> = 52,
        await_links: Vec<AwaitLink> = 53,
        variables: Vec<Variable> = 54,
        tasks: Option<Tasks> = 55,
        holdings: Option<Holdings> = 56,
        /// In one chunk if the peak and the churn were recorded.
        peak_uptime_nanos: Option<u64> = 60,
        peak: Option<Totals> = 61,
        /// One row for each of `totals`.
        churn: Option<Churn> = 62,
        /// In one chunk if waste was looked for. False if only unused capacity and buffers were.
        has_all_waste: Option<bool> = 80,
        waste_causes: Vec<WasteCause> = 81,
        wasted: Option<Wasted> = 82,
    }

    pub struct Summary {
        run: u64 = 1 as Fixed,
        process_id: u32 = 2,
        epoch: u32 = 3,
        unix_nanos: u64 = 4,
        uptime_nanos: u64 = 5,
        /// Reference to a string.
        label: u32 = 6,
        /// Reference to a string.
        advice: u32 = 7,
        paused: bool = 8,
        pauses: u64 = 9,
        missed_allocations: u64 = 10,
        missed_frees: u64 = 11,
        born_after_epoch: Option<u32> = 12,
        /// How many blocks the file lists.
        blocks: u64 = 13,
        /// The sum of their sizes.
        bytes: u64 = 14,
        /// The id of the only scope that it covers.
        scope: Option<u64> = 15,
        /// The id of the only thread that it covers, with its descendants.
        thread_tree: Option<u64> = 16,
        /// Reference to a string.
        type_advice: u32 = 17,
        has_references: bool = 18,
        /// How many rows `outside_blocks` has.
        outside_blocks: u64 = 19,
        /// The only heaps that it covers.
        heap: Option<HeapChoice> = 20,
        counts_cached: bool = 21,
        sample_interval: u64 = 22,
    }

    pub struct HeapChoice {
        /// A heap's id, or 0 for the global allocator. Absent if no heap had the name.
        heap: Option<u32> = 1,
        /// Every heap that has the name of that one.
        by_name: bool = 2,
    }

    pub struct NamedHeap {
        /// 1 is C's `malloc`.
        id: u32 = 1,
        /// Reference to a string, as are the next two.
        name: u32 = 2,
        title: u32 = 3,
        file: u32 = 4,
        line: u32 = 5,
        cache_stack: Option<u32> = 6,
        used_bytes: u64 = 7,
        used_blocks: u64 = 8,
        cached_bytes: u64 = 9,
    }

    pub struct Misuse {
        heap: u32 = 1,
        /// Index into `MisuseKind::ALL`.
        kind: u32 = 2,
        stack: u32 = 3,
        count: u64 = 4,
    }

    /// A block that one heap handed out and another has taken for its own memory.
    pub struct LentBlock {
        address: u64 = 1,
        size: u64 = 2,
        stack: u32 = 3,
        owner: u32 = 4,
        epoch: u32 = 5,
        age_ticks: u32 = 6,
    }

    pub struct Module {
        /// Reference to a string.
        path: u32 = 1,
        build_id: Vec<u8> = 2,
        bias: u64 = 3,
        is_executable: bool = 4,
    }

    /// A return address and its source frames, innermost first.
    pub struct Location {
        /// Reference to a module.
        module: u32 = 1,
        address: u64 = 2,
        /// References to strings.
        functions: Vec<u32> = 3,
        /// References to strings.
        files: Vec<u32> = 4,
        /// 0 where unknown.
        lines: Vec<u32> = 5,
    }

    /// The stack tree without its root, so the first row is stack 1.
    pub struct Nodes {
        /// The node's stack id minus its caller's.
        caller_distances: Vec<u32> = 1,
        /// References to locations; none is a gap.
        locations: Vec<u32> = 2,
    }

    pub struct Totals {
        /// Each stack id minus the one before it in this chunk.
        stack_steps: Vec<u32> = 1,
        bytes: Vec<u64> = 2,
        blocks: Vec<u64> = 3,
    }

    /// Lifetimes are in units of 10 ms.
    pub struct Churn {
        frees: Vec<u64> = 1,
        temporaries: Vec<u64> = 2,
        lifetimes: Vec<u64> = 3,
        longest_lifetimes: Vec<u64> = 4,
        reallocations: Vec<u64> = 5,
        copied_bytes: Vec<u64> = 6,
        growths: Vec<u64> = 7,
    }

    pub struct Thread {
        id: u64 = 1,
        parent: Option<u64> = 2,
        os_id: Option<u64> = 3,
        /// Reference to a string.
        name: u32 = 4,
        exited: bool = 5,
    }

    pub struct BlockOwner {
        thread: u64 = 1,
        /// A scope's id, or 0.
        scope: u64 = 2,
        inherited: bool = 3,
        is_sampled: bool = 4,
    }

    pub struct Scope {
        id: u64 = 1,
        parent: Option<u64> = 2,
        /// Reference to a string.
        name: u32 = 3,
    }

    /// A step is a value minus the one before it in this chunk; 32-bit steps wrap.
    pub struct Blocks {
        address_steps: Vec<u64> = 1,
        sizes: Vec<u64> = 2,
        stacks: Vec<u32> = 3,
        /// Indexes of owners.
        owners: Vec<u32> = 4,
        epoch_steps: Vec<i32> = 5,
        age_steps: Vec<i32> = 6,
    }

    pub struct Preview {
        /// Index of a block.
        block: u32 = 1,
        text: String = 2,
    }

    pub struct Process {
        /// Absent for the snapshot's own process and its machine.
        other_id: Option<u32> = 1,
        /// Reference to a string.
        name: u32 = 2,
        /// References to strings: the names of the counters that are known.
        counters: Vec<u32> = 3,
        values: Vec<u64> = 4,
    }

    pub struct Region {
        start: u64 = 1,
        size: u64 = 2,
        /// Index into `RegionKind::ALL`.
        kind: u32 = 3,
        /// The four bytes of `rw-p`.
        permissions: u32 = 4 as Fixed,
        /// Reference to a string.
        name: u32 = 5,
        resident: Option<u64> = 6,
    }

    pub struct ResidentBlock {
        address: u64 = 1,
        resident: u64 = 2,
    }

    /// All but the kind are references to strings.
    pub struct Root {
        /// Index into `ROOT_KINDS`.
        kind: u32 = 1,
        name: u32 = 2,
        type_name: u32 = 3,
        function: u32 = 4,
        thread: u32 = 5,
    }

    /// How many elements collections have in their blocks, ascending by block.
    pub struct Lengths {
        /// The index of a block, minus the one before it in this chunk.
        block_steps: Vec<u32> = 1,
        element_bytes: Vec<u32> = 2,
        elements: Vec<u64> = 3,
    }

    /// A field that a label names. Both are references to strings.
    pub struct FieldName {
        owner: u32 = 1,
        name: u32 = 2,
    }

    /// All but the line and the flag are references to strings.
    pub struct AwaitPoint {
        name: u32 = 1,
        is_leaf: bool = 2,
        file: u32 = 3,
        line: Option<u32> = 4,
        object: u32 = 5,
    }

    /// The start of the next chain, or else the next link of the latest.
    pub struct AwaitLink {
        /// Reference to a point; none starts a chain.
        point: u32 = 1,
        depth: u32 = 2,
    }

    pub struct Variable {
        /// Reference to a string, as is the next.
        name: u32 = 1,
        type_name: u32 = 2,
        inline_bytes: u32 = 3,
    }

    /// Ascending by block.
    pub struct Tasks {
        /// The index of a block, minus the one before it in this chunk.
        block_steps: Vec<u32> = 1,
        /// Indexes of chains.
        chains: Vec<u32> = 2,
        /// An index into `TASK_STATES`, shifted left over a bit that is set if it seems stuck.
        states: Vec<u32> = 3,
    }

    pub struct Holdings {
        /// The index of a task, minus the one before it in this chunk.
        task_steps: Vec<u32> = 1,
        /// Indexes of variables.
        variables: Vec<u32> = 2,
        /// References to blocks.
        blocks: Vec<u32> = 3,
    }

    /// As `model::waste::Cause`.
    pub struct WasteCause {
        /// Index into `WASTE_KINDS`.
        kind: u32 = 1,
        /// Reference to a string, as is the next.
        subject: u32 = 2,
        largest: u32 = 3,
        size: u64 = 4,
        smaller_size: u64 = 5,
    }

    /// Ascending by block.
    pub struct Wasted {
        /// The index of a block, minus the one before it in this chunk.
        block_steps: Vec<u32> = 1,
        /// Indexes of causes.
        causes: Vec<u32> = 2,
        bytes: Vec<u64> = 3,
        parts: Vec<u64> = 4,
        wholes: Vec<u64> = 5,
    }

    pub struct Edges {
        /// The index of a block, minus the one before it in this chunk.
        target_steps: Vec<i32> = 1,
        /// The index of a label, shifted left over two bits: owning, raw, guessed or weak.
        labels_and_kinds: Vec<u32> = 2,
    }
}
