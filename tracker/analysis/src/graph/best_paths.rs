//! The best path from a root to each block, as a spanning forest.
//!
//! A raw edge is taken only when no owning edge leads anywhere new, and a guessed one only when no
//! raw edge does. Among equals, the longer-lived kind of root wins, and then the shorter path.
//! Stack words and registers come last. Unreachable blocks hang from *leaders*: one block of each
//! group that no other unreachable block leads to.

use std::collections::VecDeque;

use super::{NONE, ref_counted};
use crate::model::graph::{Edge, EdgeKind, Graph, RootKind};
use crate::model::path::Caveat;
use crate::model::types::Types;

/// How many blocks at the start of a long path can be found without walking all of it.
pub(super) const HEAD_STEPS: u32 = 12;

/// Whether anything still leads to a block.
///
/// ```
/// use heaplens::Reachability::{LostDirectly, LostIndirectly};
///
/// let heap = heaplens::Snapshot::load("../tests/fixtures/club-v1.heaplens")?;
/// let members = heap.types().find(|ty| ty.name() == "Rc<Member>").unwrap();
/// let states = members.instances().flat_map(|block| block.reachability()).collect::<Vec<_>>();
/// assert!(states.contains(&LostDirectly) && states.contains(&LostIndirectly));
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reachability {
    /// A static, a thread-local, a local variable or an untracked block leads to it.
    Held,
    /// Only a register or a word on a stack that belongs to no known variable leads to it. The word
    /// may be stale, and the block lost.
    HeldByStackWord,
    /// Nothing leads to it, or it represents a cycle to which nothing leads.
    LostDirectly,
    /// Only lost blocks lead to it.
    LostIndirectly,
}

impl Reachability {
    pub(crate) fn is_reachable(self) -> bool {
        matches!(self, Self::Held | Self::HeldByStackWord)
    }
}

/// The end of one block's best path.
#[derive(Clone, Copy, Debug)]
pub struct BestPath {
    /// The node before the block; `NONE` for a leader.
    pub(super) from: u32,
    label_and_kind: u32,
    /// How many blocks the path has, this one included; 0 until it is found.
    pub length: u32,
    /// The last of the path's first `HEAD_STEPS` blocks.
    pub head_end: u32,
    pub reachability: Reachability,
    /// Whether any edge of the path is a guess.
    pub is_guess: bool,
}

impl BestPath {
    /// The block or root before the block; `None` for a leader.
    pub fn previous(&self) -> Option<u32> {
        (self.from != NONE).then_some(self.from)
    }

    pub(super) fn caveat(&self) -> Option<Caveat> {
        match self.reachability {
            Reachability::HeldByStackWord => Some(Caveat::StackWord),
            _ => self.is_guess.then_some(Caveat::Guess),
        }
    }

    /// The last edge, without its target.
    pub fn edge(&self) -> Edge {
        Edge {
            target: NONE,
            label_and_kind: self.label_and_kind,
        }
    }
}

pub struct BestPaths {
    pub of_block: Vec<BestPath>,
    /// Every block, after the one before it on its path. The reachable ones come first.
    pub(super) order: Vec<u32>,
    reachable: usize,
}

impl BestPaths {
    pub fn find(graph: &Graph, types: &Types) -> Self {
        let block_count = graph.block_count();
        let unreached = BestPath {
            from: NONE,
            label_and_kind: 0,
            length: 0,
            head_end: NONE,
            reachability: Reachability::LostIndirectly,
            is_guess: false,
        };
        let mut of_block = vec![unreached; block_count];
        let mut search = Search {
            first_edge: &graph.first_edge,
            edges: &graph.edges,
            of_block: &mut of_block,
            order: Vec::with_capacity(block_count),
            scanned: 0,
            raw: VecDeque::new(),
            guessed: VecDeque::new(),
            reachability: Reachability::Held,
        };
        let mut node = block_count as u32;
        for roots in graph.roots.chunk_by(|one, other| one.kind == other.kind) {
            if roots[0].kind >= RootKind::StackWord {
                search.follow_all();
                search.reachability = Reachability::HeldByStackWord;
            }
            for _ in roots {
                search.scan(node);
                node += 1;
            }
            search.follow_owners();
        }
        search.follow_all();

        let reachable = search.order.len();
        if reachable < block_count {
            let candidates = leader_candidates(graph, types, search.of_block);
            for start in candidates.into_iter().rev() {
                search.reachability = Reachability::LostDirectly;
                search.reach(NONE, Edge::new(start, EdgeKind::Owning, 0));
                search.reachability = Reachability::LostIndirectly;
                search.follow_all();
            }
        }
        Self {
            order: search.order,
            of_block,
            reachable,
        }
    }

