//! The subcommands. Each file has the arguments of one, and what it does.

mod diagnose;
mod diff;
mod export;
mod faults;
mod heap;
mod launch;
mod listing;
mod order;
mod report;
mod run;
mod show;
mod snapshot;
mod symbolize;
mod test;
mod watch;

use std::ffi::OsString;

use anyhow::Result;
use clap::{ColorChoice, CommandFactory, Parser, Subcommand};

use crate::cargo::set_own_options_apart;
use crate::exit::Exit;
use crate::test_run::Runner;

/// Finds memory leaks in Rust programs
#[derive(Parser)]
#[command(version, bin_name = "cargo heaplens", arg_required_else_help = true)]
#[command(after_help = "Examples:
  cargo heaplens run --release -- --port 8080
  cargo heaplens test
  cargo heaplens diff before.heaplens after.heaplens --fail-above 1MiB

Exit codes: that of cargo or the program if it fails; or else 0 fine, 1 a leak or a limit exceeded,
2 wrong usage, unreadable input, unwritable output or too little memory.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// When to use colour; `auto` respects NO_COLOR
    #[arg(
        long,
        global = true,
        value_name = "WHEN",
        default_value_t,
        display_order = 100
    )]
    color: ColorChoice,
}

#[derive(Subcommand)]
pub enum Command {
    Run(run::Run),
    /// Run every test as a leak test, and make one report of all that fail
    #[command(override_usage = "cargo heaplens test [OPTIONS] [CARGO OPTIONS] [FILTER] [-- ARGS]")]
    #[command(after_help = test::CARGO_HELP)]
    Test(test::Test),
    /// The same through cargo-nextest, with a process for each test
    #[command(
        override_usage = "cargo heaplens nextest [run] [OPTIONS] [NEXTEST OPTIONS] [FILTERS]"
    )]
    #[command(after_help = test::NEXTEST_HELP)]
    Nextest(test::Test),
    Show(show::Show),
    Diff(diff::Diff),
    Report(report::Report),
    Export(export::Export),
    Watch(watch::Watch),
    Diagnose(diagnose::Diagnose),
    Snapshot(snapshot::Snapshot),
    Symbolize(symbolize::Symbolize),
    Faults(faults::Faults),
    Order(order::Order),
    #[command(hide = true)]
    Launch(launch::Launch),
}

impl Command {
    pub fn run(self) -> Result<Exit> {
        match self {
            Self::Run(command) => command.run(),
            Self::Test(command) => command.run(Runner::Cargo),
            Self::Nextest(command) => command.run(Runner::Nextest),
            Self::Show(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Watch(command) => command.run(),
            Self::Diagnose(command) => command.run(),
            Self::Snapshot(command) => command.run(),
            Self::Symbolize(command) => command.run(),
            Self::Faults(command) => command.run(),
            Self::Order(command) => command.run(),
            Self::Launch(command) => command.run(),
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
    let arguments = Arguments::parse_from(with_cargo_options_apart(words));
    match arguments.color {
        ColorChoice::Auto => {}
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
    arguments.command
}

fn with_cargo_options_apart(mut words: Vec<OsString>) -> Vec<OsString> {
    let mut all = Arguments::command();
    all.build();
    let mut numbered = words.iter().enumerate().skip(1);
    let found = numbered.find_map(|(at, word)| Some((at, all.find_subcommand(word)?)));
    if let Some((at, own)) = found.filter(|(_, own)| {
        matches!(
            own.get_name(),
            "run" | "test" | "nextest" | "faults" | "order"
        )
    }) {
        let mut rest = words.split_off(at + 1);
        // As in `cargo nextest run`.
        if own.get_name() == "nextest" && rest.first().is_some_and(|word| word == "run") {
            rest.remove(0);
        }
        let own_first = set_own_options_apart(rest, own);
        words.extend(own_first);
    }
    words
}
