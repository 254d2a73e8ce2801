//! Notes the words of the calling thread's stack that point to no block, before a check begins.

use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::image::StackWord;

use crate::os::system::{memory, stack};

/// The words from `start` to the top of the stack that point into none of `blocks`, which ascend.
/// There are none on a stack that is not the thread's own.
pub fn dangling_words(start: usize, blocks: &[Block]) -> Vec<StackWord> {
    let (bounds, start) = (stack::own_bounds(), start.next_multiple_of(8));
    if !bounds.contains(&start) {
        return Vec::new();
    }
    let mut bytes = vec![0; bounds.end - start];
    if !memory::read(start as u64, &mut bytes) {
        return Vec::new();
    }
    let is_in_block = |value: u64| {
        let after = blocks.partition_point(|block| block.address <= value);
        let nearest = blocks[..after].last();
        nearest.is_some_and(|block| value <= block.address + block.size)
    };
    let values = bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes);
    let words = (start as u64..).step_by(8).zip(values);
    words
        .filter(|&(_, value)| value != 0 && !is_in_block(value))
        .map(|(address, value)| StackWord { address, value })
        .collect()
}
