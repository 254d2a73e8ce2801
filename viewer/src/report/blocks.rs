//! The blocks of one snapshot, in the report's numbers.

use std::collections::HashMap;

use heaplens::__private::BlockFacts;
use heaplens::__private::References;
use heaplens::__private::Survey;
use heaplens::Reachability;

use super::names::Names;

pub struct Blocks<'a> {
    pub survey: &'a Survey<'a>,
    pub references: Option<References<'a>>,
    /// Indexed by block. Stacks, kinds and owners are the report's.
    pub all: Vec<BlockFacts>,
}

impl<'a> Blocks<'a> {
    pub fn new(survey: &'a Survey<'a>, stacks: &HashMap<u32, u32>, names: &mut Names) -> Self {
        let (types, owners) = (names.add_types(survey), names.add_owners(survey));
        let renumbered = survey.blocks().map(|index| {
            let block = survey.block(index);
            BlockFacts {
                stack: stacks[&block.stack],
                owner: owners[block.owner as usize],
                kind: types[block.kind as usize],
                kind_by_stack: types[block.kind_by_stack as usize],
                ..block
            }
        });
        Self {
            survey,
            references: survey.references(),
            all: renumbered.collect(),
        }
    }

    pub fn listed(&self) -> impl Iterator<Item = (u32, &BlockFacts)> {
        (0..).zip(&self.all).filter(|(_, block)| block.is_listed)
    }

    /// `Hold` in the page: 0 without references.
    pub fn hold(&self, block: u32) -> u32 {
        match self.references.map(|it| it.link(block).reachability) {
            None => 0,
            Some(Reachability::HeldByStackWord) => 2,
            Some(Reachability::LostDirectly) => 3,
            Some(Reachability::LostIndirectly) => 4,
            Some(_) => 1,
        }
    }
}
