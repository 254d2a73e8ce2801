//! The subcommands. Each file has the arguments of one, and what it does.

mod diff;
mod export;
mod listing;
mod report;
mod show;

use clap::{Parser, Subcommand};

use crate::exit::{Exit, Result};

/// Finds memory leaks in Rust programs
#[derive(Parser)]
#[command(version, bin_name = "cargo heaplens", arg_required_else_help = true)]
#[command(after_help = "Exit codes: 0 fine, 2 wrong usage, unreadable input or unwritable output.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Show(show::Show),
    Diff(diff::Diff),
    Report(report::Report),
    Export(export::Export),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Show(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Export(command) => command.run(),
        }
    }
}

/// Exits if the command line is wrong or asks for help.
pub fn parse() -> Command {
    let mut words: Vec<_> = std::env::args_os().collect();
    // `cargo heaplens show` runs `cargo-heaplens heaplens show`.
    if words.get(1).is_some_and(|word| word == "heaplens") {
        words.remove(1);
    }
    Arguments::parse_from(words).command
}
