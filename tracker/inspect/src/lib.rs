//! Reads a process, or the file of a program, into the model.
//!
//! [`capture`] copies the recorder's tables and the process's memory and counters. [`debuginfo`]
//! turns addresses into frames, and memory into types and references.

#![deny(unsafe_code)]

pub mod capture;
pub mod debuginfo;
mod host;
pub mod os;

pub use host::THIS_PROCESS;
