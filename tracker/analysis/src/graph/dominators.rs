//! Lengauer and Tarjan's algorithm with path compression: O(edges × log nodes) on any graph.
//!
//! Most of a heap is a tree, so only the edges outside the depth-first tree are stored, and a node
//! that has none costs a few steps. Nodes are known by their depth-first *number*; 0 is a virtual node
//! above the starts.

use super::NONE;
use crate::model::graph::{Edge, Graph};

pub struct Dominators {
    /// The nodes that were reached, each after its dominator.
    pub order: Vec<u32>,
    /// The immediate dominator of each node; `NONE` if no single node dominates it.
    pub of_node: Vec<u32>,
}

/// `includes` says whether an edge out of a node is part of the graph.
pub(super) fn find(
    graph: &Graph,
    starts: impl Iterator<Item = u32>,
    includes: impl Fn(u32, Edge) -> bool,
) -> Dominators {
    let mut tree = DepthFirst::new(graph.first_edge.len() - 1);
    for start in starts {
        tree.search(graph, start, &includes);
    }
    let dominators = immediate_dominators(tree.parents, &tree.last_entry, &tree.entries);
    let (mut order, mut of_node) = (tree.nodes, tree.numbers);
    of_node.fill(NONE);
    for (&node, &dominator) in order.iter().zip(&dominators).skip(1) {
        of_node[node as usize] = order[dominator as usize];
    }
    order.remove(0);
    Dominators { order, of_node }
}

struct DepthFirst {
    /// Indexed by node; 0 until it is reached.
    numbers: Vec<u32>,
    /// Indexed by number, as the next two are.
    nodes: Vec<u32>,
    parents: Vec<u32>,
    last_entry: Vec<u32>,
    /// An edge outside the tree: its source, and the previous entry with the same target.
    entries: Vec<(u32, u32)>,
    /// A number, and its node's edges that are still to be followed.
    pending: Vec<(u32, u32, u32)>,
}

impl DepthFirst {
    fn new(node_count: usize) -> Self {
        let column = |first| {
            let mut column = Vec::with_capacity(node_count + 1);
            column.push(first);
            column
        };
        Self {
            numbers: vec![0; node_count],
            nodes: column(NONE),
            parents: column(0),
            last_entry: vec![NONE; node_count + 1],
            entries: Vec::new(),
            pending: Vec::new(),
        }
    }

    fn search(&mut self, graph: &Graph, start: u32, includes: &impl Fn(u32, Edge) -> bool) {
        let (first_edge, edges) = (&graph.first_edge[..], &graph.edges[..]);
        self.enter(first_edge, 0, start);
        while let Some((number, next, end)) = self.pending.last_mut() {
            let (number, edge) = (*number, edges[*next as usize]);
            *next += 1;
            if *next == *end {
                self.pending.pop();
            }
            if includes(self.nodes[number as usize], edge) {
                self.enter(first_edge, number, edge.target);
            }
        }
    }

    fn enter(&mut self, first_edge: &[u32], from: u32, node: u32) {
        let number = &mut self.numbers[node as usize];
        if *number != 0 {
            let last = &mut self.last_entry[*number as usize];
            self.entries.push((from, *last));
            *last = self.entries.len() as u32 - 1;
            return;
        }
        *number = self.nodes.len() as u32;
        self.nodes.push(node);
        self.parents.push(from);
        let (first, end) = (first_edge[node as usize], first_edge[node as usize + 1]);
        if first < end {
            self.pending.push((*number, first, end));
        }
    }
}

fn immediate_dominators(
    mut parents: Vec<u32>,
    last_entry: &[u32],
    entries: &[(u32, u32)],
) -> Vec<u32> {
    let count = parents.len();
    let [mut result, mut buckets, mut semi, mut best] = [(); 4].map(|()| vec![0u32; count]);
    let mut forest = Forest {
        ancestors: &mut parents,
        semi: &mut semi,
        best: &mut best,
        path: Vec::new(),
    };
    // While a node waits in its semidominator's bucket, its dominator is the next one waiting.
    let (dominators, buckets) = (&mut result[..], &mut buckets[..]);
    for node in (1..count as u32).rev() {
        let mut waiting = buckets[node as usize];
        while waiting != 0 {
            let (best, next) = (
                forest.best_above(waiting, node),
                dominators[waiting as usize],
            );
            let is_bypassed = forest.semi[best as usize] < node;
            dominators[waiting as usize] = if is_bypassed { best } else { node };
            waiting = next;
        }
        let parent = forest.ancestors[node as usize];
        let (mut semi, mut entry) = (parent, last_entry[node as usize]);
        while entry != NONE {
            let (mut from, previous) = entries[entry as usize];
            if from > node {
                let best = forest.best_above(from, node);
                from = forest.semi[best as usize];
            }
            (semi, entry) = (semi.min(from), previous);
        }
        (forest.semi[node as usize], forest.best[node as usize]) = (semi, node);
        if semi == parent || semi == 0 {
            dominators[node as usize] = semi;
        } else {
            dominators[node as usize] = buckets[semi as usize];
            buckets[semi as usize] = node;
        }
    }
    for node in 1..count {
        if dominators[node] != forest.semi[node] {
            dominators[node] = dominators[dominators[node] as usize];
        }
    }
    result
}

