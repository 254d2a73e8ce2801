//! Growth that other threads or tasks work off while the work pauses is a backlog, and no leak.

use std::mem;
use std::time::{Duration, Instant};

use super::evaluation::Evaluation;
use super::sampling::Sampler;
use crate::Resource;

/// How long growth has to show that it is falling.
pub(super) const DRAIN_STEP: Duration = Duration::from_millis(250);
/// A fall by less than one part in this many would take a minute to drain, and is taken for noise.
const NOISE_DIVISOR: i64 = 200;
/// A fall by more than one part in this many shows that there are queues, which keep their capacity.
const BACKLOG_DIVISOR: i64 = 4;

/// A pause of the work, to see whether what has grown falls again.
pub(super) struct Drain {
    pub start: Instant,
    /// Each resource, its latest level, and the smallest fall that counts.
    levels: Vec<(Resource, i64, i64)>,
    heap_level_at_start: i64,
    heap_growth: i64,
}

impl Drain {
    /// `None` if nothing that grows could fall. Only helpers can free blocks while the work waits.
    pub fn start(evaluation: &Evaluation, sampler: &Sampler, has_helpers: bool) -> Option<Self> {
        let (mut levels, mut heap_growth) = (Vec::new(), 0);
        for found in &evaluation.growing {
            let (resource, growth) = (found.resource, found.amount as i64);
            if resource == Resource::Heap {
                heap_growth += growth;
            }
            if has_helpers || resource != Resource::Heap {
                levels.push((resource, sampler.level(resource), growth / NOISE_DIVISOR));
            }
        }
        (!levels.is_empty()).then(|| Self {
            start: Instant::now(),
            levels,
            heap_level_at_start: sampler.level(Resource::Heap),
            heap_growth,
        })
    }

    /// Since the last call.
    pub fn has_fallen(&mut self, sampler: &Sampler) -> bool {
        let mut has_fallen = false;
        for (resource, level, min_fall) in &mut self.levels {
            let before = mem::replace(level, sampler.level(*resource));
            has_fallen |= before - *level > *min_fall;
        }
        has_fallen
    }

    pub fn was_backlog(&self, sampler: &Sampler) -> bool {
        let fall = self.heap_level_at_start - sampler.level(Resource::Heap);
        self.heap_growth > 0 && fall * BACKLOG_DIVISOR > self.heap_growth
    }
}
