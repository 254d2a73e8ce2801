//! Who holds each block.
//!
//! | File | Answers |
//! |---|---|
//! | `routes` | whether a block is reachable, and by which edge at best |
//! | `paths` | how a route reads |
//! | `summary` | how it reads in a failure's message |
//! | `holders` | routes merged by their shape |
//! | `suspects` | which few holders matter |
//! | `groups` | which blocks are one leak |
//! | `dominators`, `retention` | what would be freed with a block |
//! | `cycles`, `lost` | what nothing holds, and why |
//! | `references` | what blocks point to |
//!
//! Everything is iterative and keeps a few words for each node: a heap can be one list of ten
//! million blocks.

pub mod cycles;
mod dominators;
pub mod groups;
pub mod holders;

pub mod lost;
pub mod paths;
pub mod references;
pub mod retention;
pub mod routes;
pub mod summary;
pub mod suspects;

use self::routes::Routes;
use super::kinds::Kinds;
use crate::model::graph::Graph;
use crate::model::heap::Block;
use crate::model::types::Types;

/// Not a node.
const NONE: u32 = u32::MAX;

/// The graph of a whole process, and the part of it that one snapshot lists.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub blocks: &'a [Block],
    pub types: &'a Types,
    pub graph: &'a Graph,
    pub kinds: &'a Kinds,
    pub routes: &'a Routes,
    /// Indexed by block; empty if all are listed.
    pub listed: &'a [bool],
}

impl View<'_> {
    pub fn is_listed(&self, block: u32) -> bool {
        self.listed.is_empty() || self.listed[block as usize]
    }

    pub fn kind(&self, block: u32) -> u32 {
        let index = block as usize;
        self.kinds
            .of(self.types.by_block[index], self.blocks[index].stack)
    }

    /// A block's type with `?` after a guess, or else its size and site.
    pub fn name(&self, block: u32) -> String {
        let (kind, size) = (self.kind(block), self.blocks[block as usize].size);
        let name = self.kinds.sized_name(kind, size, size);
        let is_guess =
            self.kinds.is_type(kind) && !self.types.by_block[block as usize].is_certain();
        format!("{name}{}", if is_guess { "?" } else { "" })
    }
}

/// For each block, whether it is an `Rc` or an `Arc`.
fn counted(types: &Types) -> impl Fn(u32) -> bool {
    let is_counted = |name: &str| name.starts_with("Rc<") || name.starts_with("Arc<");
    let by_name: Vec<_> = types.names.iter().map(|name| is_counted(name)).collect();
    move |block| {
        let name = types.by_block[block as usize].name_index();
        name.is_some_and(|name| by_name[name])
    }
}
