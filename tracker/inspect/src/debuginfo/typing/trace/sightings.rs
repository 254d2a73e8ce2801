//! Where the address of a lost block was seen and not believed, since a reader may know better.

use std::collections::HashSet;
use std::mem::take;

use heaplens_analysis::model::graph::{EdgeKind, Place, Sighting};

use super::scan::Alignment;
use super::{Tracer, flag};

/// A report shows one, so the search ends after so many bytes.
const MAX_SEARCHED: u64 = 16 << 20;

impl Tracer<'_, '_> {
    /// Call it after `settle`. At most one for each block, ascending.
    pub fn sightings(&mut self) -> Vec<Sighting> {
        let is_reached =
            |tracer: &Self, at: u32| tracer.states[at as usize].flags & flag::REACHED != 0;
        let mut seen = take(&mut self.passed_over);
        if (0..self.states.len() as u32).any(|at| !is_reached(self, at)) {
            let whole = |block: u32| {
                let block = &self.blocks[block as usize];
                block.address..block.end()
            };
            let buffers = self
                .lengths
                .iter()
                .filter(|it| it.element_bytes >= 8)
                .map(|it| (Some(it.block), whole(it.block), false));
            let slots = self
                .vacant
                .iter()
                .map(|it| (self.index.find(it.start), it.clone(), true));
            let mut left = MAX_SEARCHED;
            for (holder, range, is_slot) in slots.chain(buffers).collect::<Vec<_>>() {
                let len = range.end - range.start;
                let Some(holder) = holder.filter(|&it| is_reached(self, it) && len <= left) else {
                    continue;
                };
                left -= len;
                let place = if is_slot {
                    Place::ConsumedSlot(holder)
                } else {
                    Place::SpareCapacity(holder)
                };
                let mut hits = self.hits(range, Alignment::Words).0;
                // A `Weak` among the elements is not in dead memory.
                let state = self.states[holder as usize];
                let edges = &self.edges[state.first_edge..][..state.edge_count as usize];
                let observed = edges.iter().filter(|it| it.kind() == EdgeKind::Weak);
                let observed: HashSet<u32> = observed.map(|it| it.target).collect();
                hits.retain(|hit| !observed.contains(&hit.block));
                seen.extend(hits.iter().map(|hit| (hit.block, place.clone())));
            }
        }
        seen.retain(|it| !is_reached(self, it.0));
        seen.sort_by_key(|it| it.0);
        seen.dedup_by_key(|it| it.0);
        let sighting = |(block, place)| Sighting { block, place };
        seen.into_iter().map(sighting).collect()
    }
}
