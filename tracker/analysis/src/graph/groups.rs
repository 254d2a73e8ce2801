//! Which blocks are one leak: lost ones by the block that leads to them, held ones by collection.

use std::collections::{HashMap, HashSet};

use super::holders::{Holders, TOP, UNREACHABLE};
use super::{NONE, View};
use crate::model::heap::{Block, Identity};

/// For each of `lost`, which ascend, the first of them on its path.
pub fn heads(view: View, lost: &[u32]) -> Vec<u32> {
    let mut head_of = vec![NONE; view.blocks.len()];
    for &block in lost {
        head_of[block as usize] = block;
    }
    for &block in view.best_paths.unreachable() {
        let from = view.best_paths.of_block[block as usize].from;
        if from != NONE && head_of[block as usize] != NONE && head_of[from as usize] != NONE {
            head_of[block as usize] = head_of[from as usize];
        }
    }
    lost.iter().map(|&block| head_of[block as usize]).collect()
}

/// For each holder, the holder in which its blocks accumulate. `young` counts the new blocks of each.
///
/// Going down from the root, that is the first with more new blocks than its parent has blocks, or
/// the parent if that is a collection. Where there is none, it is the holder itself.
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

/// Gives a holder the same number in every snapshot of a run, by its name and its parent's number.
///
/// A holder of one block also keeps its number when the best path to that block changes. The path
/// to a server's shared state does, depending on which tasks are running.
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
            let identity = |block: u32| blocks[block as usize].identity();
            let block = holder.only_block().map(identity);
            let by_block = block.and_then(|block| earlier.get(&block));
            let mut known = self.by_name.get(&key).into_iter().chain(by_block).copied();
            let number = known.find(|number| !used.contains(number));
            let number = number.unwrap_or(self.count);
            self.count = self.count.max(number + 1);
            self.by_name.insert(key, number);
            self.by_block.extend(block.zip(Some(number)));
            used.insert(number);
            numbers.push(number);
        }
        numbers
    }
}
