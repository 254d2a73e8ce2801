//! One block's place in the routes and in the dominator tree, for those who group blocks their own
//! way.

use super::holders::field;
use super::retention::Retention;
use super::routes::Hold;
use super::{NONE, View};
use crate::model::graph::EdgeKind;

#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// The node before it on its route; `None` for a leader.
    pub from: Option<u32>,
    /// Of the edge from there, as an index into `Graph::labels`.
    pub label: u32,
    /// Whether that edge only looks like a pointer.
    pub is_guess: bool,
    pub hold: Hold,
    /// How many blocks the route has, this one included.
    pub length: u32,
    /// The last block of the route's first few.
    pub head_end: u32,
    pub dominator: Option<u32>,
}

impl Link {
    pub fn of(view: View, retention: &Retention, block: u32) -> Self {
        let route = &view.routes.of_block[block as usize];
        let node = |node: u32| (node != NONE).then_some(node);
        Self {
            from: node(route.from),
            label: route.edge().label() as u32,
            is_guess: route.edge().kind() == EdgeKind::Maybe,
            hold: route.hold,
            length: route.length,
            head_end: route.head_end,
            dominator: node(retention.dominators.of_node[block as usize]),
        }
    }

    /// The part of a label that all elements of an untyped array share.
    pub fn field(label: &str) -> &str {
        field(label)
    }
}