    pub fn unreachable(&self) -> &[u32] {
        &self.order[self.reachable..]
    }
}

struct Search<'a> {
    first_edge: &'a [u32],
    edges: &'a [Edge],
    of_block: &'a mut [BestPath],
    order: Vec<u32>,
    /// How many blocks of `order` have had their edges looked at.
    scanned: usize,
    raw: VecDeque<(u32, Edge)>,
    guessed: VecDeque<(u32, Edge)>,
    reachability: Reachability,
}

impl Search<'_> {
    fn scan(&mut self, node: u32) {
        // Not a `for` loop, which makes a call for each edge in an unoptimised build.
        let mut at = self.first_edge[node as usize] as usize;
        while at < self.first_edge[node as usize + 1] as usize {
            let edge = self.edges[at];
            at += 1;
            match edge.kind() {
                EdgeKind::Owning => self.reach(node, edge),
                _ if self.of_block[edge.target as usize].length != 0 => {}
                EdgeKind::Raw => self.raw.push_back((node, edge)),
                EdgeKind::Maybe => self.guessed.push_back((node, edge)),
                EdgeKind::Weak => {}
            }
        }
    }

    fn reach(&mut self, from: u32, edge: Edge) {
        if self.of_block[edge.target as usize].length != 0 {
            return;
        }
        let mut path = BestPath {
            from,
            label_and_kind: edge.label_and_kind,
            length: 1,
            head_end: edge.target,
            reachability: self.reachability,
            is_guess: matches!(edge.kind(), EdgeKind::Maybe),
        };
        if (from as usize) < self.of_block.len() {
            let before = &self.of_block[from as usize];
            path.length += before.length;
            path.is_guess |= before.is_guess;
            if path.length > HEAD_STEPS {
                path.head_end = before.head_end;
            }
        }
        self.of_block[edge.target as usize] = path;
        self.order.push(edge.target);
    }

    fn follow_owners(&mut self) {
        while self.scanned < self.order.len() {
            self.scan(self.order[self.scanned]);
            self.scanned += 1;
        }
    }

    fn follow_all(&mut self) {
        self.follow_owners();
        while let Some((from, edge)) = self.raw.pop_front().or_else(|| self.guessed.pop_front()) {
            self.reach(from, edge);
            self.follow_owners();
        }
    }
}

/// Unreachable blocks that together lead to all the others, and none to a later one. So in reverse
/// order, each that has not been reached by then is a leader.
fn leader_candidates(graph: &Graph, types: &Types, paths: &[BestPath]) -> Vec<u32> {
    let mut is_seen: Vec<_> = paths.iter().map(|path| path.length != 0).collect();
    let mut candidates: Vec<_> = (0..paths.len() as u32)
        .filter(|&block| !is_seen[block as usize])
        .collect();
    let mut is_owned = vec![false; paths.len()];
    for &block in &candidates {
        for edge in graph.edges_of(block as usize) {
            is_owned[edge.target as usize] |= edge.kind() == EdgeKind::Owning;
        }
    }
    // A cycle's first block in this order becomes its leader: the top of a tree with back
    // pointers, which nothing owns, or else an `Rc`.
    let is_counted = ref_counted(types);
    candidates.sort_by_key(|&block| (is_owned[block as usize], !is_counted(block)));

    let mut pending = Vec::new();
    candidates.retain(|&start| {
        if std::mem::replace(&mut is_seen[start as usize], true) {
            return false;
        }
        pending.push(start);
        while let Some(block) = pending.pop() {
            for edge in graph.edges_of(block as usize) {
                if edge.kind() != EdgeKind::Weak && !is_seen[edge.target as usize] {
                    is_seen[edge.target as usize] = true;
                    pending.push(edge.target);
                }
            }
        }
        true
    });
    candidates
}
