//! The options of a subcommand. Cargo gains some with each release, so they are read from its help.

use std::process::Stdio;

use super::cargo;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Takes {
    #[default]
    Nothing,
    /// The next word, unless that is an option.
    OptionalValue,
    Value,
}

#[derive(Debug, Default, PartialEq)]
pub struct Declared {
    pub short: Option<char>,
    pub long: Option<String>,
    pub takes: Takes,
}

/// Empty if cargo cannot be run, which the next use of it reports.
pub fn of_cargo(subcommand: &str) -> Vec<Declared> {
    let mut cargo = cargo(subcommand);
    let output = cargo.arg("--help").stdin(Stdio::null()).output();
    let help = output.map(|output| output.stdout).unwrap_or_default();
    let plain = anstream::adapter::strip_bytes(&help).into_vec();
    in_help(&String::from_utf8_lossy(&plain))
}

pub fn of_ours(command: &clap::Command) -> Vec<Declared> {
    let options = command
        .get_arguments()
        .filter(|argument| !argument.is_positional());
    let declared = options.map(|option| Declared {
        short: option.get_short(),
        long: option.get_long().map(str::to_owned),
        takes: if option.get_action().takes_values() {
            Takes::Value
        } else {
            Takes::Nothing
        },
    });
    declared.collect()
}

pub(super) fn in_help(help: &str) -> Vec<Declared> {
    help.lines().filter_map(in_line).collect()
}

/// Reads a line such as `  -p, --package [<SPEC>]  Package to run`.
fn in_line(line: &str) -> Option<Declared> {
    let text = line.trim_start();
    // The later lines of a description are indented further, and may start with an option's name.
    if !text.starts_with('-') || line.len() - text.len() > "  -p, ".len() {
        return None;
    }
    let mut option = Declared::default();
    for word in text.split("  ").next()?.split(' ') {
        if let Some(long) = word.strip_prefix("--") {
            option.long = long.split(['[', '=', '.', ',']).next().map(str::to_owned);
        } else if let Some(short) = word.strip_prefix('-') {
            option.short = short.chars().next();
        } else if word.starts_with('<') {
            option.takes = Takes::Value;
        } else if word.starts_with("[<") {
            option.takes = Takes::OptionalValue;
        }
    }
    Some(option)
}
