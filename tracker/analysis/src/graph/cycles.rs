//! `Rc`s and `Arc`s that own each other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::retention::Retention;
use super::{View, ref_counted};
use crate::model::graph::{Edge, EdgeKind, Graph};
use crate::model::path::{Ring, Step};

const MAX_STEPS: usize = 24;

/// The strongly connected components whose shortest rings have the same types and fields.
#[derive(Clone, Debug)]
pub struct Cycle {
    /// Not yet escaped.
    pub ring: Arc<str>,
    pub is_reachable: bool,
    pub count: u64,
    /// Their blocks, and what those retain.
    pub bytes: u64,
    /// A listed block of one of them, on its ring if that has one.
    pub member: u32,
}

impl Cycle {
    /// `None` if it is unreachable in a snapshot that does not prove loss.
    pub fn is_lost(&self, proves_loss: bool) -> Option<bool> {
        (self.is_reachable || proves_loss).then_some(!self.is_reachable)
    }
}

/// The cycles that have a listed block: first the unreachable ones, then the largest.
pub fn find(view: View, retention: &Retention) -> Vec<Cycle> {
    let is_counted = ref_counted(view.types);
    let starts = (0..view.blocks.len() as u32).filter(|&block| is_counted(block));
    // Components are many and their shapes few, so names are looked up once for each shape.
    let mut by_shape: BTreeMap<_, (_, u32, u64, u64)> = BTreeMap::new();
    for_each_component(view.graph, starts, |component, is_member| {
        let counted = component.iter().copied().filter(|&block| is_counted(block));
        let Some(start) = counted.min_by_key(|&block| view.kind(block)) else {
            return;
        };
        let is_listed = |&block: &u32| view.is_listed(block);
        let Some(listed) = component.iter().copied().find(is_listed) else {
            return;
        };
        let Some(ring) = shortest_ring(view.graph, start, is_member) else {
            return;
        };
        let shape = ring
            .iter()
            .map(|&(block, edge)| (view.kind(block), edge.label()));
        let is_reachable = view.best_path(start).reachability.is_reachable();
        let group = by_shape.entry((is_reachable, shape.collect::<Vec<_>>()));
        let member = ring.iter().map(|step| step.0).find(is_listed);
        let (_, _, count, bytes) = group.or_insert((ring, member.unwrap_or(listed), 0, 0));
        *count += 1;
        for &block in component {
            if !is_member(retention.dominators.of_node[block as usize]) {
                *bytes = bytes.saturating_add(retention.bytes[block as usize]);
            }
        }
    });
    let mut by_ring = BTreeMap::new();
    for ((is_reachable, _), (ring, member, count, bytes)) in by_shape {
        let key = (is_reachable, named(view, &ring, &is_counted));
        let cycle = by_ring.entry(key).or_insert_with_key(|(_, ring)| Cycle {
            ring: ring.to_string().into(),
            is_reachable,
            count: 0,
            bytes: 0,
            member,
        });
        cycle.count += count;
        cycle.bytes = cycle.bytes.saturating_add(bytes);
    }
    let mut cycles: Vec<_> = by_ring.into_values().collect();
    cycles.sort_by_key(|cycle| (cycle.is_reachable, Reverse(cycle.bytes)));
    cycles
}

/// The shortest ring of owners through an unreachable block, if it is on one.
pub fn ring_through(view: View, block: u32) -> Option<Ring> {
    let is_lost = |block: u32| !view.best_path(block).reachability.is_reachable();
    let ring = shortest_ring(view.graph, block, is_lost)?;
    Some(named(view, &ring, ref_counted(view.types)))
}

/// A short ring is rotated to its least order, so that it is the same wherever it was entered.
fn named(view: View, ring: &[(u32, Edge)], is_counted: impl Fn(u32) -> bool) -> Ring {
    let step = |&(block, edge): &(u32, Edge)| view.step(block, view.graph.label(edge));
    let mut steps: Vec<_> = ring.iter().take(MAX_STEPS).map(step).collect();
    if ring.len() > MAX_STEPS {
        steps.push(Step::Omitted(ring.len() - MAX_STEPS));
    } else {
        let starts = (0..ring.len()).filter(|&at| is_counted(ring[at].0));
        let start = starts.min_by_key(|&at| [&steps[at..], &steps[..at]].concat());
        steps.rotate_left(start.unwrap_or(0));
    }
    Ring(steps)
}

/// Each block of the ring, with the edge that leaves it.
fn shortest_ring(
    graph: &Graph,
    start: u32,
    is_member: impl Fn(u32) -> bool,
) -> Option<Vec<(u32, Edge)>> {
    let (mut pending, mut came_from) = (VecDeque::from([start]), BTreeMap::new());
    while !came_from.contains_key(&start) {
        let block = pending.pop_front()?;
        for edge in owning(graph, block).filter(|edge| is_member(edge.target)) {
            came_from.entry(edge.target).or_insert_with(|| {
                pending.push_back(edge.target);
                (block, edge)
            });
        }
    }
    let before = |step: &(u32, Edge)| (step.0 != start).then(|| came_from[&step.0]);
    let mut ring: Vec<_> = std::iter::successors(Some(came_from[&start]), before).collect();
    ring.reverse();
    Some(ring)
}

fn owning(graph: &Graph, block: u32) -> impl Iterator<Item = Edge> {
    let edges = graph.edges_of(block as usize).iter().copied();
    edges.filter(|edge| edge.kind() == EdgeKind::Owning)
}

/// Tarjan's algorithm. Visits each strongly connected component of owning edges that `starts` lead
/// to, with a test of membership.
fn for_each_component(
    graph: &Graph,
    starts: impl Iterator<Item = u32>,
    mut visit: impl FnMut(&[u32], &dyn Fn(u32) -> bool),
) {
    const DONE: u32 = u32::MAX;
    // 0 for an unseen block; then its position in `stack`, from 1; then `DONE`.
    let mut positions = vec![0; graph.block_count()];
    let mut stack: Vec<u32> = Vec::new();
    // The search's path: each block, its next edge, and the lowest position that it leads to.
    let mut pending: Vec<(u32, u32, u32)> = Vec::new();
    for start in starts {
        let mut unseen = (positions[start as usize] == 0).then_some(start);
        loop {
            if let Some(block) = unseen.take() {
                stack.push(block);
                positions[block as usize] = stack.len() as u32;
                pending.push((block, graph.first_edge[block as usize], DONE));
            }
            let Some((block, next, lowest)) = pending.last_mut() else {
                break;
            };
            if *next < graph.first_edge[*block as usize + 1] {
                let edge = graph.edges[*next as usize];
                *next += 1;
                match (edge.kind(), positions[edge.target as usize]) {
                    (EdgeKind::Owning, 0) => unseen = Some(edge.target),
                    (EdgeKind::Owning, position) => *lowest = position.min(*lowest),
                    _ => {}
                }
                continue;
            }
            let (position, lowest) = (positions[*block as usize], *lowest);
            pending.pop();
            if let Some(parent) = pending.last_mut().filter(|_| lowest < position) {
                parent.2 = parent.2.min(lowest);
                continue;
            }
            if lowest == position {
                let is_member = |node: u32| {
                    let other = positions.get(node as usize);
                    other.is_some_and(|other| (position..DONE).contains(other))
                };
                visit(&stack[position as usize - 1..], &is_member);
            }
            for block in stack.drain(position as usize - 1..) {
                positions[block as usize] = DONE;
            }
        }
    }
}
