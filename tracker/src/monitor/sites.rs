//! Chooses the sites that a sample lists: the largest, and those that have grown most.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use heaplens_analysis::model::timeline::{LISTED_SITES, SiteLevel};
use heaplens_analysis::usage::StackUsage;
use heaplens_inspect::capture::counters::LiveSites;
use itertools::Itertools;

use super::symbolizer::Symbolizer;
use crate::snapshot::budget;

#[derive(Default)]
pub(super) struct Sites {
    /// Those whose frames are in the timeline.
    pub symbolized: HashSet<u32>,
    /// All sites at two earlier times. Growth counts from the older, which is a quarter to a half of
    /// the way into the run, and so after its start-up.
    baselines: [Vec<StackUsage>; 2],
    next_baseline: Duration,
}

impl Sites {
    /// Also gives the new ones to `symbolizer`, if there is memory to read debug info.
    pub fn choose(
        &mut self,
        live: LiveSites,
        at: Duration,
        symbolizer: &mut Symbolizer,
    ) -> Vec<SiteLevel> {
        let baseline = &self.baselines[0];
        let growth = |site: &StackUsage| {
            let found = baseline.binary_search_by_key(&site.stack, |earlier| earlier.stack);
            let before = found.map_or(0, |index| baseline[index].live.bytes);
            site.live.bytes.saturating_sub(before)
        };
        let mut chosen = largest(&live.sites, |site| site.live.bytes);
        chosen.extend(largest(&live.sites, growth));
        chosen.sort_by_key(|site| (Reverse(site.live.bytes), site.stack));
        chosen.dedup();
        if at >= self.next_baseline {
            self.baselines = [std::mem::take(&mut self.baselines[1]), live.sites.clone()];
            self.next_baseline = at * 2;
        }
        let mut new: Vec<_> = chosen.iter().map(|site| site.stack).collect();
        new.retain(|stack| !self.symbolized.contains(&stack.0));
        if !new.is_empty() && !symbolizer.is_busy && budget::allows_symbolizing() {
            symbolizer.submit(live, new);
        }
        let level = |StackUsage { stack, live }| SiteLevel {
            site: stack.0,
            bytes: live.bytes,
            blocks: live.blocks,
        };
        chosen.into_iter().map(level).collect()
    }
}

/// The `LISTED_SITES` heaviest, without sorting or copying the rest.
fn largest(sites: &[StackUsage], weight: impl Fn(&StackUsage) -> u64) -> Vec<StackUsage> {
    let weighted = sites.iter().map(|site| Reverse(weight(site))).zip(0..);
    let heaviest = weighted
        .filter(|&(Reverse(weight), _)| weight > 0)
        .k_smallest(LISTED_SITES);
    heaviest
        .map(|(_, index): (_, usize)| sites[index])
        .collect()
}
