//! Which Rust type each block has.

use std::sync::Arc;

use super::heap::Block;
use super::stacks::StackId;

/// Files store a type as its name alone, so these marks of its kind are part of their format.
pub mod kind {
    /// Starts the name of a block with the counts and the value of an `Rc`.
    pub const RC: &str = "Rc<";
    pub const ARC: &str = "Arc<";
    /// Follows the name of a collection, for one of its many blocks.
    pub const NODE: &str = " node";
}

/// The types of the blocks of one `HeapState`. The default knows none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Types {
    /// Indexed by `BlockType::name_index`. Distinct, and short: `HashMap<u64, Session>`.
    pub names: Vec<Arc<str>>,
    /// What each stack allocates, indexed by `StackId`. Stacks past the end are unknown.
    pub by_stack: Vec<BlockType>,
    /// Indexed as `HeapState::blocks`, and overrides `by_stack`. Empty unless memory was traced.
    pub by_block: Vec<BlockType>,
    /// Ascending by block. Empty unless the user asked for contents: nothing else in the model
    /// holds a byte of the heap.
    pub previews: Vec<Preview>,
    /// One line that says which setting would give more types or better paths.
    pub advice: Option<String>,
}

impl Types {
    /// The type of `block`, which is at `index` in `HeapState::blocks`.
    pub fn of_block(&self, index: usize, block: &Block) -> BlockType {
        match self.by_block.get(index) {
            Some(&traced) => traced,
            None => self.of_stack(block.stack),
        }
    }

    pub fn of_stack(&self, stack: StackId) -> BlockType {
        let known = self.by_stack.get(stack.index());
        known.copied().unwrap_or(BlockType::UNKNOWN)
    }

    /// The index of `name` in `names`, to which it is added if it is new.
    pub fn intern(&mut self, name: &Arc<str>) -> u32 {
        let known = self.names.iter().position(|known| known == name);
        known.unwrap_or_else(|| {
            self.names.push(Arc::clone(name));
            self.names.len() - 1
        }) as u32
    }

    /// Takes over the stacks that `other` has a type for.
    pub fn add_stacks(&mut self, other: &Self) {
        let indexes: Vec<_> = other.names.iter().map(|name| self.intern(name)).collect();
        let stack_count = self.by_stack.len().max(other.by_stack.len());
        self.by_stack.resize(stack_count, BlockType::UNKNOWN);
        for (ours, theirs) in self.by_stack.iter_mut().zip(&other.by_stack) {
            if let Some(index) = theirs.name_index() {
                *ours = BlockType::new(indexes[index], theirs.is_certain());
            }
        }
    }

    pub fn name(&self, block_type: BlockType) -> Option<&Arc<str>> {
        self.names.get(block_type.name_index()?)
    }

    /// The preview of the block at `index` in `HeapState::blocks`.
    pub fn preview(&self, index: usize) -> Option<&str> {
        let block = |preview: &Preview| preview.block as usize;
        let position = self.previews.binary_search_by_key(&index, block);
        Some(&self.previews[position.ok()?].text)
    }
}

/// Unknown (0), or a name's index plus one, shifted left over a bit that is set if it is certain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockType(pub u32);

impl BlockType {
    pub const UNKNOWN: Self = Self(0);

    pub fn new(name_index: u32, is_certain: bool) -> Self {
        Self((name_index + 1) << 1 | is_certain as u32)
    }

    /// Index into `Types::names`.
    pub fn name_index(self) -> Option<usize> {
        (self.0 as usize >> 1).checked_sub(1)
    }

    /// False for a guess, and for an unknown type.
    pub fn is_certain(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The start of a block's value, on one line: `Session { id: 7, user: "ada", .. }`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preview {
    /// Index into `HeapState::blocks`.
    pub block: u32,
    pub text: Box<str>,
}
