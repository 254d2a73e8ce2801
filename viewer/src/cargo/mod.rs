//! Running cargo on the user's project.

mod arguments;
mod build;
pub mod child;
pub mod harness;
pub mod journal;
pub mod no_tracker;
mod options;
mod partition;
mod project;

use std::process::Command;

use anstream::ColorChoice;
use heaplens_common::own_code::PACKAGES;

pub use self::arguments::Arguments;
pub use self::build::{Program, build_program};
pub use self::partition::set_own_options_apart;
pub use self::project::Project;

pub const CANNOT_RUN: &str = "cannot run cargo";

/// The `test` profile, and any other that is not optimised, inherits these. An incremental build
/// has too many codegen units to optimise well.
const OPTIMISED: [&str; 2] = ["opt-level=3", "incremental=false"];

pub fn cargo(subcommand: &str) -> Command {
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
pub fn building(subcommand: &str, arguments: &Arguments) -> Command {
    let mut settings = OPTIMISED
        .map(|setting| format!("--config=profile.dev.package.heaplens.{setting}"))
        .to_vec();
    // What the user sets for the package heaplens applies to all of its crates.
    let configs = arguments.select(&["--config"], true).into_iter();
    settings.extend(configs.filter_map(|option| Some(option.to_str()?.to_owned())));
    let mut cargo = cargo(subcommand);
    for (start, end) in settings
        .iter()
        .filter_map(|option| option.split_once(".package.heaplens."))
    {
        cargo.args(PACKAGES.map(|package| format!("{start}.package.{package}.{end}")));
    }
    cargo
}
