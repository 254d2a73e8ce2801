//! Telling a leak from a cache by how a level changes as work goes on.
//!
//! - The **axis** counts a check's iterations, or a run's milliseconds. Rates are for one of them.
//! - A **sample** is a reading of every level. In a check it follows a *running* or an *idle* window.
//! - A **site** is the live blocks of one stack, on threads of one kin.
//! - A **curve** is one level along the axis.
//!
//! `docs/check.md` explains the rules.

pub mod attribution;
pub mod census;
pub mod curve;
pub mod history;
pub mod leaks;
pub mod parts;
pub mod robust;
pub mod schedule;
pub mod sites;
#[cfg(test)]
mod tests;
