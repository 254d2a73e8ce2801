//! The change between two snapshots, by site.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::blame;
use super::frames::{FrameTable, NamedFrame};
use super::origin::file_name;
use super::usage::{Delta, StackUsage, Tally, Usage};
use crate::indexed::Indexed;
use crate::model::heap::HeapState;
use crate::model::stacks::{Module, StackId};

/// How two snapshots are related, which decides what counts as the same site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// The same stack.
    SameRun,
    /// The same functions, files and lines.
    SameBuild,
    /// The same functions. An edit moves lines, and another compiler changes the runtime's frames.
    OtherBuild,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// One value for each of two snapshots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pair<T> {
    pub before: T,
    pub after: T,
}

impl<T> Pair<T> {
    pub fn get(&self, side: Side) -> &T {
        match side {
            Side::Before => &self.before,
            Side::After => &self.after,
        }
    }

    pub fn get_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Before => &mut self.before,
            Side::After => &mut self.after,
        }
    }

    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Pair<U> {
        Pair {
            before: convert(&self.before),
            after: convert(&self.after),
        }
    }
}

/// A site that holds a different amount than it did.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// The snapshot that `stack` belongs to.
    pub side: Side,
    pub stack: StackId,
    pub usage: Pair<Usage>,
}

impl Change {
    pub fn delta(&self) -> Delta {
        self.usage.after.minus(self.usage.before)
    }
}

pub fn relation(heaps: Pair<&HeapState>) -> Relation {
    let Pair { before, after } = heaps;
    if before.moment.run == after.moment.run {
        Relation::SameRun
    } else if is_same_build(&before.stacks.modules, &after.stacks.modules) {
        Relation::SameBuild
    } else {
        Relation::OtherBuild
    }
}

/// The executables have one build id, and so has each library that both loaded.
fn is_same_build(before: &[Module], after: &[Module]) -> bool {
    let names: HashSet<String> = before.iter().map(file_name).collect();
    let ids: HashSet<&[u8]> = before.iter().map(|module| &*module.build_id).collect();
    let is_known = |module: &Module| ids.contains(&*module.build_id);
    let is_same_program =
        |module: &Module| module.is_executable && !module.build_id.is_empty() && is_known(module);
    let is_rebuilt = |module: &Module| !is_known(module) && names.contains(&file_name(module));
    after.iter().any(is_same_program) && !after.iter().any(is_rebuilt)
}

/// The changes within one run, largest growth first. `later` is the side that has all stacks.
pub fn by_stack(tallies: Pair<&Tally>, later: Side) -> Vec<Change> {
    let highest = tallies.before.stacks().chain(tallies.after.stacks()).max();
    let mut usage = vec![Pair::<Usage>::default(); highest.map_or(0, |stack| stack.index() + 1)];
    for side in [Side::Before, Side::After] {
        for site in &tallies.get(side).sites {
            *usage[site.stack.index()].get_mut(side) = site.live;
        }
    }
    let changed = (0..)
        .zip(usage)
        .filter(|(_, usage)| usage.before != usage.after);
    sorted(changed.map(|(id, usage)| Change {
        side: later,
        stack: StackId(id),
        usage,
    }))
}

/// The changes between two runs, largest growth first.
pub fn by_name(
    tallies: Pair<&Tally>,
    tables: Pair<&FrameTable>,
    relation: Relation,
) -> Vec<Change> {
    let with_lines = relation != Relation::OtherBuild;
    let mut numbers = HashMap::new();
    let mut groups = Indexed::<Vec<u32>, Pair<Vec<StackUsage>>>::default();
    for side in [Side::Before, Side::After] {
        let table = *tables.get(side);
        let numbered = table.numbered(&mut numbers, |frame| {
            let line = with_lines.then_some((&frame.source.file, frame.source.line));
            (frame.label(), line)
        });
        for &site in &tallies.get(side).sites {
            let mut frames: Vec<&NamedFrame> = table.frames(site.stack).collect();
            if !with_lines {
                frames = blame::without_runtime(&frames);
            }
            let key: Vec<_> = frames.iter().map(|frame| numbered[frame.id]).collect();
            groups.entry(key, Pair::default).get_mut(side).push(site);
        }
    }
    sorted(groups.values.iter().filter_map(change_of_group))
}

/// The change of stacks that have the same frames, attributed to the one that best explains it: the
/// largest on the heavier side that has no counterpart of equal size on the other.
fn change_of_group(members: &Pair<Vec<StackUsage>>) -> Option<Change> {
    let usage: Pair<Usage> = members.map(|sites| sites.iter().map(|site| site.live).sum());
    let (side, others) = match usage.after.cmp(&usage.before) {
        std::cmp::Ordering::Equal => return None,
        std::cmp::Ordering::Greater => (Side::After, &members.before),
        std::cmp::Ordering::Less => (Side::Before, &members.after),
    };
    // Both lists are largest first. The heavier side must have a member with no counterpart.
    let mut others = others.iter().peekable();
    let unmatched = members.get(side).iter().find(|member| {
        while others.next_if(|other| other.live > member.live).is_some() {}
        others.next_if(|other| other.live == member.live).is_none()
    })?;
    Some(Change {
        side,
        stack: unmatched.stack,
        usage,
    })
}

fn sorted(changes: impl Iterator<Item = Change>) -> Vec<Change> {
    let by_growth = |change: &Change| Reverse(change.delta());
    changes.sorted_by_key(by_growth).collect()
}
