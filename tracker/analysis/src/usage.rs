//! Live memory added up by stack.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::model::heap::{Block, HeapState};
use crate::model::stacks::{StackId, Stacks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub bytes: u64,
    pub blocks: u64,
}

impl Usage {
    pub fn of_block(bytes: u64) -> Self {
        Self { bytes, blocks: 1 }
    }

    pub fn minus(self, other: Self) -> Delta {
        Delta {
            bytes: self.bytes as i64 - other.bytes as i64,
            blocks: self.blocks as i64 - other.blocks as i64,
        }
    }
}

/// A change of usage. It orders by bytes, then blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delta {
    pub bytes: i64,
    pub blocks: i64,
}

macro_rules! add_by_field {
    ($($name:ident),*) => {$(
        impl std::ops::AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                self.bytes += other.bytes;
                self.blocks += other.blocks;
            }
        }

        impl std::ops::Add for $name {
            type Output = Self;

            fn add(mut self, other: Self) -> Self {
                self += other;
                self
            }
        }

        impl std::iter::Sum for $name {
            fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
                all.fold(Self::default(), std::ops::Add::add)
            }
        }
    )*};
}
add_by_field!(Usage, Delta);

impl Delta {
    pub const ZERO: Self = Self {
        bytes: 0,
        blocks: 0,
    };
}

/// What one stack holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackUsage {
    pub stack: StackId,
    pub live: Usage,
}

/// A set of blocks, added up.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub total: Usage,
    /// The stacks that hold a block, largest first.
    pub sites: Vec<StackUsage>,
}

impl Tally {
    pub fn of(heap: &HeapState) -> Self {
        Self::since_epoch(heap, 0)
    }

    /// The blocks born after the snapshot with this epoch.
    pub fn born_after(heap: &HeapState, epoch: u32) -> Self {
        Self::since_epoch(heap, u64::from(epoch) + 1)
    }

    fn since_epoch(heap: &HeapState, first_epoch: u64) -> Self {
        let mut by_stack = vec![Usage::default(); heap.stacks.nodes.len()];
        // This loop runs unoptimised over millions of blocks, so its body makes no call.
        let slots = &mut by_stack[..];
        let mut rest: &[Block] = &heap.blocks;
        let is_sampled = heap.gaps.sample_interval != 0;
        while let [block, others @ ..] = rest {
            if block.epoch as u64 >= first_epoch {
                let slot = &mut slots[block.stack.0 as usize];
                let (bytes, blocks) = if is_sampled {
                    heap.estimate(block)
                } else {
                    (block.size, 1)
                };
                slot.bytes += bytes;
                slot.blocks += blocks;
            }
            rest = others;
        }

        let stacks = (0..).map(StackId).zip(by_stack);
        let sites = stacks.map(|(stack, live)| StackUsage { stack, live });
        let mut sites: Vec<_> = sites.filter(|site| site.live.blocks != 0).collect();
        sites.sort_by_key(|site| Reverse(site.live));
        let total = sites.iter().map(|site| site.live).sum();
        Self { total, sites }
    }

    pub fn stacks(&self) -> impl Iterator<Item = StackId> + '_ {
        self.sites.iter().map(|site| site.stack)
    }

    /// Every stack that holds a block or has ever allocated, most bytes ever allocated first.
    pub fn with_emptied_sites(&self, stacks: &Stacks) -> Vec<StackUsage> {
        let live: HashSet<StackId> = self.stacks().collect();
        let all = stacks.totals.iter().map(|totals| totals.stack);
        let emptied = all.filter(|stack| !live.contains(stack));
        let mut sites = self.sites.clone();
        sites.extend(emptied.map(|stack| StackUsage {
            stack,
            live: Usage::default(),
        }));
        sites.sort_by_key(|site| Reverse(ever_allocated(stacks, site.stack)));
        sites
    }
}

pub fn ever_allocated(stacks: &Stacks, stack: StackId) -> Usage {
    let totals = &stacks.totals;
    let at = totals.binary_search_by_key(&stack, |totals| totals.stack);
    at.map_or(Usage::default(), |at| Usage {
        bytes: totals[at].bytes,
        blocks: totals[at].blocks,
    })
}
