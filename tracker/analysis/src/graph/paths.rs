//! Routes as text.

use std::cmp::Reverse;
use std::sync::Arc;

use super::holders::Holders;
use super::routes::{HEAD_STEPS, Hold};
use super::{NONE, View};
use crate::usage::Usage;

/// How some reachable blocks are held.
#[derive(Clone, Debug)]
pub struct Path {
    /// Not yet escaped. It says so if it is a guess, or starts at a stack word.
    pub text: Arc<str>,
    pub is_guess: bool,
    /// The blocks at its end.
    pub usage: Usage,
}

/// `None` for an unreachable block. The middle of a long path is left out, so this takes constant
/// time.
pub fn of_block(view: View, block: u32) -> Option<Path> {
    let usage = Usage::of_block(view.blocks[block as usize].size);
    spell(view, block, usage, false)
}

/// The paths of the listed ones of `blocks`, those of one shape as one. Largest first.
pub fn merged(view: View, holders: &Holders, blocks: &mut dyn Iterator<Item = u32>) -> Vec<Path> {
    let routes = &view.routes.of_block;
    let mut groups = vec![(Usage::default(), NONE, false); holders.all.len()];
    for block in blocks.filter(|&block| view.is_listed(block)) {
        let (usage, nearest, is_guess) = &mut groups[holders.of_block[block as usize] as usize];
        let route = &routes[block as usize];
        *usage += Usage::of_block(view.blocks[block as usize].size);
        *is_guess |= route.is_guess;
        if *nearest == NONE || route.length < routes[*nearest as usize].length {
            *nearest = block;
        }
    }
    groups.retain(|group| group.1 != NONE);
    groups.sort_by_key(|group| Reverse(group.0));
    let path = |(usage, block, is_guess)| spell(view, block, usage, is_guess);
    groups.into_iter().filter_map(path).collect()
}

pub(super) fn spell(view: View, block: u32, usage: Usage, is_guess: bool) -> Option<Path> {
    let routes = &view.routes.of_block;
    let route = &routes[block as usize];
    if !route.hold.is_reachable() {
        return None;
    }
    let back_from = |last: u32| {
        let before = |&block: &u32| Some(routes[block as usize].from);
        std::iter::successors(Some(last), move |it| {
            before(it).filter(|&it| (it as usize) < routes.len())
        })
    };
    let label = |block: u32| view.graph.label(routes[block as usize].edge());
    let step_to = |block: u32| view.name(routes[block as usize].from) + label(block);

    let mut head: Vec<_> = back_from(route.head_end).collect();
    let first = head.pop()?;
    let tail_length = route.length.saturating_sub(HEAD_STEPS).min(HEAD_STEPS);
    let tail: Vec<_> = back_from(block).take(tail_length as usize).collect();
    let root = &view.graph.roots[routes[first as usize].from as usize - routes.len()];

    let mut steps = vec![root.describe(label(first))];
    steps.extend(head.into_iter().rev().map(step_to));
    if route.length > 2 * HEAD_STEPS {
        steps.push(left_out((route.length - 2 * HEAD_STEPS) as usize));
    }
    steps.extend(tail.into_iter().rev().map(step_to));
    steps.push(view.name(block));

    let is_guess = is_guess || route.is_guess;
    let caveat = match route.hold {
        Hold::StackWord => " (held only by a stack word, which may be stale)",
        _ if is_guess => " (a guess)",
        _ => "",
    };
    Some(Path {
        text: (joined(&steps) + caveat).into(),
        is_guess: is_guess || route.hold == Hold::StackWord,
        usage,
    })
}

pub(super) fn left_out(steps: usize) -> String {
    format!("({steps} more)")
}

/// With arrows, and three or more equal steps as one.
pub(super) fn joined(steps: &[String]) -> String {
    let run = |run: &[String]| match run.len() {
        1 | 2 => run.join(" -> "),
        times => format!("{} ({times} times)", run[0]),
    };
    steps
        .chunk_by(|one, other| one == other)
        .map(run)
        .collect::<Vec<_>>()
        .join(" -> ")
}
