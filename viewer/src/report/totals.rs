//! Every listed block of a snapshot, added up in the ways that the views need. These sums are
//! the library's, however many instances the report leaves out.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::blocks::Blocks;
use super::instances::edge_kind;
use super::names::Names;
use super::packed::Table;

const MAX_LINKS: usize = 20_000;

/// Rows of `S` sums by a key of `K` numbers.
struct Sums<const K: usize, const S: usize>(HashMap<[u32; K], [u64; S]>);

impl<const K: usize, const S: usize> Sums<K, S> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn add(&mut self, key: [u32; K], amounts: [u64; S]) {
        let sums = self.0.entry(key).or_insert([0; S]);
        sums.iter_mut()
            .zip(amounts)
            .for_each(|(sum, amount)| *sum = sum.saturating_add(amount));
    }

    fn sorted(self) -> Vec<([u32; K], [u64; S])> {
        let mut rows: Vec<_> = self.0.into_iter().collect();
        rows.sort_unstable();
        rows
    }

    fn table<const N: usize>(self, columns: [&'static str; N]) -> Table {
        const { assert!(N == K + S) };
        let rows = self.sorted().into_iter().map(|(key, sums)| {
            std::array::from_fn(|at| if at < K { key[at].into() } else { sums[at - K] })
        });
        Table::new(columns, rows)
    }
}

/// By everything but the stack. `holders` and `keepers` are each block's node in the two trees.
pub fn groups(blocks: &Blocks, holders: &[u32], keepers: &[u32]) -> Table {
    let outermost = blocks.references.map(|it| (it, it.outermost()));
    let mut sums = Sums::new();
    for (index, block) in blocks.listed() {
        let at = index as usize;
        let retained = match &outermost {
            Some((references, is_outermost)) if is_outermost[at] => references.link(index).retained,
            _ => 0,
        };
        sums.add(
            [
                block.kind,
                block.kind_by_stack,
                block.owner,
                block.generation.into(),
                holders[at],
                keepers[at],
            ],
            [
                block.blocks,
                block.bytes,
                retained,
                block.blocks * u64::from(block.is_guess),
            ],
        );
    }
    sums.table([
        "type",
        "typeByStack",
        "owner",
        "generation",
        "holder",
        "keeper",
        "blocks",
        "bytes",
        "retained",
        "guessed",
    ])
}

/// By stack. Past `most_rows`, the smallest stacks are no longer split by thread and scope.
pub fn sites(blocks: &Blocks, most_rows: usize, names: &mut Names) -> Table {
    let mut sums = Sums::new();
    for (index, block) in blocks.listed() {
        let key = [
            block.stack,
            block.kind,
            block.kind_by_stack,
            blocks.hold(index),
            block.owner,
        ];
        sums.add(key, [block.blocks, block.bytes]);
    }
    let mut excess = sums.0.len().saturating_sub(most_rows);
    if excess > 0 {
        let rows = std::mem::replace(&mut sums, Sums::new()).sorted();
        let mut sites: Vec<_> = rows
            .chunk_by(|one, other| one.0[..4] == other.0[..4])
            .collect();
        sites.sort_by_cached_key(|site| site.iter().map(|(_, [_, bytes])| bytes).sum::<u64>());
        for site in sites {
            let is_merged = excess > 0 && site.len() > 1;
            excess = excess.saturating_sub(site.len() - 1);
            for &(mut key, amounts) in site {
                if is_merged {
                    key[4] = names.anyone();
                }
                sums.add(key, amounts);
            }
        }
    }
    sums.table([
        "stack",
        "type",
        "typeByStack",
        "hold",
        "owner",
        "blocks",
        "bytes",
    ])
}

/// The bytes that each stack ever allocated.
pub fn allocated(stacks: impl Iterator<Item = (u32, u64)>) -> Table {
    let mut sums = Sums::new();
    stacks
        .filter(|it| it.1 > 0)
        .for_each(|(stack, bytes)| sums.add([stack], [bytes]));
    sums.table(["stack", "bytes"])
}

/// What the blocks of each type refer to, by field and type, and whether small rows were left out.
/// A block that many refer to through one field counts once.
pub fn links(blocks: &Blocks, names: &mut Names) -> (Table, bool) {
    let mut edges = Vec::new();
    if let Some(references) = blocks.references {
        let fields: Vec<_> = references
            .labels()
            .map(|(_, field)| names.labels.number(field))
            .collect();
        for (index, block) in blocks.listed() {
            let edge = |(target, label, kind)| {
                [block.kind, fields[label as usize], edge_kind(kind), target]
            };
            edges.extend(references.edges(index).map(edge));
        }
    }
    edges.sort_unstable();
    edges.dedup();
    let mut sums = Sums::new();
    for [from, label, kind, target] in edges {
        let target = &blocks.all[target as usize];
        sums.add(
            [from, label, kind, target.kind, target.owner],
            [1, target.size],
        );
    }
    let is_cut = sums.0.len() > MAX_LINKS;
    if is_cut {
        let mut rows = sums.sorted();
        rows.sort_by_key(|&(_, [_, bytes])| Reverse(bytes));
        sums = Sums(rows.into_iter().take(MAX_LINKS).collect());
    }
    (
        sums.table(["from", "label", "kind", "type", "owner", "blocks", "bytes"]),
        is_cut,
    )
}
