//! Plain data: what a snapshot holds, and its file format.

pub(crate) mod address_map;
pub(crate) mod collect;
pub(crate) mod counters;
pub(crate) mod coverage;
pub(crate) mod file;
pub(crate) mod graph;
pub(crate) mod heap;
pub(crate) mod heaps;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) mod image;
pub(crate) mod json;
pub(crate) mod names;
pub(crate) mod outcome;
pub(crate) mod protobuf;
pub(crate) mod sort;
pub(crate) mod stacks;
pub(crate) mod timeline;
pub(crate) mod types;
