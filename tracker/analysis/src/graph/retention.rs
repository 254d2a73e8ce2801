//! Retained size: a block, and all that can be reached only through it.

use super::best_paths::{BestPaths, Reachability};
use super::dominators::{self, Dominators};
use super::{NONE, View};
use crate::model::graph::{Edge, Graph};
use crate::model::heap::Block;

pub struct Retention {
    pub dominators: Dominators,
    /// Indexed by node.
    pub bytes: Vec<u64>,
}

impl Retention {
    pub fn find(blocks: &[Block], graph: &Graph, best_paths: &BestPaths) -> Self {
        let (of_block, block_count) = (&best_paths.of_block[..], blocks.len() as u32);
        let roots = block_count..block_count + graph.roots.len() as u32;
        let is_leader =
            |block: &u32| of_block[*block as usize].reachability == Reachability::LostDirectly;
        let leaders = best_paths.unreachable().iter().copied().filter(is_leader);
        // A borrow does not retain a block that has an owner, nor does a lost block retain a live one.
        let retains = |from: u32, edge: Edge| {
            let best = &of_block[edge.target as usize];
            edge.kind() as u8 <= best.edge().kind() as u8
                && (from >= block_count
                    || of_block[from as usize].reachability.is_reachable()
                        == best.reachability.is_reachable())
        };
        let dominators = dominators::find(graph, roots.clone().chain(leaders), retains);

        let mut retained = Vec::with_capacity(roots.end as usize);
        retained.extend(blocks.iter().map(|block| block.size));
        retained.resize(roots.end as usize, 0);
        let (bytes, of_node) = (&mut retained[..], &dominators.of_node[..]);
        for &node in dominators.order.iter().rev() {
            if of_node[node as usize] != NONE {
                bytes[of_node[node as usize] as usize] += bytes[node as usize];
            }
        }
        Self {
            dominators,
            bytes: retained,
        }
    }

    /// For each node, the position in `owners` of the nearest of those blocks that retains it.
    pub fn nearest_owners(&self, owners: impl Iterator<Item = u32>) -> Vec<Option<u32>> {
        let Dominators { order, of_node } = &self.dominators;
        let mut nearest = vec![None; of_node.len()];
        for (position, block) in (0..).zip(owners) {
            nearest[block as usize] = Some(position);
        }
        for &node in order {
            let above = of_node[node as usize];
            if above != NONE && nearest[node as usize].is_none() {
                nearest[node as usize] = nearest[above as usize];
            }
        }
        nearest
    }

    /// For each kind, the bytes that its wanted blocks retain, with no byte counted twice.
    pub fn by_kind(&self, view: View, is_wanted: impl Fn(&Block) -> bool) -> Vec<u64> {
        let mut retained = vec![0; view.kinds.count()];
        self.visit_outermost(view, is_wanted, |block| {
            retained[view.kind(block) as usize] += self.bytes[block as usize];
        });
        retained
    }

    /// Visits the listed and wanted blocks, except those that another of the same kind retains.
    pub fn visit_outermost(
        &self,
        view: View,
        is_wanted: impl Fn(&Block) -> bool,
        mut visit: impl FnMut(u32),
    ) {
        let Dominators { order, of_node } = &self.dominators;
        let top = of_node.len();
        let [mut first_child, mut next_sibling] = [(); 2].map(|()| vec![NONE; top + 1]);
        for &node in order.iter().rev() {
            let first = &mut first_child[(of_node[node as usize] as usize).min(top)];
            next_sibling[node as usize] = std::mem::replace(first, node);
        }

        // For each kind, its outermost block above the current node.
        let mut outermost = vec![NONE; view.kinds.count()];
        let mut open_kinds: Vec<u32> = Vec::new();
        let mut node = first_child[top];
        while node != NONE {
            let block = view.blocks.get(node as usize);
            if block.is_some_and(|block| view.is_listed(node) && is_wanted(block)) {
                let kind = view.kind(node);
                if outermost[kind as usize] == NONE {
                    outermost[kind as usize] = node;
                    open_kinds.push(kind);
                    visit(node);
                }
            }
            let mut next = first_child[node as usize];
            while next == NONE && node != NONE {
                if let Some(kind) = open_kinds.pop_if(|kind| outermost[*kind as usize] == node) {
                    outermost[kind as usize] = NONE;
                }
                (next, node) = (next_sibling[node as usize], of_node[node as usize]);
            }
            node = next;
        }
    }
}
