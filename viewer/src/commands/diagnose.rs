//! `cargo heaplens diagnose`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;

use crate::diagnosis::verdict::Diagnosis;
use crate::exit::Exit;
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::{diagnosis, files};

/// Say which kind of growth the recorded runs have, and show the evidence
#[derive(Args)]
#[command(after_help = "The exit code is 1 for a leak or for fragmentation.

Examples:
  cargo heaplens diagnose /var/log/shop/heaplens
  cargo heaplens diagnose logs --json | jq -r '.diagnoses[0].kind'")]
pub struct Diagnose {
    /// A folder that a monitor, `run` or `watch` wrote, or one timeline
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print JSON, the main diagnosis first
    #[arg(long)]
    json: bool,
}

impl Diagnose {
    pub fn run(self) -> Result<Exit> {
        let (diagnoses, unreadable) =
            Progress::new("Diagnosing", 1).step(shown(&self.folder), || {
                let runs = files::load_runs(&self.folder)?;
                anyhow::Ok((diagnosis::diagnose(&runs.timelines), runs.unreadable))
            })?;
        print(&diagnoses, self.json)?;
        unreadable.iter().for_each(output::error);
        // The run that is left out may be the one that leaks.
        Ok(match exit(&diagnoses) {
            Exit::Fine if !unreadable.is_empty() => Exit::CannotRun,
            exit => exit,
        })
    }
}

pub(super) fn print(diagnoses: &[Diagnosis], as_json: bool) -> Result<()> {
    if as_json {
        output::print_json(diagnosis::json(diagnoses))
    } else {
        let style = output::style();
        let mut texts = diagnoses.iter().map(|diagnosis| diagnosis.text(&style));
        output::print_text(&texts.join("\n"))
    }
}

/// Only the main diagnosis counts. It is no leak if a later run has shown that the leak is fixed.
pub(super) fn exit(diagnoses: &[Diagnosis]) -> Exit {
    Exit::found_if(diagnoses[0].kind.is_leak())
}
