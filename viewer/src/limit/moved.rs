//! Tells new blocks from blocks that have only moved to another stack.

use std::collections::BTreeMap;

use heaplens_analysis::diff::Pair;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::types::Types;

/// A new block replaces a freed one of its type if their sizes are within this factor, as those of
/// a buffer that has doubled are.
const MAX_SIZE_RATIO: u64 = 2;

/// How many blocks of each size were gained, or lost if negative.
type Changes = BTreeMap<u64, i64>;

/// The bytes of the new blocks, less those of the freed blocks that they replace.
pub fn unmatched_bytes(heaps: Pair<(&HeapState, &Types)>) -> u64 {
    let mut by_type: BTreeMap<Option<&str>, Changes> = BTreeMap::new();
    for ((heap, types), sign) in [(heaps.before, -1), (heaps.after, 1)] {
        for block in &heap.blocks {
            let name = types.name(types.of_stack(block.stack)).map(|name| &**name);
            let changes = by_type.entry(name).or_default();
            *changes.entry(block.size).or_default() += sign * heap.estimate(block).1 as i64;
        }
    }
    by_type.values().map(unmatched).fold(0, u64::saturating_add)
}

fn unmatched(changes: &Changes) -> u64 {
    // If the number of blocks is unchanged, they are taken to be the same blocks, resized.
    if changes.values().sum::<i64>() == 0 {
        let bytes: i128 = changes
            .iter()
            .map(|(&size, &count)| i128::from(size) * i128::from(count))
            .sum();
        return bytes.clamp(0, u64::MAX.into()) as u64;
    }
    let with_sign = |sign: i64| {
        let entries = changes
            .iter()
            .filter(move |(_, count)| count.signum() == sign);
        entries.map(|(&size, count)| (size, count.unsigned_abs()))
    };
    let (mut freed, mut bytes) = (with_sign(-1).collect::<Vec<_>>(), 0u64);
    for (size, mut count) in with_sign(1).rev() {
        while let Some((old_size, old_count)) = freed
            .last_mut()
            .filter(|(old_size, _)| count > 0 && *old_size * MAX_SIZE_RATIO >= size)
        {
            let taken = count.min(*old_count);
            let is_similar = *old_size <= size * MAX_SIZE_RATIO;
            if is_similar {
                bytes = bytes.saturating_add(taken.saturating_mul(size.saturating_sub(*old_size)));
                (count, *old_count) = (count - taken, *old_count - taken);
            }
            freed.pop_if(|(_, left)| *left == 0 || !is_similar);
        }
        bytes = bytes.saturating_add(count.saturating_mul(size));
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blocks_of_a_similar_size_make_up_for_new_ones() {
        let growth = |changes: &[(u64, i64)]| unmatched(&changes.iter().copied().collect());
        assert_eq!(growth(&[(100, 0)]), 0);
        assert_eq!(growth(&[(400, 1), (1000, -1)]), 0);
        assert_eq!(growth(&[(1000, -1), (2000, 1)]), 1000);
        assert_eq!(growth(&[(90, -5), (100, 7), (110, -1)]), 5 * 10 + 100);
        assert_eq!(growth(&[(100, 50), (1_000_000, -1)]), 5000);
        assert_eq!(growth(&[(100, -50_000), (1_000_000, 1)]), 1_000_000);
    }
}
