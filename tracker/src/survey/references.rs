//! Who refers to whom in a survey.

use heaplens_analysis::graph::View;
use heaplens_analysis::graph::links::Link;
use heaplens_analysis::graph::retention::Retention;
use heaplens_analysis::graph::routes::Hold;
use heaplens_analysis::model::graph::EdgeKind;

use crate::{Reachability, ReferenceKind};

/// How one block is held.
#[derive(Clone, Copy)]
pub struct LinkFacts {
    /// The block or root before it on its best path.
    pub from: Option<u32>,
    /// The label of the reference from there.
    pub label: u32,
    /// Whether that reference only looks like a pointer.
    pub is_guess: bool,
    /// How many blocks that path has, this one included.
    pub length: u32,
    /// The last of that path's first few blocks.
    pub head_end: u32,
    /// The nearest block or root that all paths to it pass.
    pub dominator: Option<u32>,
    /// Its retained size.
    pub retained: u64,
    /// To be read with [`About::proves_loss`](super::About::proves_loss).
    pub reachability: Reachability,
}

/// The heap graph of a [`Survey`](super::Survey).
#[derive(Clone, Copy)]
pub struct References<'a> {
    pub(super) view: View<'a>,
    pub(super) retention: &'a Retention,
}

impl<'a> References<'a> {
    /// How each root reads, and its type.
    pub fn roots(self) -> impl Iterator<Item = (String, Option<&'a str>)> {
        let roots = self.view.graph.roots.iter();
        roots.map(|root| (root.describe(""), root.type_name.as_deref()))
    }

    /// Each label, and the same without a byte offset.
    pub fn labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let labels = self.view.graph.labels.iter();
        labels.map(|label| (&**label, Link::field(label)))
    }

    /// How a block is held.
    pub fn link(self, block: u32) -> LinkFacts {
        let link = Link::of(self.view, self.retention, block);
        LinkFacts {
            from: link.from,
            label: link.label,
            is_guess: link.is_guess,
            length: link.length,
            head_end: link.head_end,
            dominator: link.dominator,
            retained: self.retention.bytes[block as usize],
            reachability: match link.hold {
                Hold::Root => Reachability::Held,
                Hold::StackWord => Reachability::HeldByStackWord,
                Hold::LostDirectly => Reachability::LostDirectly,
                Hold::LostIndirectly => Reachability::LostIndirectly,
            },
        }
    }

    /// The target, label and kind of each reference out of a block or a root.
    pub fn edges(self, node: u32) -> impl ExactSizeIterator<Item = (u32, u32, ReferenceKind)> + 'a {
        self.view.graph.edges_of(node as usize).iter().map(|edge| {
            let kind = match edge.kind() {
                EdgeKind::Owning => ReferenceKind::Owning,
                EdgeKind::Raw => ReferenceKind::Raw,
                EdgeKind::Maybe => ReferenceKind::Guessed,
                EdgeKind::Weak => ReferenceKind::Weak,
            };
            (edge.target, edge.label() as u32, kind)
        })
    }

    /// For each block, whether it is listed and no other of its kind retains it. What those retain
    /// adds up to what their kind does.
    pub fn outermost(self) -> Vec<bool> {
        let mut is_outermost = vec![false; self.view.blocks.len()];
        let mark = |block: u32| is_outermost[block as usize] = true;
        self.retention.visit_outermost(self.view, |_| true, mark);
        is_outermost
    }
}
