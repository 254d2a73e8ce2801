//! Finds memory leaks: is the program leaking, where was that memory allocated, and who holds it?

#![deny(unsafe_code)]
#![warn(missing_docs)]
#![cfg(feature = "tracking")]

mod capture;
mod control;
mod debuginfo;
mod model;
mod os;
mod record;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use control::{is_paused, pause, resume, untracked};
pub use record::Tracker;
