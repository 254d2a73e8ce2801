//! Stands in for the heap graph until it is wired up: there is none.

use crate::model::heap::Block;
use crate::{Capture, Error, Instance, Snapshot};

#[derive(Default)]
#[allow(dead_code)]
pub(super) struct Coverage {
    pub family: Option<u64>,
    pub scope: Option<u64>,
}
pub(super) struct Path;
impl Path {
    pub fn is_guess(&self) -> bool {
        true
    }
}
impl std::fmt::Display for Path {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}
#[allow(clippy::wrong_self_convention)]
pub(super) trait Pending: Sized {
    fn x_whole_process(self) -> Self {
        self
    }
    fn x_references(self, _: bool) -> Self {
        self
    }
    fn x_without_signals(self) -> Self {
        self
    }
    fn x_is_unavailable(&self) -> bool {
        true
    }
    fn x_block(&self) -> Block {
        Block {
            address: 0,
            size: 0,
            stack: crate::model::stacks::StackId::EMPTY,
            owner: 0,
            epoch: 0,
            age_ticks: 0,
        }
    }
    fn x_is_lost(&self) -> Option<bool> {
        None
    }
    fn x_path_to_root(&self) -> Option<Path> {
        None
    }
    fn x_type_name(&self) -> Option<&str> {
        None
    }
    fn x_is_type_certain(&self) -> bool {
        false
    }
    fn x_doubts(&self) -> Vec<String> {
        Vec::new()
    }
    fn x_subset(&self, _: Coverage, _: impl Fn(&Block) -> bool) -> Self
    where
        Self: Clone,
    {
        self.clone()
    }
}
impl Pending for Capture {}
impl Pending for Error {}
impl Pending for Instance<'_> {}
impl Pending for Snapshot {}
