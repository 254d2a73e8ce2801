//! All that heaplens knows of the private parts of std, libtest, hashbrown, tokio, crossbeam, glibc
//! and Linux.
//!
//! Each entry links to its source. What can be learnt from the running program is not listed, and
//! `debuginfo::typing::trace::self_check` tries the entries for std before any graph is trusted.

// The heap graph, which not every platform has, is the only user of much of it.
#![cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    allow(dead_code, unused_imports)
)]

pub(crate) mod fields;
pub(crate) mod functions;
pub(crate) mod glibc;
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) mod kernel;
pub(crate) mod sources;
pub(crate) mod types;

/// The crates of the standard library between which an item can move.
pub(crate) const STD: &[&str] = &["core", "alloc", "std"];

/// Whether `path` starts with one of these crates.
pub(crate) fn is_in(path: &str, crates: &[&str]) -> bool {
    path.split_once("::")
        .is_some_and(|(name, _)| crates.contains(&name))
}
