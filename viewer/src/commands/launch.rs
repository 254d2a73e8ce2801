//! The hidden subcommand through which `faults` and `order` start a program.

use std::ffi::OsString;

use anyhow::Result;
use clap::Args;

use crate::exit::Exit;
use crate::working_set;

#[derive(Args)]
pub struct Launch {
    /// Run the program once this process traces us. Without it, print how the program would be run
    #[arg(long, value_name = "PID")]
    tracer: Option<u32>,
    #[arg(last = true, required = true)]
    words: Vec<OsString>,
}

impl Launch {
    pub fn run(self) -> Result<Exit> {
        working_set::launch(self.tracer, self.words)
    }
}
