//! The sites that a sample lists.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::model::timeline::{LISTED_SITES, SiteLevel};
use heaplens_inspect::capture::Held;
use heaplens_inspect::capture::counters::Census;

use super::headroom;
use super::namer::Namer;

#[derive(Default)]
pub(super) struct Sites {
    named: HashSet<u32>,
    /// Two earlier censuses. Growth counts from the older, which is a quarter to a half of the way
    /// into the run, and so after its start-up.
    earlier: [Vec<(StackId, Held)>; 2],
    next_census: Duration,
}

impl Sites {
    /// Gives those that have no name yet to `namer`, if there is room to read debug info.
    pub fn choose(&mut self, census: Census, at: Duration, namer: &mut Namer) -> Vec<SiteLevel> {
        let older = &self.earlier[0];
        let growth = |(stack, held): &(StackId, Held)| {
            let before = older.binary_search_by_key(stack, |it| it.0);
            held.bytes
                .saturating_sub(before.map_or(0, |it| older[it].1.bytes))
        };
        let mut chosen = largest(&census.sites, |it| it.1.bytes);
        chosen.extend(largest(&census.sites, growth));
        chosen.sort_by_key(|(stack, held)| (Reverse(held.bytes), *stack));
        chosen.dedup();
        if at >= self.next_census {
            self.earlier = [std::mem::take(&mut self.earlier[1]), census.sites.clone()];
            self.next_census = at * 2;
        }
        let stacks = chosen.iter().map(|it| it.0);
        let unnamed: Vec<_> = stacks.filter(|it| !self.named.contains(&it.0)).collect();
        if !unnamed.is_empty() && !namer.is_busy() && headroom::allows_a_few_names() {
            namer.begin(census, unnamed);
        }
        let level = |(stack, held): (StackId, Held)| SiteLevel {
            site: stack.0,
            bytes: held.bytes,
            blocks: held.blocks,
        };
        chosen.into_iter().map(level).collect()
    }

    pub fn mark_named(&mut self, site: u32) {
        self.named.insert(site);
    }

    /// The file has lost the names of the others.
    pub fn keep_names(&mut self, sites: HashSet<u32>) {
        self.named = sites;
    }
}

fn largest(
    sites: &[(StackId, Held)],
    weight: impl Fn(&(StackId, Held)) -> u64,
) -> Vec<(StackId, Held)> {
    let mut best: Vec<(u64, (StackId, Held))> = Vec::new();
    let mut least = 0;
    for site in sites {
        let weight = weight(site);
        if weight > least {
            best.insert(best.partition_point(|it| it.0 >= weight), (weight, *site));
            best.truncate(LISTED_SITES);
            least = best.get(LISTED_SITES - 1).map_or(0, |it| it.0);
        }
    }
    best.into_iter().map(|it| it.1).collect()
}
