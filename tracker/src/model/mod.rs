//! Plain data: what a snapshot holds, and its file format.

pub(crate) mod coverage;
pub(crate) mod file;
pub(crate) mod graph;
pub(crate) mod heap;
pub(crate) mod image;
pub(crate) mod names;
pub(crate) mod outcome;
pub(crate) mod stacks;
pub(crate) mod types;
