//! Types for the snapshot of another process, by what its stacks say.

use heaplens_analysis::model::file::Stored;
use heaplens_analysis::model::types::BlockType;

use super::program::Program;
use super::{Interner, site_type};
use crate::debuginfo::binary::Binary;

/// Gives a type to blocks that have none. `binary` is the program's, which was loaded at `bias`.
pub fn add_types(stored: &mut Stored, bias: u64, binary: &Binary<'static>) {
    let (heap, types) = (&stored.heap, &mut stored.types);
    let mut names = Interner::default();
    for name in &types.names {
        names.intern(name);
    }
    let mut stacks: Vec<_> = heap.blocks.iter().map(|block| block.stack).collect();
    let at_peak = heap.stacks.peak.iter().flat_map(|peak| &peak.stacks);
    stacks.extend(at_peak.map(|row| row.stack));
    stacks.sort_unstable();
    stacks.dedup();
    stacks.retain(|&stack| types.of_stack(stack) == BlockType::UNKNOWN);
    let stack_count = heap.stacks.nodes.len();
    types.by_stack.resize(stack_count, BlockType::UNKNOWN);

    let mut found_any = false;
    Program::of_file(bias, binary, |program| {
        for stack in stacks {
            if let Some(site) = site_type::of_stack(program, &heap.stacks, stack) {
                // A guess, since nothing here tells whether the program was optimised.
                types.by_stack[stack.index()] = BlockType::new(names.intern(&*site.name), false);
                found_any = true;
            }
        }
    });
    for (block, traced) in heap.blocks.iter().zip(&mut types.by_block) {
        if *traced == BlockType::UNKNOWN {
            *traced = types.by_stack[block.stack.index()];
        }
    }
    types.names = names.values;
    if found_any {
        let advice = "the program had no debug info when it ran, so paths show offsets, not fields";
        types.advice = stored.graph.as_ref().map(|_| advice.to_owned());
    }
}
