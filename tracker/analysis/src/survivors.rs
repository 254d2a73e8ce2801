//! Whose the blocks are that outlive a scope, and what excuses them.

use crate::model::graph::{EdgeKind, Graph, Root, RootKind};
use crate::model::heap::{HeapState, Thread};

/// For each owner, whether `scope` answers for its blocks.
///
/// Unless the scope ran alone, it does not answer for a thread that inherited it and still runs,
/// nor for one which that thread spawned: they may have been working for others.
pub fn answering_owners(heap: &HeapState, scope: u64, is_alone: bool) -> Vec<bool> {
    let inside = heap.owners_in_scope(scope);
    if is_alone {
        return inside;
    }
    let heirs = heirs(heap, &inside);
    let thread = |id| {
        let at = heap.threads.binary_search_by_key(&id, |it| it.id).ok()?;
        Some(&heap.threads[at])
    };
    let is_shared = |it: &Thread| !it.exited && heirs.binary_search(&it.id).is_ok();
    let works_for_others =
        |id| std::iter::successors(thread(id), |it| thread(it.parent?)).any(is_shared);
    let owners = heap.owners.iter().zip(&inside);
    owners
        .map(|(owner, &is_inside)| {
            is_inside && !(owner.inherited && works_for_others(owner.thread))
        })
        .collect()
}

/// The threads that inherited the scope whose owners are `inside`, ascending.
fn heirs(heap: &HeapState, inside: &[bool]) -> Vec<u64> {
    let members = heap.owners.iter().zip(inside).filter(|it| *it.1);
    let mut heirs: Vec<_> = members
        .filter(|it| it.0.inherited)
        .map(|it| it.0.thread)
        .collect();
    heirs.sort_unstable();
    heirs
}

pub fn has_running_heir(heap: &HeapState, scope: u64) -> bool {
    let heirs = heirs(heap, &heap.owners_in_scope(scope));
    let mut running = heap.threads.iter().filter(|it| !it.exited);
    running.any(|it| heirs.binary_search(&it.id).is_ok())
}

/// Those of the `held` blocks to which only locals, stack words and registers lead.
pub fn held_only_by_stacks(graph: &Graph, held: &[bool]) -> impl Iterator<Item = usize> {
    let on_stacks = [RootKind::Local, RootKind::StackWord, RootKind::Register];
    let otherwise = reachable(graph, |root| !on_stacks.contains(&root.kind));
    (0..held.len()).filter(move |&at| held[at] && !otherwise[at])
}

/// For each block, whether a path leads to it from one of the chosen roots.
pub fn reachable(graph: &Graph, is_chosen: impl Fn(&Root) -> bool) -> Vec<bool> {
    let mut reached = vec![false; graph.block_count()];
    let roots = (graph.block_count()..).zip(&graph.roots);
    let mut pending: Vec<_> = roots.filter(|it| is_chosen(it.1)).map(|it| it.0).collect();
    while let Some(node) = pending.pop() {
        for edge in graph.edges_of(node) {
            let target = edge.target as usize;
            if !reached[target] && edge.kind() != EdgeKind::Weak {
                reached[target] = true;
                pending.push(target);
            }
        }
    }
    reached
}

pub struct Claims<T> {
    pub claimed: Vec<(usize, T)>,
    /// Ascending.
    pub rest: Vec<usize>,
}

/// Gives each of `suspects`, which ascend, the claim that `claim_of` makes to it, or else that of
/// a suspect which holds it: to excuse a list is to excuse its elements.
pub fn claim<T: Copy>(
    graph: &Graph,
    suspects: &[usize],
    claim_of: impl Fn(usize) -> Option<T>,
) -> Claims<T> {
    let mut claims: Vec<_> = suspects.iter().map(|&block| claim_of(block)).collect();
    let mut pending: Vec<_> = (0..claims.len())
        .filter(|&at| claims[at].is_some())
        .collect();
    while let Some(holder) = pending.pop() {
        for edge in graph.edges_of(suspects[holder]) {
            if let Ok(at) = suspects.binary_search(&(edge.target as usize))
                && claims[at].is_none()
                && edge.kind() != EdgeKind::Weak
            {
                claims[at] = claims[holder];
                pending.push(at);
            }
        }
    }
    let all = || suspects.iter().copied().zip(&claims);
    Claims {
        claimed: all()
            .filter_map(|(block, claim)| Some((block, (*claim)?)))
            .collect::<Vec<_>>(),
        rest: all()
            .filter(|it| it.1.is_none())
            .map(|it| it.0)
            .collect::<Vec<_>>(),
    }
}
