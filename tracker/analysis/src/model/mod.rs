//! Plain data: what a snapshot holds, and its file format.

pub mod address_map;
pub mod counters;
pub mod coverage;
pub mod file;
pub mod graph;
pub mod heap;
pub mod heaps;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub mod image;
pub mod journal;
pub mod json;
pub mod names;
pub mod outcome;
pub mod path;
pub mod protobuf;
pub mod stacks;
pub mod tasks;
pub mod timeline;
pub mod types;
pub mod waste;
