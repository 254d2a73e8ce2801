//! When blocks were lost, and how fast.

use super::DatedHeap;
use crate::findings::Group;
use crate::model::outcome::Verdict;
use crate::trend::census::FIRST_ROUND_OF_WORK;

/// A loss in fewer rounds may be one event, whose rate only the whole run can give.
const ROUNDS_FOR_A_RATE: usize = 3;
/// A steady loss may miss one of so many rounds: an early one has a single block, which a stale word
/// can hold.
const ROUNDS_FOR_A_GAP: usize = 16;

/// Makes a leak of lost blocks. Returns in how many rounds after set-up they were born, and leaves
/// them if that is none.
pub fn add_rate_of_loss(dated: &DatedHeap, group: &mut Group) -> usize {
    let mut by_round = vec![(0, 0); dated.rounds.len()];
    for &at in &group.blocks {
        let block = &dated.blocks()[at as usize];
        let sums = &mut by_round[dated.round_of(block)];
        *sums = (sums.0 + block.size, sums.1 + 1);
    }
    let rounds = (FIRST_ROUND_OF_WORK..by_round.len()).filter(|&it| by_round[it].1 > 0);
    let rounds: Vec<_> = rounds.collect();
    let (Some(&first), Some(&last)) = (rounds.first(), rounds.last()) else {
        return 0;
    };
    let span = dated.rounds[first - 1] + 1..=dated.rounds[last];
    let has_rate = rounds.len() >= ROUNDS_FOR_A_RATE;
    let gaps = last + 1 - FIRST_ROUND_OF_WORK - rounds.len();
    let is_steady = gaps * ROUNDS_FOR_A_GAP <= rounds.len();
    let length = if has_rate {
        span.end() + 1 - span.start()
    } else {
        dated.rounds[dated.rounds.len() - 1] - 1
    };
    let rate = |sum: fn(&(u64, u64)) -> u64| {
        // The latest blocks of a steady loss may not have been let go of yet.
        let (until, length) = if has_rate && is_steady {
            (last - 1, dated.rounds[last - 1] - dated.rounds[first - 1])
        } else {
            (last, length)
        };
        by_round[first..=until].iter().map(sum).sum::<u64>() as f64 / length as f64
    };
    group.found.rate = Some(rate(|it| it.0));
    group.found.block_rate = has_rate.then(|| rate(|it| it.1));
    group.found.lost_in = Some(span);
    group.found.verdict = Verdict::Leak;
    rounds.len()
}
