//! All that heaplens knows of the private parts of std, libtest, hashbrown, tokio, async-task,
//! futures, crossbeam, bytes, glibc, Linux, macOS and Windows.
//!
//! Each entry links to its source. What can be learnt from the running program is not listed, and
//! `debuginfo::typing::trace::self_check` tries the entries for std before any graph is trusted.

pub mod executors;
pub mod fields;
pub mod functions;
pub mod futures;
pub mod glibc;
pub mod kernel;
pub mod musl;
pub mod slabs;
pub mod sources;
pub mod systems;
pub mod types;

/// The crates of the standard library between which an item can move.
pub const STD: &[&str] = &["core", "alloc", "std"];

/// Whether `path` starts with one of these crates.
pub fn is_in(path: &str, crates: &[&str]) -> bool {
    path.split_once("::")
        .is_some_and(|(name, _)| crates.contains(&name))
}
