//! Running cargo on the user's project.

mod arguments;
mod build;
pub mod child;
pub mod harness;
pub mod journal;
pub mod no_tracker;
mod options;
mod project;
mod words;

use std::process::Command;

use anstream::ColorChoice;

pub use self::arguments::Arguments;
pub use self::build::{Program, build_program};
pub use self::project::Project;
pub use self::words::set_own_options_apart;
use crate::exit::Error;

/// The `test` profile, and any other that is not optimised, inherits these. An incremental build
/// has too many codegen units to optimise well.
const OPTIMISE_HEAPLENS: [&str; 2] = [
    "--config=profile.dev.package.heaplens.opt-level=3",
    "--config=profile.dev.package.heaplens.incremental=false",
];

fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.arg(subcommand);
    match ColorChoice::global() {
        ColorChoice::Auto => &mut cargo,
        ColorChoice::Never => cargo.arg("--color=never"),
        _ => cargo.arg("--color=always"),
    };
    cargo
}

/// A subcommand that builds. The user's options come later, so that they win.
pub fn building(subcommand: &str) -> Command {
    let mut cargo = cargo(subcommand);
    cargo.args(OPTIMISE_HEAPLENS);
    cargo
}

fn cannot_run(cause: std::io::Error) -> Error {
    format!("cannot run cargo: {cause}").into()
}
