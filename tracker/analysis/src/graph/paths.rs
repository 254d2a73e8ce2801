//! The path to root of one block, or those of many merged by holder.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use super::best_paths::HEAD_STEPS;
use super::holders::Holders;
use super::{NONE, View};
use crate::model::path::{Caveat, PathToRoot, Step};
use crate::usage::Usage;

/// A path to root, and the blocks at its end. It is displayed as the path.
#[derive(Clone, Debug)]
pub struct HeldBlocks {
    /// Shared, so that a copy for the user allocates nothing.
    pub path: Arc<PathToRoot>,
    pub usage: Usage,
}

impl fmt::Display for HeldBlocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path)
    }
}

/// `None` for an unreachable block. The middle of a long path is left out, so this takes constant
/// time.
pub fn to_root(view: View, block: u32) -> Option<PathToRoot> {
    let best_path = view.best_path(block);
    if !best_path.reachability.is_reachable() {
        return None;
    }
    let mut head: Vec<_> = view.towards_root(best_path.head_end).collect();
    let (root, root_label) = view.root_of(head.pop()?);
    let past_head = best_path.length.saturating_sub(HEAD_STEPS) as usize;
    let tail_steps = past_head.min(HEAD_STEPS as usize);
    let tail: Vec<_> = view.towards_root(block).take(tail_steps).collect();
    let omitted = past_head - tail.len();

    let step_to = |block: u32| view.step(view.best_path(block).from, view.label_into(block));
    let mut steps: Vec<_> = head.into_iter().rev().map(step_to).collect();
    steps.extend((omitted > 0).then_some(Step::Omitted(omitted)));
    steps.extend(tail.into_iter().rev().map(step_to));
    steps.push(view.step(block, ""));
    Some(PathToRoot {
        root: root.clone(),
        root_label: root_label.to_owned(),
        steps,
        caveat: best_path.caveat(),
    })
}

pub fn of_block(view: View, block: u32) -> Option<HeldBlocks> {
    let (path, usage) = (to_root(view, block)?.into(), view.usage(block));
    Some(HeldBlocks { path, usage })
}

/// For each holder that has listed ones of `blocks`, the path of the one nearest to a root.
/// Largest first.
pub fn merged(view: View, holders: &Holders, blocks: impl Iterator<Item = u32>) -> Vec<HeldBlocks> {
    let mut groups = vec![(Usage::default(), NONE, false); holders.all.len()];
    for block in blocks.filter(|&block| view.is_listed(block)) {
        let (usage, nearest, has_guess) = &mut groups[holders.of_block[block as usize] as usize];
        let best_path = view.best_path(block);
        *usage += view.usage(block);
        *has_guess |= best_path.is_guess;
        if *nearest == NONE || best_path.length < view.best_path(*nearest).length {
            *nearest = block;
        }
    }
    groups.retain(|&(_, nearest, _)| nearest != NONE);
    groups.sort_by_key(|&(usage, ..)| Reverse(usage));
    let held = |(usage, nearest, has_guess): (Usage, u32, bool)| {
        let mut path = to_root(view, nearest)?;
        path.caveat = path.caveat.or(has_guess.then_some(Caveat::Guess));
        let path = path.into();
        Some(HeldBlocks { path, usage })
    };
    groups.into_iter().filter_map(held).collect()
}
