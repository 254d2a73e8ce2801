//! Who holds each block.
//!
//! | File | Answers |
//! |---|---|
//! | `best_paths` | whether a block is reachable, and the last edge of its best path |
//! | `paths` | a block's path to root |
//! | `summary` | the short form of a path, for a failure's message |
//! | `holders` | all blocks, merged into a small tree |
//! | `suspects` | which few holders matter |
//! | `groups` | which blocks are one leak |
//! | `dominators`, `retention` | what would be freed with a block |
//! | `cycles`, `lost` | what nothing holds, and why |
//! | `references` | what blocks point to |
//!
//! Everything is iterative and keeps a few words for each node: a heap can be one list of ten
//! million blocks.

pub mod best_paths;
pub mod cycles;
mod dominators;
pub mod groups;
pub mod holders;
pub mod lost;
pub mod paths;
pub mod references;
pub mod retention;
pub mod summary;
pub mod suspects;

use std::sync::Arc;

use self::best_paths::{BestPath, BestPaths};
use super::kinds::Kinds;
use crate::model::graph::{Graph, Root};
use crate::model::heap::Block;
use crate::model::path::Step;
use crate::model::stacks::StackId;
use crate::model::types::{Types, kind};
use crate::usage::Usage;

/// Not a node.
const NONE: u32 = u32::MAX;

/// The graph of a whole process, and the part of it that one snapshot lists.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub blocks: &'a [Block],
    pub types: &'a Types,
    pub graph: &'a Graph,
    pub kinds: &'a Kinds,
    pub best_paths: &'a BestPaths,
    /// Indexed by block; empty if all are listed.
    pub listed: &'a [bool],
}

impl<'a> View<'a> {
    pub fn is_listed(&self, block: u32) -> bool {
        self.listed.is_empty() || self.listed[block as usize]
    }

    pub fn kind(&self, block: u32) -> u32 {
        let index = block as usize;
        self.kinds
            .of(self.types.by_block[index], self.blocks[index].stack)
    }

    /// A block's type, or else its size and site.
    pub fn plain_name(&self, block: u32) -> Arc<str> {
        let size = self.blocks[block as usize].size;
        self.kinds.sized_name(self.kind(block), size, size)
    }

    /// The same, with `?` after a guess.
    pub fn name(&self, block: u32) -> String {
        let (kind, name) = (self.kind(block), self.plain_name(block));
        let is_guess =
            self.kinds.is_type(kind) && !self.types.by_block[block as usize].is_certain();
        format!("{name}{}", if is_guess { "?" } else { "" })
    }

    pub fn usage(&self, block: u32) -> Usage {
        Usage::of_block(self.blocks[block as usize].size)
    }

    /// Distinct, and ascending.
    pub fn stacks_of(&self, blocks: &[u32]) -> Vec<StackId> {
        let stack = |&block: &u32| self.blocks[block as usize].stack;
        let mut stacks: Vec<_> = blocks.iter().map(stack).collect();
        // Neighbours mostly have one stack, so this leaves little to sort.
        stacks.dedup();
        stacks.sort();
        stacks.dedup();
        stacks
    }

    fn best_path(&self, block: u32) -> &'a BestPath {
        &self.best_paths.of_block[block as usize]
    }

    /// The block, and those before it on its best path.
    pub fn towards_root(self, block: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(block), move |&block| {
            Some(self.best_path(block).from).filter(|&node| (node as usize) < self.blocks.len())
        })
    }

    /// The label of the last edge of a block's best path.
    fn label_into(&self, block: u32) -> &'a str {
        self.graph.label(self.best_path(block).edge())
    }

    /// The root of a path whose first block is `first`, and the label of the edge between them.
    fn root_of(&self, first: u32) -> (&'a Root, &'a str) {
        let root = self.best_path(first).from as usize - self.blocks.len();
        (&self.graph.roots[root], self.label_into(first))
    }

    fn step(&self, block: u32, label: &str) -> Step {
        let (name, label) = (self.name(block), label.to_owned());
        Step::Block { name, label }
    }
}

/// Returns a test of whether a block is an `Rc` or an `Arc`.
pub(crate) fn ref_counted(types: &Types) -> impl Fn(u32) -> bool {
    let is_counted = |name: &str| name.starts_with(kind::RC) || name.starts_with(kind::ARC);
    let by_name: Vec<_> = types.names.iter().map(|name| is_counted(name)).collect();
    move |block| {
        let name = types.by_block[block as usize].name_index();
        name.is_some_and(|name| by_name[name])
    }
}
