//! What blocks refer to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::View;
use super::holders::{field, fields};
use crate::model::graph::{EdgeKind, Graph};
use crate::model::heap::Block;
use crate::usage::Usage;

/// References of one kind, from one field, to blocks of one type.
#[derive(Clone, Copy, Debug)]
pub struct Referent<'a> {
    pub field: &'a str,
    pub kind: EdgeKind,
    /// The largest of the blocks.
    pub target: u32,
    /// Each block counts once.
    pub usage: Usage,
}

/// One for each edge.
pub fn of_block<'a>(
    blocks: &'a [Block],
    graph: &'a Graph,
    block: u32,
) -> impl Iterator<Item = Referent<'a>> {
    graph.edges_of(block as usize).iter().map(|&edge| Referent {
        field: graph.label(edge),
        kind: edge.kind(),
        target: edge.target,
        usage: Usage::of_block(blocks[edge.target as usize].size),
    })
}

/// Largest first.
pub fn merged<'a>(view: View<'a>, blocks: impl Iterator<Item = u32>) -> Vec<Referent<'a>> {
    let fields = fields(view);
    let mut groups: BTreeMap<_, Vec<u32>> = BTreeMap::new();
    for edge in blocks.flat_map(|block| view.graph.edges_of(block as usize)) {
        let key = (fields[edge.label()], edge.kind(), view.kind(edge.target));
        groups.entry(key).or_default().push(edge.target);
    }
    let size = |block: &u32| view.blocks[*block as usize].size;
    let referent = |((label, kind, _), mut targets): ((u32, _, _), Vec<u32>)| {
        targets.sort_unstable();
        targets.dedup();
        Some(Referent {
            field: field(&view.graph.labels[label as usize]),
            kind,
            target: targets.iter().copied().max_by_key(size)?,
            usage: targets.iter().map(|&target| view.usage(target)).sum(),
        })
    };
    let mut referents: Vec<_> = groups.into_iter().filter_map(referent).collect();
    referents.sort_by_key(|referent| Reverse(referent.usage));
    referents
}
