//! Running cargo on the user's project.

mod arguments;
mod build;
pub mod child;
pub mod harness;
pub mod journal;
pub mod nextest;
mod options;
mod partition;
mod project;

use std::process::Command;

use anstream::ColorChoice;

pub use self::arguments::Arguments;
pub use self::build::{Executable, NOT_INJECTED, build_program, build_tests};
pub use self::partition::set_own_options_apart;
pub use self::project::Project;

pub const CANNOT_RUN: &str = "cannot run cargo";

/// `subcommand` may be several words.
pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(subcommand.split(' '));
    match ColorChoice::global() {
        ColorChoice::Auto => &mut cargo,
        ColorChoice::Never => cargo.arg("--color=never"),
        _ => cargo.arg("--color=always"),
    };
    cargo
}
