//! Which blocks are one leak: lost ones under their root, held ones under their collection.

use std::collections::{HashMap, HashSet};

use super::holders::{Holders, TOP, UNREACHABLE};
use super::{NONE, View};
use crate::model::heap::{Block, Identity};

/// For each of `lost`, which ascend, the first of them on its route.
pub fn heads(view: View, lost: &[u32]) -> Vec<u32> {
    let mut head_of = vec![NONE; view.blocks.len()];
    for &block in lost {
        head_of[block as usize] = block;
    }
    for &block in view.routes.unreachable() {
        let from = view.routes.of_block[block as usize].from;
        if from != NONE && head_of[block as usize] != NONE && head_of[from as usize] != NONE {
            head_of[block as usize] = head_of[from as usize];
        }
    }
    lost.iter().map(|&it| head_of[it as usize]).collect()
}

/// For each holder, the one in which its blocks pile up: going down from the root, the first that
/// has more than one new block for each of its parent's, or that parent if it is a collection. A
/// holder below none such is its own. `young` counts the new blocks of each.
pub fn collections(view: View, holders: &Holders, young: &[u64]) -> Vec<u32> {
    let mut is_collection = vec![false; holders.all.len()];
    for length in &view.graph.details.lengths {
        is_collection[holders.of_block[length.block as usize] as usize] = true;
    }
    let mut found: Vec<Option<u32>> = Vec::with_capacity(holders.all.len());
    for (index, holder) in (0..).zip(&holders.all) {
        let parent = holder.parent as usize;
        found.push(match index {
            TOP | UNREACHABLE => None,
            _ if found[parent].is_some() => found[parent],
            _ if young[index as usize] <= holders.all[parent].members => None,
            _ if is_collection[parent] => Some(holder.parent),
            _ => Some(index),
        });
    }
    let or_own = |(index, found): (u32, Option<u32>)| found.unwrap_or(index);
    (0..).zip(found).map(or_own).collect()
}

/// Numbers holders alike in all snapshots of a run, by their names and those above them. A holder of
/// one block keeps its number when the best path to that block changes, as that to a shared state
/// does with the tasks that are running.
#[derive(Default)]
pub struct Numbering {
    by_name: HashMap<(u32, String), u32>,
    by_block: HashMap<Identity, u32>,
    count: u32,
}

impl Numbering {
    pub fn of(&mut self, holders: &Holders, blocks: &[Block]) -> Vec<u32> {
        let mut numbers: Vec<u32> = Vec::with_capacity(holders.all.len());
        let (earlier, mut used) = (std::mem::take(&mut self.by_block), HashSet::new());
        for holder in &holders.all {
            let parent = numbers.get(holder.parent as usize).copied();
            let key = (parent.unwrap_or(NONE), holder.name.clone());
            let block = holder.only_block().map(|it| blocks[it as usize].identity());
            let known = [
                self.by_name.get(&key),
                block.and_then(|it| earlier.get(&it)),
            ];
            let known = known.into_iter().flatten().find(|it| !used.contains(*it));
            let number = known.copied().unwrap_or(self.count);
            self.count = self.count.max(number + 1);
            self.by_name.insert(key, number);
            self.by_block.extend(block.map(|it| (it, number)));
            used.insert(number);
            numbers.push(number);
        }
        numbers
    }
}
