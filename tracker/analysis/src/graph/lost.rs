//! The listed blocks that are unreachable or held only by a stack word, added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::View;
use super::routes::Hold;
use crate::model::stacks::StackId;
use crate::usage::Usage;

#[derive(Debug, Default)]
pub struct Unheld {
    pub by_stack_words: Usage,
    pub direct: Usage,
    pub indirect: Usage,
    /// The unreachable blocks: first the direct ones, then the largest.
    pub groups: Vec<Group>,
}

#[derive(Debug)]
pub struct Group {
    pub is_direct: bool,
    pub name: String,
    pub stack: StackId,
    pub usage: Usage,
}

impl Unheld {
    pub fn find(view: View) -> Self {
        let (mut unheld, mut groups) = (Self::default(), BTreeMap::new());
        for (index, (block, route)) in (0..).zip(view.blocks.iter().zip(&view.routes.of_block)) {
            let sum = match route.hold {
                Hold::Root => continue,
                _ if !view.is_listed(index) => continue,
                Hold::StackWord => &mut unheld.by_stack_words,
                Hold::LostDirectly => &mut unheld.direct,
                Hold::LostIndirectly => &mut unheld.indirect,
            };
            *sum += Usage::of_block(block.size);
            if !route.hold.is_reachable() {
                let is_direct = route.hold == Hold::LostDirectly;
                let key = (block.stack, view.types.by_block[index as usize], is_direct);
                let group = groups.entry(key).or_insert_with(|| Group {
                    is_direct,
                    name: view.name(index),
                    stack: block.stack,
                    usage: Usage::default(),
                });
                group.usage += Usage::of_block(block.size);
            }
        }
        unheld.groups.extend(groups.into_values());
        unheld
            .groups
            .sort_by_key(|group| Reverse((group.is_direct, group.usage)));
        unheld
    }

    pub fn unreachable(&self) -> Usage {
        self.direct + self.indirect
    }
}
