//! Plain data and pure functions of it. Nothing here touches a process.
//!
//! [`model`] is what a snapshot holds, with its file format. [`export`] renders it. The other
//! modules work out what it means.

#![forbid(unsafe_code)]

pub mod blame;
pub mod churn;
pub mod diff;
pub mod export;
pub mod figures;
pub mod findings;
pub mod frames;
pub mod generations;
pub mod graph;
pub mod growth;
pub mod indexed;
pub mod kinds;
pub mod memory;
pub mod model;
pub mod origin;
pub mod snapshot;
pub mod survivors;
pub mod tasks;
pub mod test_threads;
pub mod trend;
pub mod types;
pub mod usage;
pub mod waste;
