//! Telling a leak from a cache by how a level changes as work is repeated.
//!
//! - A **sample** is a reading of every level, after a *running* or an *idle* window.
//! - A **site** is the live blocks of one stack, on threads of one kin.
//! - A **curve** is one level by iteration, counted from what it was before the first.
//!
//! `docs/check.md` explains the rules.

pub(crate) mod attribution;
pub(crate) mod curve;
pub(crate) mod history;
pub(crate) mod holdings;
pub(crate) mod leaks;
pub(crate) mod robust;
pub(crate) mod schedule;
pub(crate) mod sites;
#[cfg(test)]
mod tests;
