//! The sites that a sample lists, and their names.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use super::headroom;
use crate::analysis::frames::{FrameTable, NamedFrame};
use crate::analysis::trim;
use crate::capture::Held;
use crate::capture::counters::Census;
use crate::debuginfo;
use crate::model::stacks::StackId;
use crate::model::timeline::{SiteFrame, SiteLevel};

/// So many of the largest, and as many of those that grew most, since a slow leak is small for long.
const SITES: usize = 10;
const FRAMES: usize = 8;
const MOST_TEXT_BYTES: usize = 1000;

#[derive(Default)]
pub(super) struct Sites {
    named: HashSet<u32>,
    unnamed: Option<(Census, Vec<StackId>)>,
    /// Two earlier censuses. Growth counts from the older, which is a quarter to a half of the way
    /// into the run, and so after its start-up.
    earlier: [Vec<(StackId, Held)>; 2],
    next_census: Duration,
}

impl Sites {
    pub fn choose(&mut self, census: Census, at: Duration) -> Vec<SiteLevel> {
        let older = &self.earlier[0];
        let growth = |(stack, held): &(StackId, Held)| {
            let before = older.binary_search_by_key(stack, |it| it.0);
            held.bytes
                .saturating_sub(before.map_or(0, |it| older[it].1.bytes))
        };
        let mut chosen = largest(&census.sites, |it| it.1.bytes);
        chosen.extend(largest(&census.sites, growth));
        chosen.sort_unstable_by_key(|(stack, held)| (Reverse(held.bytes), *stack));
        chosen.dedup();
        if at >= self.next_census {
            self.earlier = [std::mem::take(&mut self.earlier[1]), census.sites.clone()];
            self.next_census = at * 2;
        }
        let stacks = chosen.iter().map(|it| it.0);
        let unnamed = Vec::from_iter(stacks.filter(|it| !self.named.contains(&it.0)));
        self.unnamed = (!unnamed.is_empty()).then_some((census, unnamed));
        let level = |(stack, held): (StackId, Held)| SiteLevel {
            site: stack.0,
            bytes: held.bytes,
            blocks: held.blocks,
        };
        chosen.into_iter().map(level).collect()
    }

    pub fn has_unnamed(&self) -> bool {
        self.unnamed.is_some()
    }

    /// The frames of the last sample's new sites, if there is room to read debug info.
    pub fn name(&mut self) -> Vec<(u32, Vec<SiteFrame>)> {
        let Some((census, wanted)) = self
            .unnamed
            .take()
            .filter(|_| headroom::allows_a_few_names())
        else {
            return Vec::new();
        };
        let stacks = census.stacks();
        let table = FrameTable::new(&stacks, &debuginfo::names(&stacks, &wanted), &wanted);
        let frames_of = |stack| {
            let frames = trim::without_runtime(&Vec::from_iter(table.frames(stack)));
            let own = trim::own_frame(&frames).unwrap_or(0);
            frames[own..]
                .iter()
                .take(FRAMES)
                .map(|it| site_frame(it))
                .collect()
        };
        wanted.iter().map(|&it| (it.0, frames_of(it))).collect()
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
            best.truncate(SITES);
            least = best.get(SITES - 1).map_or(0, |it| it.0);
        }
    }
    best.into_iter().map(|it| it.1).collect()
}

fn site_frame(frame: &NamedFrame) -> SiteFrame {
    let cut = |text: &str| text[..text.floor_char_boundary(MOST_TEXT_BYTES)].to_owned();
    SiteFrame {
        function: cut(&frame.label()),
        file: frame.source.file.as_deref().map(cut),
        line: frame.source.line,
    }
}
