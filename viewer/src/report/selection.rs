//! Which blocks of a large snapshot a report lists one by one.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use heaplens_analysis::graph::View;

use super::blocks::Blocks;

/// How many of the last blocks of a long path are kept, besides those up to `BestPath::head_end`.
const TAIL_STEPS: usize = 12;
const REFERENCES_PER_BLOCK: usize = 3;

/// About `limit` blocks, ascending, each with its path to root and its first few references.
///
/// Blocks are grouped by type, owner, reachability and whether they are new since the last
/// snapshot, and the groups take turns to give their largest. So a rare type is not crowded out by
/// a common one, and each filter finds something.
pub fn choose(blocks: &Blocks, limit: usize) -> Vec<usize> {
    let all = &blocks.heap.blocks;
    if all.len() <= limit {
        return (0..all.len()).collect();
    }
    let ranked = blocks.listed().map(|(index, block)| {
        let is_new = block.epoch >= blocks.heap.moment.epoch;
        let state = blocks.state(index) as u8;
        let group = (blocks.types[index].best, blocks.owner(block), state, is_new);
        let weight = *blocks.retained.get(index).unwrap_or(&block.size);
        (group, Reverse(weight), index)
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_unstable();
    let mut turns = Vec::new();
    for group in ranked.chunk_by(|one, other| one.0 == other.0) {
        let members = group.iter().map(|&(.., index)| index);
        let bytes: u64 = members.clone().map(|index| all[index].size).sum();
        for (turn, index) in members.take(limit).enumerate() {
            turns.push((turn, Reverse(bytes), index));
        }
    }
    turns.sort_unstable();

    let mut chosen = BTreeSet::new();
    for (.., block) in turns {
        if chosen.len() >= limit {
            break;
        }
        let Some(view) = blocks.view else {
            chosen.insert(block);
            continue;
        };
        add_with_path(&mut chosen, block as u32, view);
        for edge in view.graph.edges_of(block).iter().take(REFERENCES_PER_BLOCK) {
            add_with_path(&mut chosen, edge.target, view);
        }
    }
    chosen.into_iter().collect()
}

fn add_with_path(chosen: &mut BTreeSet<usize>, block: u32, view: View) {
    let head_end = view.best_paths.of_block[block as usize].head_end;
    for (last, steps) in [(head_end, usize::MAX), (block, TAIL_STEPS)] {
        for block in view.towards_root(last).take(steps) {
            if !chosen.insert(block as usize) {
                break;
            }
        }
    }
}