/// The part of the depth-first tree whose semidominators are known.
struct Forest<'a> {
    ancestors: &'a mut [u32],
    semi: &'a mut [u32],
    /// The node with the least semidominator, from a node up to just below its ancestor.
    best: &'a mut [u32],
    path: Vec<u32>,
}

impl Forest<'_> {
    /// The node with the least semidominator among `node` and its ancestors greater than `limit`.
    fn best_above(&mut self, node: u32, limit: u32) -> u32 {
        let mut top = node as usize;
        while self.ancestors[top] > limit {
            self.path.push(top as u32);
            top = self.ancestors[top] as usize;
        }
        while let Some(below) = self.path.pop() {
            let below = below as usize;
            if self.semi[self.best[top] as usize] < self.semi[self.best[below] as usize] {
                self.best[below] = self.best[top];
            }
            self.ancestors[below] = self.ancestors[top];
            top = below;
        }
        self.best[node as usize]
    }
}

#[cfg(test)]
mod tests {
    use petgraph::algo::dominators::simple_fast;
    use petgraph::graph::{DiGraph, NodeIndex};
    use proptest::prelude::*;

    use super::*;
    use crate::model::graph::EdgeKind;

    fn graph_of(node_count: u32, mut edges: Vec<(u32, u32)>) -> Graph {
        edges.sort_by_key(|edge| edge.0);
        let first = |node| edges.partition_point(|edge| edge.0 < node) as u32;
        Graph {
            first_edge: (0..=node_count).map(first).collect(),
            edges: edges
                .iter()
                .map(|&(_, to)| Edge::new(to, EdgeKind::Owning, 0))
                .collect(),
            ..Graph::default()
        }
    }

    /// Edges mostly to near nodes, which makes deep trees, and some to any node.
    fn graphs() -> impl Strategy<Value = (u32, Vec<(u32, u32)>, Vec<u32>)> {
        (1..120u32).prop_flat_map(|count| {
            let step = prop_oneof![5 => 1..4u32, 1 => 0..count];
            let edge = (0..count, step).prop_map(move |(from, step)| (from, (from + step) % count));
            let edges = prop::collection::vec(edge, 0..count as usize * 4);
            (Just(count), edges, prop::collection::vec(0..count, 1..4))
        })
    }

    #[test]
    fn agrees_with_petgraph() {
        let config = heaplens_simulation::repeatable(600, 3);
        proptest!(config, |((count, edges, starts) in graphs())| {
            let from_top = starts.iter().map(|&start| (count, start));
            let oracle = DiGraph::<(), ()>::from_edges(edges.iter().copied().chain(from_top));
            let expected = simple_fast(&oracle, count.into());
            let found = find(&graph_of(count, edges), starts.into_iter(), |_, _| true);
            for node in 0..count {
                let dominator = expected.immediate_dominator(NodeIndex::from(node));
                prop_assert_eq!(found.order.contains(&node), dominator.is_some());
                let dominator = dominator.map(|node| node.index() as u32).filter(|&node| node != count);
                prop_assert_eq!(found.of_node[node as usize], dominator.unwrap_or(NONE));
            }
        });
    }

    /// Simpler algorithms climb the whole list once for each leaf, which would take hours.
    #[test]
    fn leaves_shared_by_both_ends_of_a_long_list_are_not_quadratic() {
        let length = 200_000;
        let mut edges: Vec<_> = (1..length).map(|node| (node - 1, node)).collect();
        edges.extend((length..2 * length).flat_map(|leaf| [(length - 1, leaf), (1, leaf)]));
        let found = find(&graph_of(2 * length, edges), [0].into_iter(), |_, _| true);
        assert!(
            found.of_node[length as usize..]
                .iter()
                .all(|&node| node == 1)
        );
        assert_eq!(found.of_node[length as usize - 1], length - 2);
    }
}
