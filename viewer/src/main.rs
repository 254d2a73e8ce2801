//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.

#![forbid(unsafe_code)]

#[allow(dead_code, unused_imports)]
mod cargo;
mod commands;
mod exit;
mod inputs;
mod interrupts;
mod limit;
#[allow(dead_code)]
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
