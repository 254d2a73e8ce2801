//! When blocks were lost, and how fast.

use super::HeapByRound;
use crate::findings::BlockGroup;
use crate::model::outcome::Verdict;
use crate::trend::census::FIRST_ROUND_OF_WORK;
use crate::usage::Usage;

/// A loss in fewer rounds may be a single event, so its rate is taken over the whole run.
const MIN_ROUNDS_FOR_RATE: usize = 3;
/// A loss still counts as steady if it skips one round in so many. An early round has a single
/// block, which a stale stack word can keep reachable.
const MIN_ROUNDS_PER_GAP: usize = 16;

/// Marks a group of lost blocks as a leak and gives it a rate, unless all were born during set-up.
/// Returns in how many rounds after set-up they were born.
pub fn add_rate_of_loss(snapshot: &HeapByRound, group: &mut BlockGroup) -> usize {
    let ends = &snapshot.rounds;
    let mut by_round = vec![Usage::default(); ends.len()];
    for &index in &group.blocks {
        let block = &snapshot.blocks()[index as usize];
        by_round[snapshot.round_of(block)] += Usage::of_block(block.size);
    }
    let rounds = (FIRST_ROUND_OF_WORK..ends.len()).filter(|&round| by_round[round].blocks > 0);
    let rounds: Vec<_> = rounds.collect();
    let (Some(&first), Some(&last)) = (rounds.first(), rounds.last()) else {
        return 0;
    };
    let has_rate = rounds.len() >= MIN_ROUNDS_FOR_RATE;
    let gaps = last + 1 - FIRST_ROUND_OF_WORK - rounds.len();
    let is_steady = gaps * MIN_ROUNDS_PER_GAP <= rounds.len();
    // The last round of a steady loss is left out, since its blocks may not all be lost yet.
    let until = last - usize::from(has_rate && is_steady);
    let length = if has_rate {
        ends[until] - ends[first - 1]
    } else {
        ends[ends.len() - 1] - 1
    };
    let lost: Usage = by_round[first..=until].iter().copied().sum();
    group.found.rate = Some(lost.bytes as f64 / length as f64);
    group.found.block_rate = has_rate.then(|| lost.blocks as f64 / length as f64);
    group.found.lost_in = Some(ends[first - 1] + 1..=ends[last]);
    group.found.verdict = Verdict::Leak;
    rounds.len()
}
