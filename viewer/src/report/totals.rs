//! Every listed block of a snapshot, added up in the ways that the views need. These sums are
//! complete, however many instances the report leaves out.

use std::cmp::Reverse;
use std::collections::HashMap;

use heaplens_analysis::graph::holders::field;
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;

use super::blocks::Blocks;
use super::names::{Names, Owner};
use super::packed::{PackedTable, columns};

const MAX_LINKS: usize = 20_000;

columns! {
    GroupColumn: Type, TypeByStack, Owner, Generation, Holder, Keeper, Blocks, Bytes, Guessed
}
columns! { RetainedColumn: Type, Owner, Bytes }
columns! { SiteColumn: Stack, Type, TypeByStack, Hold, Owner, Blocks, Bytes }
columns! { AllocatedColumn: Stack, Bytes }
columns! { LinkColumn: From, Label, Kind, Type, Owner, Blocks, Bytes }

/// Rows of `S` sums by a key of `K` numbers.
#[derive(Default)]
pub struct Sums<const K: usize, const S: usize>(HashMap<[u32; K], [u64; S]>);

impl<const K: usize, const S: usize> Sums<K, S> {
    pub fn add(&mut self, key: [u32; K], amounts: [u64; S]) {
        let sums = self.0.entry(key).or_insert([0; S]);
        for (sum, amount) in sums.iter_mut().zip(amounts) {
            *sum = sum.saturating_add(amount);
        }
    }

    fn sorted(self) -> Vec<([u32; K], [u64; S])> {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable();
        rows
    }

    pub fn table<C, const N: usize>(self, columns: [C; N]) -> PackedTable<C> {
        const { assert!(N == K + S) };
        let rows = self.sorted().into_iter().map(|(key, sums)| {
            std::array::from_fn(|at| if at < K { key[at].into() } else { sums[at - K] })
        });
        PackedTable::new(columns, rows)
    }
}

/// By everything but the stack. `by_path` and `by_dominator` give each block's holder.
pub fn groups(blocks: &Blocks, by_path: &[u32], by_dominator: &[u32]) -> PackedTable<GroupColumn> {
    let mut sums = Sums::default();
    for (index, block) in blocks.listed() {
        let (types, (bytes, count)) = (blocks.types[index], blocks.heap.estimate(block));
        let key = [
            types.best,
            types.by_stack,
            blocks.owner(block),
            blocks.thresholds.generation(block) as u32,
            by_path[index],
            by_dominator[index],
        ];
        let guessed = if types.is_guess { count } else { 0 };
        sums.add(key, [count, bytes, guessed]);
    }
    sums.table(GroupColumn::ALL)
}

/// The bytes of each owner that the listed blocks of each type retain. A block counts once for a
/// type, however many of its dominators have that type.
pub fn retained(blocks: &Blocks) -> PackedTable<RetainedColumn> {
    let Some(retention) = blocks.snapshot.retention() else {
        return Sums::<2, 1>::default().table(RetainedColumn::ALL);
    };
    let dominators = &retention.dominators;
    let mut sets = TypeSets::default();
    // For each node, the types of its dominators and its own.
    let mut set_of = vec![TypeSets::EMPTY; dominators.of_node.len()];
    let mut by_set = Sums::default();
    for node in dominators.order.iter().map(|&node| node as usize) {
        let Some(block) = blocks.heap.blocks.get(node) else {
            continue;
        };
        let above = set_of.get(dominators.of_node[node] as usize);
        let mut set = above.copied().unwrap_or(TypeSets::EMPTY);
        if blocks.is_listed(node) {
            set = sets.with(set, blocks.types[node].best);
        }
        set_of[node] = set;
        by_set.add([set, blocks.owner(block)], [block.size]);
    }
    let mut sums = Sums::default();
    for ([set, owner], bytes) in by_set.0 {
        for type_number in sets.members(set) {
            sums.add([type_number, owner], bytes);
        }
    }
    sums.table(RetainedColumn::ALL)
}

/// Sets of types by number. Entry `i` is set `i + 1`: a smaller set, and one more type.
#[derive(Default)]
struct TypeSets(Indexed<(u32, u32)>);

