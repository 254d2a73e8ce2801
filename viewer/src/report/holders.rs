//! Blocks merged into small trees of who holds whom.
//!
//! A node stands for the blocks of one type that one field of its parent's blocks leads to. A type
//! that recurs is folded into its first occurrence, so a list of any length is one node.

use std::cmp::Reverse;
use std::collections::HashMap;

use heaplens::__private::LinkFacts;
use heaplens::__private::References;
use heaplens::Reachability;

use super::blocks::Blocks;
use super::names::Names;
use super::packed::Table;
use super::pool::Pool;

/// Whatever is deeper counts as the node at this depth.
const MAX_DEPTH: usize = 64;
/// In one snapshot. Smaller ones are added up in a `Role::Rest` under their parent.
const MAX_NODES: usize = 4000;
const TOP: u32 = 0;

/// What a block hangs from.
#[derive(Clone, Copy)]
pub enum Parent {
    /// The step before it on its best path to a root.
    OnPath,
    /// Its dominator, so that a node's bytes and those below it are what it retains.
    Dominator,
}

/// `Role` in the page.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Top,
    Root,
    Block,
    GuessedBlock,
    Unreachable,
    Shared,
    Rest,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    role: Role,
    /// The type of a block; for a root, the label that is its type.
    kind: u32,
    /// The field that leads to a block, or a root's description.
    label: u32,
}

impl Node {
    fn plain(parent: u32, role: Role) -> Self {
        Self {
            parent,
            role,
            kind: 0,
            label: 0,
        }
    }
}

/// A parent comes before its children.
pub struct Tree(Pool<Node>);

impl Default for Tree {
    fn default() -> Self {
        let mut nodes = Pool::default();
        nodes.number(&Node::plain(TOP, Role::Top));
        Self(nodes)
    }
}

impl Tree {
    /// Adds a snapshot's holders, and gives the node of each block.
    pub fn add(&mut self, blocks: &Blocks, parent: Parent, names: &mut Names) -> Vec<u32> {
        let Some(references) = blocks.references else {
            return vec![TOP; blocks.all.len()];
        };
        let mut merger = Merger::new(blocks, references, parent, names);
        let of_block = merger.place_all();
        let nodes = merger.tree.0.values();

        let mut bytes = vec![0; nodes.len()];
        for (index, block) in blocks.listed() {
            bytes[of_block[index as usize] as usize] += block.size;
        }
        for (index, node) in nodes.iter().enumerate().skip(1).rev() {
            bytes[node.parent as usize] += bytes[index];
        }
        // The sort is stable, so a parent that is no larger than its child stays before it.
        let mut largest_first: Vec<_> = (1..nodes.len()).collect();
        largest_first.sort_by_key(|&index| Reverse(bytes[index]));

        let mut numbers = vec![TOP; nodes.len()];
        for (rank, index) in largest_first.into_iter().enumerate() {
            let parent = numbers[nodes[index].parent as usize];
            numbers[index] = if rank < MAX_NODES {
                self.0.number(&Node {
                    parent,
                    ..nodes[index]
                })
            } else if self.0.values()[parent as usize].role == Role::Rest {
                parent
            } else {
                self.0.number(&Node::plain(parent, Role::Rest))
            };
        }
        of_block
            .iter()
            .map(|&node| numbers[node as usize])
            .collect()
    }

    pub fn table(&self) -> Table {
        let nodes = self.0.values().iter();
        let rows = nodes.map(|it| [it.parent, it.role as u32, it.kind, it.label].map(u64::from));
        Table::new(["parent", "role", "type", "label"], rows)
    }
}

/// Builds the whole tree of one snapshot.
struct Merger<'a> {
    blocks: &'a Blocks<'a>,
    references: References<'a>,
    parent: Parent,
    tree: Tree,
    roots: Vec<Node>,
    /// The report's label for each of the snapshot's, without byte offsets.
    fields: Vec<u32>,
    no_field: u32,
    /// Where each wanted node ended up, after folding.
    placed: HashMap<Node, u32>,
}

impl<'a> Merger<'a> {
    fn new(
        blocks: &'a Blocks,
        references: References<'a>,
        parent: Parent,
        names: &mut Names,
    ) -> Self {
        let roots = references.roots().map(|(name, kind)| Node {
            kind: names.labels.number(kind.unwrap_or_default()),
            label: names.labels.number(&name),
            ..Node::plain(TOP, Role::Root)
        });
        Self {
            blocks,
            references,
            parent,
            tree: Tree::default(),
            roots: roots.collect(),
            fields: references
                .labels()
                .map(|(_, field)| names.labels.number(field))
                .collect(),
            no_field: names.labels.number(""),
            placed: HashMap::new(),
        }
    }

    fn parent_of(&self, link: &LinkFacts) -> Option<u32> {
        match self.parent {
            Parent::OnPath => link.from,
            Parent::Dominator => link.dominator,
        }
    }

    /// Without recursion: a heap can be one list of millions of blocks.
    fn place_all(&mut self) -> Vec<u32> {
        let count = self.blocks.all.len();
        // No block is at the top, so that marks those that have no node yet.
        let (mut of_block, mut waiting) = (vec![TOP; count], Vec::new());
        for start in 0..count as u32 {
            let mut next = Some(start);
            while let Some(block) = next.filter(|&it| of_block.get(it as usize) == Some(&TOP)) {
                waiting.push(block);
                next = self.parent_of(&self.references.link(block));
            }
            while let Some(block) = waiting.pop() {
                of_block[block as usize] = self.place(block, &of_block);
            }
        }
        of_block
    }

    fn place(&mut self, block: u32, of_block: &[u32]) -> u32 {
        use Reachability::{Held, HeldByStackWord};
        let link = self.references.link(block);
        let above = self.parent_of(&link);
        let parent = match above.map(|node| node as usize) {
            Some(node) if node < of_block.len() => of_block[node],
            Some(node) => self.tree.0.number(&self.roots[node - of_block.len()]),
            None if matches!(link.reachability, Held | HeldByStackWord) => {
                self.tree.0.number(&Node::plain(TOP, Role::Shared))
            }
            None => self.tree.0.number(&Node::plain(TOP, Role::Unreachable)),
        };
        let is_direct = above.is_some() && above == link.from;
        let wanted = Node {
            parent,
            role: if is_direct && link.is_guess {
                Role::GuessedBlock
            } else {
                Role::Block
            },
            kind: self.blocks.all[block as usize].kind,
            label: if is_direct {
                self.fields[link.label as usize]
            } else {
                self.no_field
            },
        };
        *self
            .placed
            .entry(wanted)
            .or_insert_with(|| fold_or_add(&mut self.tree, wanted))
    }
}

fn fold_or_add(tree: &mut Tree, wanted: Node) -> u32 {
    let (mut ancestor, mut depth) = (wanted.parent, 0);
    while ancestor != TOP {
        let node = tree.0.values()[ancestor as usize];
        if matches!(node.role, Role::Block | Role::GuessedBlock) && node.kind == wanted.kind {
            return ancestor;
        }
        (ancestor, depth) = (node.parent, depth + 1);
    }
    if depth >= MAX_DEPTH {
        wanted.parent
    } else {
        tree.0.number(&wanted)
    }
}
