//! Waiting for other threads or tasks to work growth off: a backlog is no leak.

use std::mem;
use std::time::{Duration, Instant};

use super::judgement::Judgement;
use super::sampler::Sampler;
use crate::Resource;

/// How long growth has to show that it is falling.
pub(super) const DRAINING: Duration = Duration::from_millis(250);
/// A smaller part of the growth would take a minute to drain, and is taken for noise.
const MIN_FALL: i64 = 200;
/// A fall by this part of the growth shows that queues are involved, which keep their capacity.
const BACKLOG_SHARE: i64 = 4;

pub(super) struct Drain {
    since: Instant,
    /// Each resource, its latest level, and the least fall that counts.
    levels: Vec<(Resource, i64, i64)>,
    /// When the wait began.
    heap_level: i64,
    heap_growth: i64,
}

impl Drain {
    /// `None` if nothing that grows could fall. Only helpers can free blocks while the work waits.
    pub fn of(judgement: &Judgement, sampler: &Sampler, has_helpers: bool) -> Option<Self> {
        let growing = judgement.growing.iter();
        let in_heap = growing.clone().filter(|it| it.resource == Resource::Heap);
        let levels = growing
            .filter(|it| has_helpers || it.resource != Resource::Heap)
            .map(|it| {
                (
                    it.resource,
                    sampler.level(it.resource),
                    it.amount as i64 / MIN_FALL,
                )
            });
        Some(Self {
            since: Instant::now(),
            levels: Some(levels.collect::<Vec<_>>()).filter(|it| !it.is_empty())?,
            heap_level: sampler.level(Resource::Heap),
            heap_growth: in_heap.map(|it| it.amount as i64).sum(),
        })
    }

    pub fn length(&self) -> Duration {
        self.since.elapsed()
    }

    /// Since it was last asked.
    pub fn is_falling(&mut self, sampler: &Sampler) -> bool {
        let mut is_falling = false;
        for (resource, level, least_fall) in &mut self.levels {
            let before = mem::replace(level, sampler.level(*resource));
            is_falling |= before - *level > *least_fall;
        }
        is_falling
    }

    pub fn was_backlog(&self, sampler: &Sampler) -> bool {
        let fell = self.heap_level - sampler.level(Resource::Heap);
        self.heap_growth > 0 && fell * BACKLOG_SHARE > self.heap_growth
    }
}
