//! `cargo heaplens faults`

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::listing::Listing;
use crate::cargo::Arguments;
use crate::exit::Exit;
use crate::working_set;

/// Build and run a program, and list its page faults by call and by what was touched
#[derive(Args)]
#[command(override_usage = "cargo heaplens faults [OPTIONS] [CARGO OPTIONS] [--] [ARGS]")]
#[command(
    after_help = "Other options go to `cargo run`, and ARGS to the program. Ctrl-C ends the \
program, and the\nlists follow. Linux only.

Examples:
  cargo heaplens faults --release -- input.txt
  cargo heaplens faults --bin shop --json > faults.json"
)]
pub struct Faults {
    /// The folder for faults.json, flamegraph.svg and report.html
    /// [default: target/heaplens/faults/PROGRAM]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Run the program as cargo builds it. That spares the tracker's own faults, and gives few sites
    #[arg(long)]
    no_tracker: bool,
    #[command(flatten)]
    listing: Listing,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

impl Faults {
    pub fn run(self) -> Result<Exit> {
        let (arguments, listing) = (Arguments::new(&self.others), &self.listing);
        working_set::faults(
            &arguments,
            !self.no_tracker,
            self.output,
            &listing.style(),
            listing.json,
        )
    }
}
