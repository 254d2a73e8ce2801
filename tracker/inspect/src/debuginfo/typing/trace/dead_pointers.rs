//! Finds where the address of a lost block still lies in memory that the tracer took to be dead,
//! such as spare capacity. Reports mention it, since unsafe code may in fact use that memory.

use std::mem::take;

use heaplens_analysis::model::graph::{DeadPointer, Place};

use super::scan::Alignment;
use super::{Tracer, flag};

/// A report shows only one such place, so the search need not be complete.
const MAX_BYTES_SEARCHED: u64 = 16 << 20;

impl Tracer<'_, '_> {
    /// Call it after `mark_reachable`. At most one for each block, ascending.
    pub fn dead_pointers(&mut self) -> Vec<DeadPointer> {
        let mut seen = take(&mut self.ignored);
        if self.states.iter().any(|state| !state.has(flag::REACHED)) {
            self.search_dead_memory(&mut seen);
        }
        seen.retain(|&(block, _)| !self.has(block, flag::REACHED));
        seen.sort_by_key(|&(block, _)| block);
        seen.dedup_by_key(|&mut (block, _)| block);
        let sighting = |(block, place)| DeadPointer { block, place };
        seen.into_iter().map(sighting).collect()
    }

    fn search_dead_memory(&mut self, seen: &mut Vec<(u32, Place)>) {
        let mut areas = Vec::new();
        for slot in &self.vacant {
            let holder = self.index.find(slot.start);
            areas.extend(holder.map(|block| (block, slot.clone(), Place::ConsumedSlot(block))));
        }
        for length in self
            .lengths
            .iter()
            .filter(|length| length.element_bytes >= 8)
        {
            let (holder, block) = (length.block, self.blocks[length.block as usize]);
            areas.push((
                holder,
                block.address..block.end(),
                Place::SpareCapacity(holder),
            ));
        }
        let mut bytes_left = MAX_BYTES_SEARCHED;
        for (holder, range, place) in areas {
            let len = range.end - range.start;
            if self.has(holder, flag::REACHED) && len <= bytes_left {
                bytes_left -= len;
                // A `Weak` among the elements is not in dead memory.
                let weak = self.weak_targets(holder);
                let mut hits = self.hits(range, Alignment::Words).0;
                hits.retain(|hit| !weak.contains(&hit.block));
                seen.extend(hits.iter().map(|hit| (hit.block, place.clone())));
            }
        }
    }
}