impl TypeSets {
    const EMPTY: u32 = 0;

    fn with(&mut self, set: u32, type_number: u32) -> u32 {
        if self.members(set).any(|member| member == type_number) {
            return set;
        }
        self.0.intern(&(set, type_number)) + 1
    }

    fn members(&self, set: u32) -> impl Iterator<Item = u32> {
        let entry = |set: u32| Some(self.0.values[set.checked_sub(1)? as usize]);
        std::iter::successors(entry(set), move |&(rest, _)| entry(rest)).map(|(_, member)| member)
    }
}

/// By stack. Past `max_rows`, the smallest stacks are no longer split by thread and scope.
pub fn sites(blocks: &Blocks, max_rows: usize, names: &mut Names) -> PackedTable<SiteColumn> {
    const OWNER: usize = SiteColumn::Owner as usize;
    let mut sums = Sums::default();
    for (index, block) in blocks.listed() {
        let (types, (bytes, count)) = (blocks.types[index], blocks.heap.estimate(block));
        let (stack, owner) = (blocks.stack(block), blocks.owner(block));
        let state = blocks.state(index) as u32;
        let key = [stack, types.best, types.by_stack, state, owner];
        sums.add(key, [count, bytes]);
    }
    let mut excess = sums.0.len().saturating_sub(max_rows);
    if excess > 0 {
        let rows = std::mem::take(&mut sums).sorted();
        let sites = rows.chunk_by(|one, other| one.0[..OWNER] == other.0[..OWNER]);
        let mut sites: Vec<_> = sites.collect();
        sites.sort_by_cached_key(|site| site.iter().map(|(_, [_, bytes])| bytes).sum::<u64>());
        for site in sites {
            let is_merged = excess > 0 && site.len() > 1;
            excess = excess.saturating_sub(site.len() - 1);
            for &(mut key, amounts) in site {
                if is_merged {
                    key[OWNER] = names.owners.intern(&Owner::default());
                }
                sums.add(key, amounts);
            }
        }
    }
    sums.table(SiteColumn::ALL)
}

/// The bytes that each stack ever allocated, in the heaps that the snapshot covers.
pub fn allocated(
    snapshot: &SnapshotData,
    numbers: &HashMap<StackId, u32>,
) -> PackedTable<AllocatedColumn> {
    let (stacks, choice) = (&snapshot.state().stacks, snapshot.coverage().heap);
    let mut sums = Sums::default();
    for totals in stacks.totals.iter().filter(|totals| totals.bytes > 0) {
        if stacks.heaps.covers(choice, totals.stack) {
            sums.add([numbers[&totals.stack]], [totals.bytes]);
        }
    }
    sums.table(AllocatedColumn::ALL)
}

/// What the blocks of each type refer to, by field and type, and whether small rows were left out.
/// A block that many refer to through one field counts once.
pub fn links(blocks: &Blocks, names: &mut Names) -> (PackedTable<LinkColumn>, bool) {
    let mut edges = Vec::new();
    if let Some(graph) = blocks.snapshot.graph() {
        let fields = graph.labels.iter().map(|label| field(label));
        let fields: Vec<_> = fields.map(|field| names.labels.intern(field)).collect();
        for (index, _) in blocks.listed() {
            let from = blocks.types[index].best;
            for edge in graph.edges_of(index) {
                edges.push([from, fields[edge.label()], edge.kind() as u32, edge.target]);
            }
        }
    }
    edges.sort_unstable();
    edges.dedup();
    let mut sums = Sums::default();
    for [from, label, kind, target] in edges {
        let block = &blocks.heap.blocks[target as usize];
        let types = blocks.types[target as usize];
        let key = [from, label, kind, types.best, blocks.owner(block)];
        sums.add(key, [1, block.size]);
    }
    let is_cut = sums.0.len() > MAX_LINKS;
    if is_cut {
        let mut rows = sums.sorted();
        rows.sort_by_key(|&(_, [_, bytes])| Reverse(bytes));
        sums = Sums(rows.into_iter().take(MAX_LINKS).collect());
    }
    (sums.table(LinkColumn::ALL), is_cut)
}
