//! `cargo heaplens`: records programs and tests, and shows, compares and exports what they left.
//!
//! It is a library only so that heaplens's own tests can call it, and promises no compatibility.

#![deny(unsafe_code)]

mod cargo;
mod commands;
mod dhat;
pub mod diagnosis;
pub mod download;
mod exit;
pub mod fault_profile;
pub mod files;
mod inject;
mod inputs;
mod interrupts;
mod limit;
mod output;
mod progress;
mod report;
pub mod request;
mod summary;
mod test_run;
pub mod views;
pub mod watch;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_working_set.rs"
)]
mod working_set;

use std::process::ExitCode;

use crate::exit::Exit;

/// Runs the subcommand that the process's arguments name.
pub fn run() -> ExitCode {
    let result = inject::wrapper::run().unwrap_or_else(|| commands::parse().run());
    result.unwrap_or_else(Exit::of_error).into()
}
