//! Which of the blocks that outlive a scope are attributed to it, and which are held or suppressed.

use crate::model::graph::{EdgeKind, Graph, Root};
use crate::model::heap::{HeapState, Thread};

/// For each owner, whether its blocks are attributed to `scope`.
///
/// Unless the scope ran alone, this excludes a thread that inherited it and still runs, and the
/// threads which that one spawned: they may have been working for other scopes.
pub fn responsible_owners(heap: &HeapState, scope: u64, is_alone: bool) -> Vec<bool> {
    let inside = heap.owners_in_scope(scope);
    if is_alone {
        return inside;
    }
    let inheriting = inheriting_threads(heap, &inside);
    let thread = |id| Thread::with_id(&heap.threads, id);
    let is_shared =
        |thread: &Thread| !thread.exited && inheriting.binary_search(&thread.id).is_ok();
    let works_for_others =
        |id| std::iter::successors(thread(id), |child| thread(child.parent?)).any(is_shared);
    let owners = heap.owners.iter().zip(&inside);
    owners
        .map(|(owner, &is_inside)| {
            is_inside && !(owner.inherited && works_for_others(owner.thread))
        })
        .collect()
}

/// The threads that inherited the scope whose owners are `inside`, ascending.
fn inheriting_threads(heap: &HeapState, inside: &[bool]) -> Vec<u64> {
    let owners = heap.owners.iter().zip(inside);
    let inheriting = owners.filter(|&(owner, &is_inside)| is_inside && owner.inherited);
    let mut threads: Vec<_> = inheriting.map(|(owner, _)| owner.thread).collect();
    threads.sort_unstable();
    threads
}

pub fn has_running_inherited_thread(heap: &HeapState, scope: u64) -> bool {
    let inheriting = inheriting_threads(heap, &heap.owners_in_scope(scope));
    let mut running = heap.threads.iter().filter(|thread| !thread.exited);
    running.any(|thread| inheriting.binary_search(&thread.id).is_ok())
}

/// Those of the `held` blocks to which only locals, stack words and registers lead.
pub fn held_only_by_stacks(graph: &Graph, held: &[bool]) -> impl Iterator<Item = usize> {
    let otherwise = reachable(graph, |root| !root.kind.is_on_stack());
    (0..held.len()).filter(move |&at| held[at] && !otherwise[at])
}

/// For each block, whether a path leads to it from one of the chosen roots.
pub fn reachable(graph: &Graph, is_chosen: impl Fn(&Root) -> bool) -> Vec<bool> {
    let mut reached = vec![false; graph.block_count()];
    let roots = (graph.block_count()..).zip(&graph.roots);
    let chosen = roots.filter_map(|(node, root)| is_chosen(root).then_some(node));
    let mut pending: Vec<_> = chosen.collect();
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

/// Gives each of `suspects`, which ascend, what `claim_of` returns for it, or else the claim of a
/// suspect that holds it. So a suppression that matches a list also matches its elements.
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
    let (mut claimed, mut rest) = (Vec::new(), Vec::new());
    for (&block, claim) in suspects.iter().zip(claims) {
        match claim {
            Some(claim) => claimed.push((block, claim)),
            None => rest.push(block),
        }
    }
    Claims { claimed, rest }
}
