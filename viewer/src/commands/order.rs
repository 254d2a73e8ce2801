//! `cargo heaplens order`

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::cargo::Arguments;
use crate::exit::Exit;
use crate::working_set;

/// Order a program's functions by their first call, so that less of its code is resident
#[derive(Args)]
#[command(override_usage = "cargo heaplens order [OPTIONS] [CARGO OPTIONS] [--] [ARGS]")]
#[command(
    after_help = "Other options go to `cargo run`, and ARGS to the program, which runs three \
times: to note its\ncalls, and to be measured before and after it is linked in that order. Linux only.

Examples:
  cargo heaplens order --release -- input.txt
  cargo heaplens order --release --merge -- --help
  cargo heaplens order --release --check"
)]
pub struct Order {
    /// The ordering file [default: PROGRAM.order]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add this run to those in the file
    #[arg(long)]
    merge: bool,
    /// Run nothing, and exit with 1 if the file has gone stale
    #[arg(long, conflicts_with = "merge")]
    check: bool,
    /// Print the figures as JSON; the program prints to standard error
    #[arg(long)]
    json: bool,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

impl Order {
    pub fn run(self) -> Result<Exit> {
        let arguments = Arguments::new(&self.others);
        if self.check {
            working_set::check_order(&arguments, self.output, self.json)
        } else {
            working_set::order(&arguments, self.output, self.merge, self.json)
        }
    }
}
