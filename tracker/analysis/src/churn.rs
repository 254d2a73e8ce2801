//! How often each stack allocates, and how its blocks end.

use std::cmp::Reverse;
use std::ops::AddAssign;
use std::time::Duration;

use crate::model::heap::Block;
use crate::model::stacks::{Churn, StackId, Stacks};
use crate::usage::Usage;

/// What one stack, or several together, have ever allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turnover {
    pub allocated: Usage,
    pub churn: Churn,
}

impl Turnover {
    /// Of the freed blocks. Each is read from a clock of 10 ms, whose errors cancel over many.
    pub fn mean_lifetime(&self) -> Option<Duration> {
        let ticks = self.churn.lifetime_ticks as f64 / self.churn.frees as f64;
        Duration::try_from_secs_f64(ticks * Block::AGE_TICK.as_secs_f64()).ok()
    }

    pub fn longest_lifetime(&self) -> Option<Duration> {
        let ticks = u32::try_from(self.churn.longest_ticks).unwrap_or(u32::MAX);
        (self.churn.frees != 0).then(|| Block::AGE_TICK * ticks)
    }

    /// Whether reserving the final size at once would save half of its allocations or more.
    pub fn grows_in_steps(&self) -> bool {
        self.churn.growths != 0 && self.churn.growths >= self.allocated.blocks.div_ceil(2)
    }

    /// Sorts the busiest first.
    pub fn rank(&self) -> impl Ord + use<> {
        Reverse((self.allocated.blocks, self.allocated.bytes))
    }
}

/// The sums of a file are not checked, so they saturate.
impl AddAssign for Turnover {
    fn add_assign(&mut self, other: Self) {
        macro_rules! add {
            ($($part:ident.$sum:ident),*) => {
                $(self.$part.$sum = self.$part.$sum.saturating_add(other.$part.$sum);)*
            };
        }
        add!(allocated.bytes, allocated.blocks);
        add!(churn.frees, churn.temporaries, churn.lifetime_ticks);
        add!(churn.reallocations, churn.copied_bytes, churn.growths);
        self.churn.longest_ticks = self.churn.longest_ticks.max(other.churn.longest_ticks);
    }
}

/// The churn of some stacks.
#[derive(Debug, Default)]
pub struct ChurnTally {
    pub total: Turnover,
    /// The busiest first.
    pub sites: Vec<(StackId, Turnover)>,
}

impl ChurnTally {
    /// `None` if it was not recorded.
    pub fn of(stacks: &Stacks, is_wanted: impl Fn(StackId) -> bool) -> Option<Self> {
        stacks.peak.as_ref()?;
        let mut tally = Self::default();
        for (totals, &churn) in stacks.totals.iter().zip(&stacks.churn) {
            if is_wanted(totals.stack) {
                let (bytes, blocks) = (totals.bytes, totals.blocks);
                let allocated = Usage { bytes, blocks };
                let turnover = Turnover { allocated, churn };
                tally.total += turnover;
                tally.sites.push((totals.stack, turnover));
            }
        }
        tally.sites.sort_by_key(|(_, turnover)| turnover.rank());
        Some(tally)
    }
}
