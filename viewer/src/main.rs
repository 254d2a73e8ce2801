//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.

#![forbid(unsafe_code)]

mod commands;
mod exit;
mod inputs;
mod output;
mod progress;
mod report;

use std::process::ExitCode;

use crate::exit::Exit;

fn main() -> ExitCode {
    let exit = commands::parse().run().unwrap_or_else(|error| {
        output::error(&error);
        Exit::CannotRun
    });
    exit.into()
}
