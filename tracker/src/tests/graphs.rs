//! Builds snapshots with references from types and edges written as text.

use std::sync::Arc;

use heaplens_analysis::model::file::Stored;
use heaplens_analysis::model::graph::{Edge, EdgeKind, Graph, Root, RootKind};
use heaplens_analysis::model::heap::Block;
use heaplens_analysis::model::types::BlockType;

use super::heaps::Run;
use crate::Snapshot;

/// A block or a root.
#[derive(Clone, Copy)]
pub(crate) enum Node {
    Block(u32),
    Root(u32),
}

pub(crate) struct GraphBuilder {
    pub run: Run,
    roots: Vec<Root>,
    labels: Vec<Arc<str>>,
    edges: Vec<(Node, Edge)>,
}

impl GraphBuilder {
    pub fn new() -> Self {
        let mut run = Run::new(1, 1);
        let address = run.allocate("app::main > app::make@src/make.rs:7", 1);
        run.free(address);
        Self {
            run,
            roots: Vec::new(),
            labels: vec!["".into()],
            edges: Vec::new(),
        }
    }

    /// Roots must be added in the order of their kinds.
    pub fn root(&mut self, kind: RootKind, name: &str) -> Node {
        self.roots.push(Root {
            kind,
            name: name.into(),
            type_name: None,
            function: None,
            thread: None,
        });
        Node::Root(self.roots.len() as u32 - 1)
    }

    /// The type is unknown if it is empty, and a guess if it ends in `?`.
    pub fn block(&mut self, type_name: &str, size: u64) -> Node {
        let Stored { heap, types, .. } = &mut self.run.stored;
        let index = heap.blocks.len() as u32;
        heap.blocks.push(Block {
            address: u64::from(index + 1) << 24,
            size,
            stack: heap.stacks.totals[0].stack,
            owner: index % 2,
            epoch: heap.moment.epoch,
            age_ticks: 0,
        });
        types.by_block.push(match type_name.trim_end_matches('?') {
            "" => BlockType::UNKNOWN,
            name => BlockType::new(intern(&mut types.names, name), name == type_name),
        });
        Node::Block(index)
    }

    pub fn link(&mut self, from: Node, kind: EdgeKind, label: &str, to: Node) {
        let Node::Block(target) = to else {
            panic!("edges lead only to blocks")
        };
        let label = intern(&mut self.labels, label);
        self.edges.push((from, Edge::new(target, kind, label)));
    }

    /// A new block that `from` owns.
    pub fn own(&mut self, from: Node, label: &str, type_name: &str, size: u64) -> Node {
        let block = self.block(type_name, size);
        self.link(from, EdgeKind::Owning, label, block);
        block
    }

    pub fn stored(&self) -> Stored {
        let mut stored = self.run.stored.clone();
        let block_count = stored.heap.blocks.len();
        let index = |node: Node| match node {
            Node::Block(index) => index as usize,
            Node::Root(index) => block_count + index as usize,
        };
        let mut edges = self.edges.clone();
        edges.sort_by_key(|edge| index(edge.0));
        let mut first_edge = vec![0; block_count + self.roots.len() + 1];
        for &(from, _) in &edges {
            first_edge[index(from) + 1] += 1;
        }
        for node in 1..first_edge.len() {
            first_edge[node] += first_edge[node - 1];
        }
        stored.graph = Some(Graph {
            details: Default::default(),
            roots: self.roots.clone(),
            first_edge,
            edges: edges.iter().map(|edge| edge.1).collect(),
            labels: self.labels.clone(),
            incomplete: Vec::new(),
        });
        stored
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let snapshot = super::snapshot(self.stored());
        self.run.stored.heap.moment.epoch += 1;
        snapshot
    }
}

fn intern(list: &mut Vec<Arc<str>>, text: &str) -> u32 {
    let known = list.iter().position(|other| **other == *text);
    list.extend(known.is_none().then(|| text.into()));
    known.unwrap_or(list.len() - 1) as u32
}
