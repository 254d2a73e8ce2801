//! Which blocks of a large snapshot a report lists one by one.

use std::cmp::Reverse;

use heaplens::__private::References;

use super::blocks::Blocks;

/// How much of the end of a long path is kept. The library knows where its start ends.
const TAIL_STEPS: usize = 12;
const REFERENCES_OF_EACH: usize = 3;

/// About `most` blocks, ascending, each with its path to a root and its first few references.
///
/// Blocks are grouped by type, owner, loss and whether they are new since the last snapshot, and
/// the groups take turns to give their largest. So a rare type is not crowded out by a common one,
/// and each filter finds something.
pub fn choose(blocks: &Blocks, most: usize) -> Vec<u32> {
    if blocks.all.len() <= most {
        return blocks.survey.blocks().collect();
    }
    let mut ranked: Vec<_> = blocks
        .listed()
        .map(|(index, block)| {
            let weight = blocks
                .references
                .map_or(block.size, |it| it.link(index).retained);
            let group = (
                block.kind,
                block.owner,
                blocks.hold(index),
                block.survived == 0,
            );
            (group, Reverse(weight), index)
        })
        .collect();
    ranked.sort_unstable();
    let mut turns = Vec::new();
    for group in ranked.chunk_by(|one, other| one.0 == other.0) {
        let bytes: u64 = group.iter().map(|it| blocks.all[it.2 as usize].size).sum();
        let members = group.iter().take(most).enumerate();
        turns.extend(members.map(|(turn, it)| (turn, Reverse(bytes), it.2)));
    }
    turns.sort_unstable();

    let mut chosen = Chosen {
        is_in: vec![false; blocks.all.len()],
        list: Vec::new(),
    };
    for (_, _, block) in turns {
        if chosen.list.len() >= most {
            break;
        }
        let Some(references) = blocks.references else {
            chosen.add(block);
            continue;
        };
        chosen.add_with_path(block, references);
        for (target, ..) in references.edges(block).take(REFERENCES_OF_EACH) {
            chosen.add_with_path(target, references);
        }
    }
    chosen.list.sort_unstable();
    chosen.list
}

struct Chosen {
    is_in: Vec<bool>,
    list: Vec<u32>,
}

impl Chosen {
    /// Returns whether `node` is a block that was not in yet.
    fn add(&mut self, node: u32) -> bool {
        let is_new = self.is_in.get(node as usize) == Some(&false);
        if is_new {
            self.is_in[node as usize] = true;
            self.list.push(node);
        }
        is_new
    }

    fn add_with_path(&mut self, block: u32, references: References) {
        let head_end = references.link(block).head_end;
        for (start, steps) in [(head_end, usize::MAX), (block, TAIL_STEPS)] {
            let mut next = Some(start);
            for _ in 0..steps {
                match next {
                    Some(node) if self.add(node) => next = references.link(node).from,
                    _ => break,
                }
            }
        }
    }
}
