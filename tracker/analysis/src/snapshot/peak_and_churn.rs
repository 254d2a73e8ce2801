//! What a snapshot knows of the time before it: the peak and the churn.

use std::cmp::Reverse;
use std::sync::Arc;

use super::SnapshotData;
use crate::churn::ChurnTally;
use crate::kinds::Share;
use crate::model::coverage::Coverage;
use crate::model::heap::{HeapState, Moment};
use crate::model::heaps::{GLOBAL, NATIVE};
use crate::model::stacks::StackId;
use crate::model::types::{BlockType, Types};
use crate::usage::{StackUsage, Tally, Usage};

/// Typing a stack reads debug info, and each snapshot that is saved pays for it.
const MAX_TYPED_STACKS: usize = 1000;

impl SnapshotData {
    /// Only a choice of heap narrows the peak and the churn, since they know no single blocks. With
    /// none, the process counts the blocks that marks lie in, and a scope the marks.
    fn covers_stack(&self, stack: StackId) -> bool {
        let stacks = &self.state().stacks;
        let heap = stacks.heaps.id_of(stack);
        match self.coverage().heap {
            Some(choice) => stacks.heaps.is_chosen(heap, choice),
            None => stacks.is_of_scope || matches!(heap, GLOBAL | NATIVE),
        }
    }

    /// `None` if it was not recorded.
    pub fn churn(&self) -> Option<&ChurnTally> {
        let tally = || ChurnTally::of(&self.state().stacks, |stack| self.covers_stack(stack));
        self.0.cache.churn.get_or(self.host(), tally).as_ref()
    }

    /// The moment of the peak, as a snapshot that has sites and types but lists no block. `None`
    /// if it was not recorded, as for a named heap.
    pub fn peak(&self) -> Option<&SnapshotData> {
        let peak = || self.at_peak();
        self.0.cache.peak.get_or(self.host(), peak).as_ref()
    }

    fn at_peak(&self) -> Option<SnapshotData> {
        let (state, host) = (self.state(), self.host());
        if let Some(choice) = self.coverage().heap {
            let is_chosen = |heap: &u16| state.stacks.heaps.is_chosen(*heap, choice);
            [GLOBAL, NATIVE].into_iter().find(is_chosen)?;
        }
        let mut sites = self.peak_sites();
        sites.retain(|site| self.covers_stack(site.stack));
        let moment = Moment {
            uptime: state.stacks.peak.as_ref()?.uptime,
            ..state.moment
        };
        let heap = HeapState::without_blocks(moment, state.gaps, Arc::clone(&state.stacks));
        let coverage = Coverage {
            heap: self.coverage().heap,
            ..Coverage::default()
        };
        let mut peak = Self::new(host, heap, coverage, None, None, None);
        let inner = Arc::get_mut(&mut peak.0)?;
        inner.is_peak = true;
        if self.0.stored_names.is_some() {
            inner.stored_names = self.0.stored_names.clone();
            inner.stored_types = self.0.stored_types.clone();
        }
        let total = sites.iter().map(|site| site.live).sum();
        inner.cache.tally.get_or(host, || Tally { total, sites });
        Some(peak)
    }

    /// Largest first.
    fn peak_sites(&self) -> Vec<StackUsage> {
        let rows = self
            .state()
            .stacks
            .peak
            .iter()
            .flat_map(|peak| &peak.stacks);
        let sites = rows.map(|row| StackUsage {
            stack: row.stack,
            live: Usage {
                bytes: row.bytes,
                blocks: row.blocks,
            },
        });
        let mut sites: Vec<_> = sites.collect();
        sites.sort_by_key(|site| Reverse(site.live));
        sites
    }

    /// The stacks of the peak whose types are looked up.
    pub fn typed_peak_stacks(&self) -> Vec<StackId> {
        let largest = self.peak_sites().into_iter().take(MAX_TYPED_STACKS);
        largest.map(|site| site.stack).collect()
    }

    /// For the result of `peak`, which has no blocks to add up.
    pub(super) fn peak_shares(&self) -> Vec<Share> {
        let types = self.block_types();
        let share = |site: &StackUsage| Share::sizeless(site, types.of_stack(site.stack));
        self.tally().sites.iter().map(share).collect()
    }

    /// The types of its blocks and, since a file cannot look them up, of the peak's stacks.
    pub(super) fn types_to_store(&self) -> Types {
        let mut types = self.block_types().clone();
        if self.0.stored_names.is_none() {
            let mut missing = self.typed_peak_stacks();
            missing.retain(|&stack| types.of_stack(stack) == BlockType::UNKNOWN);
            types.add_stacks(&(self.host().types)(&self.state().stacks, &missing));
        }
        types
    }
}
