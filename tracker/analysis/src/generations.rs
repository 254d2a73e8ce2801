//! Blocks sorted by age, so that a single snapshot shows what stays.

use std::ops::Range;
use std::time::Duration;

use crate::model::heap::{Block, Moment};

pub const LARGE_BYTES: u64 = 85_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generation {
    Young,
    MiddleAged,
    Old,
    /// Of any age: a few of these would outweigh the rest of their generation.
    Large,
}

impl Generation {
    pub const ALL: [Self; 4] = [Self::Young, Self::MiddleAged, Self::Old, Self::Large];

    pub fn name(self) -> &'static str {
        match self {
            Self::Young => "young",
            Self::MiddleAged => "middle-aged",
            Self::Old => "old",
            Self::Large => "large",
        }
    }
}

/// The ages, in ticks, at which a block enters the next generation.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    middle_aged: u32,
    old: u32,
}

impl Thresholds {
    /// They follow the length of the run: no fixed age suits both a test and a server.
    pub fn at(moment: Moment) -> Self {
        let ticks = |divisor: u32, min_millis, max_seconds| {
            let min = Duration::from_millis(min_millis);
            let age = (moment.uptime / divisor).clamp(min, Duration::from_secs(max_seconds));
            (age.as_nanos() / Block::AGE_TICK.as_nanos()) as u32
        };
        Self {
            middle_aged: ticks(10, 100, 10),
            old: ticks(2, 500, 300),
        }
    }

    #[inline(always)]
    pub fn generation(self, block: &Block) -> Generation {
        if block.size >= LARGE_BYTES {
            Generation::Large
        } else if block.age_ticks < self.middle_aged {
            Generation::Young
        } else if block.age_ticks < self.old {
            Generation::MiddleAged
        } else {
            Generation::Old
        }
    }

    pub fn ages(self, generation: Generation) -> Range<Duration> {
        let [middle_aged, old] = [self.middle_aged, self.old].map(|ticks| Block::AGE_TICK * ticks);
        match generation {
            Generation::Young => Duration::ZERO..middle_aged,
            Generation::MiddleAged => middle_aged..old,
            Generation::Old => old..Duration::MAX,
            Generation::Large => Duration::ZERO..Duration::MAX,
        }
    }
}
