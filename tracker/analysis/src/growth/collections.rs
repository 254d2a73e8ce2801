//! Makes findings of growing holders and of caches: one for each collection that blocks pile up in.

use std::collections::{BTreeMap, HashMap};

use super::HeapByRound;
use crate::findings;
use crate::graph::groups::{self, Numbering};
use crate::graph::summary;
use crate::model::outcome::{Collection, FindingData};
use crate::model::types::kind;
use crate::trend::census::{Censuses, FIRST_ROUND_OF_WORK};
use crate::trend::parts::{self, DraftFinding};

/// The holders of one snapshot, and the collection that each belongs to.
pub struct Collections<'a> {
    snapshot: &'a HeapByRound,
    censuses: &'a Censuses,
    /// Each holder's number in the censuses, and the other way round.
    numbers: Vec<u32>,
    indexes: HashMap<u32, u32>,
    of_block: Vec<u32>,
    /// By holder. Empty without references.
    collections: Vec<u32>,
}

impl<'a> Collections<'a> {
    pub fn new(
        snapshot: &'a HeapByRound,
        censuses: &'a Censuses,
        numbering: &mut Numbering,
    ) -> Self {
        let (of_block, numbers) = snapshot.holders(numbering);

        let mut young = vec![0; numbers.len()];
        for (block, &holder) in snapshot.blocks().iter().zip(&of_block) {
            young[holder as usize] += u64::from(snapshot.round_of(block) > 0);
        }
        let graph = snapshot.heap.view().zip(snapshot.heap.holders());
        Self {
            snapshot,
            censuses,
            indexes: numbers.iter().copied().zip(0..).collect(),
            numbers,
            of_block,
            collections: graph.map_or(Vec::new(), |(view, holders)| {
                groups::collections(view, holders, &young)
            }),
        }
    }

    /// Makes one finding of all the parts in each collection.
    pub fn merge(&self, parts: Vec<DraftFinding>) -> Vec<FindingData> {
        let mut findings = Vec::new();
        let mut groups: BTreeMap<u32, Vec<(u32, DraftFinding)>> = BTreeMap::new();
        for part in parts {
            let index = part.holder.and_then(|number| self.indexes.get(&number));
            match index.copied() {
                Some(holder) => {
                    let collection = self.collections.get(holder as usize).unwrap_or(&holder);
                    groups.entry(*collection).or_default().push((holder, part));
                }
                None => findings.push(part.found),
            }
        }
        let groups = groups.into_iter();
        findings.extend(groups.map(|(collection, parts)| self.describe(collection, parts)));
        findings
    }

    fn describe(&self, collection: u32, mut parts: Vec<(u32, DraftFinding)>) -> FindingData {
        // Filling capacity that was reserved earlier is reported only if no new memory is.
        if parts.iter().any(|(_, part)| !part.is_reserved) {
            parts.retain(|(_, part)| !part.is_reserved);
        }
        parts.sort_by_key(|(_, DraftFinding { found, .. })| {
            let rate = found.rate.unwrap_or(0.0) * 1e6;
            (found.block_rate > Some(0.0), rate as u64, found.amount)
        });
        let (holder, DraftFinding { mut found, .. }) = parts.pop().expect("a group has a part");
        for (_, DraftFinding { found: other, .. }) in parts {
            parts::add(&mut found, &other);
        }
        let collection = self.growing_below(collection, holder);
        if let Some(example) = self.example(holder, &found) {
            found.stack = Some(self.snapshot.blocks()[example as usize].stack);
            findings::add_holder(&self.snapshot.heap, example, collection, &mut found);
        }
        if let Some(tasks) = found.tasks.as_mut().filter(|_| found.rate.is_some()) {
            tasks.rate = self.snapshot.birth_rate(&tasks.group.blocks);
        }
        found.collection = self.collection(collection);
        let unused = self
            .snapshot
            .heap
            .unused_below(collection, found.rate.is_some());
        found.unused = unused.map(Into::into);
        found
    }

    /// The first from `top` down to `holder` that has gained elements, such as the shards of a map.
    fn growing_below(&self, top: u32, holder: u32) -> u32 {
        let Some(tree) = self.snapshot.heap.holders() else {
            return top;
        };
        let above = |&index: &u32| (index > top).then(|| tree.all[index as usize].parent);
        let chain: Vec<_> = std::iter::successors(Some(holder), above).collect();
        let has_gained =
            |&index: &u32| self.censuses.elements_gained(self.numbers[index as usize]) > 0;
        let has_length = self.collection(top).is_some();
        let found = chain.into_iter().rev().find(has_gained);
        found.filter(|_| has_length).unwrap_or(top)
    }

    /// One of the holder's blocks: from the finding's stack if it can be, and from the middle of the
    /// run, since early blocks may be set-up and late ones still in use.
    fn example(&self, holder: u32, found: &FindingData) -> Option<u32> {
        let rounds = &self.snapshot.rounds;
        let middle = rounds.partition_point(|&end| end < rounds[rounds.len() - 1] / 2);
        let blocks = (0..).zip(self.snapshot.blocks());
        let members = blocks.filter(|&(index, _)| self.of_block[index as usize] == holder);
        let best = members.min_by_key(|(_, block)| {
            let round = self.snapshot.round_of(block);
            let is_other_stack = found.stack != Some(block.stack);
            let is_set_up = round < FIRST_ROUND_OF_WORK;
            (is_other_stack, is_set_up, round.abs_diff(middle))
        });
        best.map(|(index, _)| index)
    }

    fn collection(&self, holder: u32) -> Option<Collection> {
        let (view, tree) = (self.snapshot.heap.view()?, self.snapshot.heap.holders()?);
        let number = self.numbers[holder as usize];
        let elements = self.censuses.elements(number)?;
        let name = view.name(tree.all[holder as usize].example);
        let growth = self.censuses.length_growth(number);
        Some(Collection {
            type_name: summary::abridged(name.trim_end_matches(kind::NODE)),
            elements,
            rate: growth.map(|growth| growth.rate),
        })
    }
}
