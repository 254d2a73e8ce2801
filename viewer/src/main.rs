//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.

#![forbid(unsafe_code)]

mod cargo;
mod commands;
mod download;
mod exit;
mod inputs;
mod interrupts;
mod limit;
mod output;
mod paint;
mod progress;
mod report;
mod summary;

use std::process::ExitCode;

use crate::exit::Exit;

fn main() -> ExitCode {
    let exit = commands::parse().run().unwrap_or_else(|error| {
        output::error(&error);
        Exit::CannotRun
    });
    exit.into()
}
