//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.
//!
//! It is a library only so that heaplens's own tests can call it, and promises no compatibility.

#![forbid(unsafe_code)]

mod cargo;
mod commands;
pub mod diagnosis;
pub mod download;
mod exit;
pub mod files;
mod inputs;
mod interrupts;
mod limit;
mod output;
mod progress;
mod report;
pub mod request;
mod summary;
pub mod views;
pub mod watch;

use std::process::ExitCode;

use crate::exit::Exit;

/// Runs the subcommand that the process's arguments name.
pub fn run() -> ExitCode {
    commands::parse()
        .run()
        .unwrap_or_else(Exit::of_error)
        .into()
}
