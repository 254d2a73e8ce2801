//! The listed blocks that are unreachable or held only by a stack word, added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;

use super::View;
use super::best_paths::{BestPath, Reachability};
use crate::model::stacks::StackId;
use crate::usage::Usage;

#[derive(Debug, Default)]
pub struct Losses {
    pub by_stack_words: Usage,
    pub direct: Usage,
    pub indirect: Usage,
    /// The unreachable blocks: first the direct ones, then the largest.
    pub groups: Vec<LostBlocks>,
}

#[derive(Debug)]
pub struct LostBlocks {
    pub is_direct: bool,
    pub name: String,
    pub stack: StackId,
    pub usage: Usage,
}

impl Losses {
    pub fn find(view: View) -> Self {
        let (mut losses, mut groups) = (Self::default(), BTreeMap::new());
        let paths = &view.best_paths.of_block;
        for ((index, block), &BestPath { reachability, .. }) in (0..).zip(view.blocks).zip(paths) {
            let sum = match reachability {
                Reachability::Held => continue,
                _ if !view.is_listed(index) => continue,
                Reachability::HeldByStackWord => &mut losses.by_stack_words,
                Reachability::LostDirectly => &mut losses.direct,
                Reachability::LostIndirectly => &mut losses.indirect,
            };
            *sum += Usage::of_block(block.size);
            if !reachability.is_reachable() {
                let is_direct = reachability == Reachability::LostDirectly;
                let key = (block.stack, view.types.by_block[index as usize], is_direct);
                let group = groups.entry(key).or_insert_with(|| LostBlocks {
                    is_direct,
                    name: view.name(index),
                    stack: block.stack,
                    usage: Usage::default(),
                });
                group.usage += Usage::of_block(block.size);
            }
        }
        let order = |group: &LostBlocks| Reverse((group.is_direct, group.usage));
        losses.groups = groups.into_values().sorted_by_key(order).collect();
        losses
    }

    pub fn unreachable(&self) -> Usage {
        self.direct + self.indirect
    }
}
