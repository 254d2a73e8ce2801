//! Telling a leak from a cache by how a level changes as work goes on.
//!
//! - The **axis** counts a check's iterations, or a run's milliseconds. Rates are for one of them.
//! - A **sample** is a reading of every level. In a check it follows a *running* or an *idle* window.
//! - A **site** is the live blocks of one stack, on threads of one kin.
//! - A **curve** is one level along the axis.
//!
//! `docs/check.md` explains the rules.

pub(crate) mod attribution;
pub(crate) mod curve;
pub(crate) mod history;
pub(crate) mod holdings;
pub(crate) mod leaks;
pub(crate) mod parts;
pub(crate) mod robust;
pub(crate) mod schedule;
pub(crate) mod sites;
#[cfg(test)]
mod tests;
#[cfg(feature = "__viewer")]
pub(crate) mod troughs;
