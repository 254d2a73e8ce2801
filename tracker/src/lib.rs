//! Finds memory leaks: is the program leaking, where was that memory allocated, and who holds it?

#![deny(unsafe_code)]
#![warn(missing_docs)]
#![cfg(feature = "tracking")]

mod analysis;
mod browse;
mod capture;
mod check;
mod control;
mod debuginfo;
mod diff;
mod error;
#[allow(dead_code)]
mod evidence;
mod export;
mod frame;
mod gaps;
mod holders;
mod instance;
mod model;
mod os;
mod own;
mod record;
mod report;
mod scope;
mod site;
#[allow(dead_code)]
mod size;
mod snapshot;
#[allow(dead_code)]
mod suppress;
mod take;
#[cfg(test)]
mod tests;
mod text_file;
mod types;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use check::{Check, check};
pub use control::{is_paused, pause, resume, untracked};
pub use diff::Diff;
pub use error::Error;
pub use frame::Frame;
pub use gaps::Gaps;
pub use holders::{Cycle, Reachability, Reference, ReferenceKind, RootPath, Suspect};
pub use instance::{Instance, Thread};
pub use model::outcome::{Resource, Verdict};
pub use record::Tracker;
pub use report::{Finding, Report};
pub use scope::{Scope, ScopeGuard, Usage, measure};
pub use site::{Site, SiteChange};
pub use snapshot::Snapshot;
pub use take::{Capture, snapshot};
pub use types::{Generation, Type, TypeChange};
