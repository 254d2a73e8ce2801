//! The cycles of a heap, and a block of each for the page to open.

use std::collections::{HashMap, HashSet};

use heaplens_analysis::export::printable;
use heaplens_analysis::graph::cycles::ring_through;
use serde::Serialize;

use super::blocks::{BlockState, Blocks};

const MAX_CYCLES: usize = 1000;
/// Each search for a ring may visit all lost blocks.
const MAX_SEARCHES: usize = 200;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Cycle {
    ring: String,
    count: u64,
    bytes: u64,
    is_lost: Option<bool>,
    /// Only for a cycle that no root holds.
    example: Option<RingMember>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RingMember {
    r#type: u32,
    stack: u32,
    address: String,
}

pub fn cycles(blocks: &Blocks) -> Vec<Cycle> {
    let mut members = members(blocks);
    let listed = blocks.snapshot.cycle_list().iter().take(MAX_CYCLES);
    let cycles = listed.map(|cycle| Cycle {
        ring: printable(&cycle.ring).into_owned(),
        count: cycle.count,
        bytes: cycle.bytes,
        is_lost: cycle.is_lost(blocks.snapshot.proves_loss()),
        // The unreachable cycles come first.
        example: members.remove(&*cycle.ring),
    });
    cycles.collect()
}

/// A block on each unreachable ring. Of the blocks of one type and stack, only the first is tried.
fn members(blocks: &Blocks) -> HashMap<String, RingMember> {
    let mut found = HashMap::new();
    let cycles = blocks.snapshot.cycle_list().iter();
    let wanted = cycles.filter(|cycle| !cycle.is_reachable).count();
    let Some(view) = blocks.view.filter(|_| wanted > 0) else {
        return found;
    };
    let mut tried = HashSet::new();
    let candidates = blocks.listed().filter(|&(index, block)| {
        matches!(
            blocks.state(index),
            BlockState::LostDirectly | BlockState::LostIndirectly
        ) && !view.graph.edges_of(index).is_empty()
            && tried.insert((blocks.types[index].best, block.stack))
    });
    for (index, block) in candidates.take(MAX_SEARCHES) {
        if let Some(ring) = ring_through(view, index as u32) {
            found.entry(ring.to_string()).or_insert(RingMember {
                r#type: blocks.types[index].best,
                stack: blocks.stack(block),
                address: format!("{:#x}", block.address),
            });
        }
    }
    found
}
