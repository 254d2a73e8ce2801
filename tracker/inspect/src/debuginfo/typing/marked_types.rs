//! The types that marked allocators hand out. They need no debug info.

use std::collections::HashMap;

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::stacks::Stacks;
use heaplens_analysis::model::types::{BlockType, Types};

use super::type_name::short;

/// Puts them in the place of other guesses. They are guesses too, as a buffer can change its type
/// without moving.
pub(super) fn add(types: &mut Types, stacks: &Stacks, blocks: &[Block]) {
    let mut known = HashMap::new();
    for tag in &stacks.heaps.tags {
        let Some(full) = tag.type_name else { continue };
        let name = *known
            .entry(full)
            .or_insert_with(|| types.intern(&short(full).into()));
        types.by_stack[tag.stack.index()] = BlockType::new(name, false);
    }
    if known.is_empty() {
        return;
    }
    for (block, found) in blocks.iter().zip(&mut types.by_block) {
        let tag = || stacks.heaps.tag(block.stack);
        if !found.is_certain() && tag().is_some_and(|tag| tag.type_name.is_some()) {
            *found = types.by_stack[block.stack.index()];
        }
    }
}
