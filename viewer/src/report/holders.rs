//! The holders of all snapshots in one tree, in which a holder that recurs keeps its number.

use std::cmp::Reverse;

use heaplens_analysis::graph::View;
use heaplens_analysis::graph::holders::{self, Holder, Holders, TOP};
use heaplens_analysis::indexed::Indexed;

use super::blocks::Blocks;
use super::names::Names;
use super::packed::{PackedTable, columns};

/// Of one snapshot. Smaller holders are added up in a `Role::Rest` under their parent.
const MAX_HOLDERS: usize = 4000;

columns! { HolderColumn: Parent, Role, Type, Label }

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Top,
    Root,
    Block,
    GuessedBlock,
    Unreachable,
    Shared,
    Rest,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Node {
    parent: u32,
    role: Role,
    /// For a root, this is the number of a label.
    type_number: u32,
    /// The field that leads to the blocks, or a root's description.
    label: u32,
}

/// A parent comes before its children.
pub struct HolderTree(Indexed<Node>);

impl Default for HolderTree {
    fn default() -> Self {
        let mut nodes = Indexed::default();
        nodes.intern(&Node::default());
        Self(nodes)
    }
}

impl HolderTree {
    /// Adds the holders of a snapshot, if it has any. Returns the node of each listed block.
    pub fn add(
        &mut self,
        blocks: &Blocks,
        holders: Option<&Holders>,
        names: &mut Names,
    ) -> Vec<u32> {
        let Some((view, holders)) = blocks.view.zip(holders) else {
            return vec![TOP; blocks.heap.blocks.len()];
        };
        let mut usage = holders.usage(view);
        for (index, holder) in holders.all.iter().enumerate().skip(1).rev() {
            let below = usage[index];
            usage[holder.parent as usize] += below;
        }
        // The sort is stable, so a parent that is no larger than its child stays before it.
        let mut largest_first: Vec<_> = (1..usage.len()).collect();
        largest_first.retain(|&index| usage[index].blocks > 0);
        largest_first.sort_by_key(|&index| Reverse(usage[index].bytes));

        let mut numbers = vec![TOP; usage.len()];
        for (rank, index) in largest_first.into_iter().enumerate() {
            let holder = &holders.all[index];
            let parent = numbers[holder.parent as usize];
            numbers[index] = if rank < MAX_HOLDERS {
                self.0.intern(&node(parent, holder, view, blocks, names))
            } else if self.0.values[parent as usize].role == Role::Rest {
                parent
            } else {
                let role = Role::Rest;
                self.0.intern(&Node {
                    parent,
                    role,
                    ..Node::default()
                })
            };
        }
        let of_block = holders.of_block.iter();
        of_block.map(|&holder| numbers[holder as usize]).collect()
    }

    pub fn table(&self) -> PackedTable<HolderColumn> {
        let row = |node: &Node| [node.parent, node.role as u32, node.type_number, node.label];
        PackedTable::new(HolderColumn::ALL, self.0.values.iter().map(row))
    }
}

fn node(parent: u32, holder: &Holder, view: View, blocks: &Blocks, names: &mut Names) -> Node {
    let (role, type_number, label) = match &holder.role {
        holders::Role::Top => (Role::Top, 0, 0),
        holders::Role::Unreachable => (Role::Unreachable, 0, 0),
        holders::Role::Shared => (Role::Shared, 0, 0),
        holders::Role::Root { type_name } => {
            let texts = [type_name.as_deref().unwrap_or_default(), &holder.name];
            let [type_label, label] = texts.map(|text| names.labels.intern(text));
            (Role::Root, type_label, label)
        }
        holders::Role::Blocks(reference) => {
            let role = if reference.is_guess {
                Role::GuessedBlock
            } else {
                Role::Block
            };
            let field = holders::field(&view.graph.labels[reference.label as usize]);
            let type_number = blocks.types[holder.example as usize].best;
            (role, type_number, names.labels.intern(field))
        }
    };
    Node {
        parent,
        role,
        type_number,
        label,
    }
}
