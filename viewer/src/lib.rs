//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.
//!
//! It is a library only so that heaplens's own tests can call it, and promises no compatibility.

#![forbid(unsafe_code)]

mod cargo;
mod commands;
pub mod diagnosis;
pub mod download;
mod exit;
mod inputs;
mod interrupts;
mod limit;
mod output;
mod paint;
mod progress;
mod report;
pub mod request;
pub mod runs;
mod summary;
pub mod views;
pub mod watch;

use std::process::ExitCode;

use crate::exit::Exit;

/// Runs the subcommand that the process's arguments name.
pub fn run() -> ExitCode {
    let exit = commands::parse().run().unwrap_or_else(|error| {
        output::error(
            anyhow::Chain::new(&*error)
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(": "),
        );
        Exit::CannotRun
    });
    exit.into()
}
