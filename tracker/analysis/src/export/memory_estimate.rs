//! Generous estimates of the memory that an export takes. Stacks share their callers in a snapshot
//! and not in its exports, which can therefore be a hundred times as large.

use crate::frames::{FrameTable, NamedFrame};
#[cfg(feature = "flamegraph")]
use crate::graph::{holders::TOP, suspects::WeightedHolders};
use crate::model::counters::ProcessState;
use crate::model::stacks::StackId;
use crate::snapshot::{DiffData, SiteList, SnapshotData};

/// How many times its length a text can take: its buffer doubles, and is then copied for the caller.
const COPIES: u64 = 4;

/// How many names there are, and how long they are together.
#[derive(Clone, Copy, Default)]
struct NameSizes {
    count: u64,
    bytes: u64,
}

impl NameSizes {
    fn add(&mut self, name: &str) {
        self.count += 1;
        self.bytes += name.len() as u64;
    }

    fn with_overhead(self, bytes_for_each: u64) -> u64 {
        self.bytes + self.count * bytes_for_each
    }
}

/// How much an export has to write. Each `to_` method gives the bytes for one format.
#[derive(Default)]
pub struct ExportSize {
    stacks: u64,
    /// Once for each stack that they are on.
    on_stacks: NameSizes,
    /// Once for each node of the tree of calls.
    in_tree: NameSizes,
    /// Each function once, and each file.
    distinct: NameSizes,
}

impl ExportSize {
    pub fn of_stacks(table: &FrameTable, stacks: impl Iterator<Item = StackId>) -> Self {
        let mut size = Self::default();
        size.add_table(table);
        stacks.for_each(|stack| size.add_stack(table, stack));
        size
    }

    pub fn of_snapshot(snapshot: &SnapshotData) -> Self {
        Self::of_stacks(snapshot.frames(SiteList::Live), snapshot.tally().stacks())
    }

    pub fn of_diff(diff: &DiffData) -> Self {
        let (mut size, tables) = (Self::default(), diff.tables());
        size.add_table(tables.before);
        size.add_table(tables.after);
        for change in diff.changes() {
            size.add_stack(tables.get(change.side), change.stack);
        }
        size
    }

    #[cfg(feature = "flamegraph")]
    pub fn of_holders(weighted_holders: WeightedHolders) -> Self {
        let (mut size, holders) = (Self::default(), &weighted_holders.holders.all);
        for (holder, usage) in holders.iter().zip(weighted_holders.usage) {
            size.in_tree.add(&holder.name);
            size.distinct.add(&holder.name);
            if usage.bytes > 0 {
                let chain = std::iter::successors(Some(holder), |holder| {
                    (holder.parent != TOP).then(|| &holders[holder.parent as usize])
                });
                chain.for_each(|holder| size.on_stacks.add(&holder.name));
            }
        }
        size
    }

    fn add_table(&mut self, table: &FrameTable) {
        for frame in table.of_each_node() {
            self.in_tree.add(&frame.label());
        }
        for frame in table.all() {
            self.distinct.add(&frame.label());
            self.distinct
                .add(frame.source.file.as_deref().unwrap_or(""));
        }
    }

    fn add_stack(&mut self, table: &FrameTable, stack: StackId) {
        self.stacks += 1;
        let add = |frame: &NamedFrame| self.on_stacks.add(&frame.label());
        table.frames(stack).for_each(add);
    }

    /// For JSON and pprof, where a stack is a list of numbers.
    pub fn to_list(&self) -> u64 {
        COPIES * (self.stacks * 650 + self.on_stacks.count * 8 + self.distinct.with_overhead(200))
    }

    /// For a format that repeats each frame's function and file in each stack.
    pub fn to_spell_out(&self) -> u64 {
        COPIES * self.on_stacks.with_overhead(1500)
    }

    pub fn to_fold(&self) -> u64 {
        COPIES * (self.stacks * 50 + self.on_stacks.with_overhead(1))
            + self.distinct.with_overhead(50)
    }

    #[cfg(feature = "flamegraph")]
    pub fn to_draw(&self) -> u64 {
        // A box has its name twice, and escaping lengthens the names of generic functions.
        let boxes = self.in_tree.with_overhead(300) + 2 * self.in_tree.bytes;
        COPIES * (boxes + self.distinct.with_overhead(100))
    }
}

/// For the address map and the counters, as text or as JSON.
pub fn to_describe(process: Option<&ProcessState>) -> u64 {
    process.map_or(0, |process| {
        (process.regions.len() + process.large_blocks.len()) as u64 * 2000
    })
}

/// For this many types, threads or findings in JSON.
pub fn to_list_rows(rows: usize) -> u64 {
    COPIES * rows as u64 * 1000
}
