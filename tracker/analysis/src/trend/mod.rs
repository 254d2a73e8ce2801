//! Tells a leak from a cache by how a level changes as work goes on.
//!
//! - The **axis** counts a check's iterations, or a run's milliseconds. Rates are per unit of it.
//! - A **sample** is a cheap reading of every level. In a check it follows a **window** in which
//!   the work either ran or was idle.
//! - A **census** is one reading of the heap graph, added up by holder.
//! - A **site** is the live blocks of one stack, on threads of one role.
//! - A **curve** is one level along the axis. Its **floor** is the part that is never given back,
//!   and its **swing** is its deepest fall.
//!
//! `curve` decides whether one curve grows, `sites` applies that to the samples, and `leaks` weighs
//! the result against the censuses.

pub mod attribution;
pub mod census;
pub mod curve;
pub mod history;
pub mod leaks;
pub mod parts;
pub mod schedule;
pub mod sites;
pub mod statistics;
#[cfg(test)]
mod tests;
