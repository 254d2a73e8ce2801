//! `cargo heaplens export`

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::exit::{Exit, Result};
use crate::{inputs, output};

/// Write a snapshot, or its change since another, in a format for other tools
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens export after.heaplens --format flamegraph -o heap.svg
  cargo heaplens export after.heaplens --since before.heaplens --format folded")]
pub struct Export {
    /// A saved snapshot
    file: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write; without it, text formats go to standard output
    #[arg(
        short,
        long,
        value_name = "FILE",
        required_if_eq_any([("format", "flamegraph"), ("format", "holders")])
    )]
    output: Option<PathBuf>,
    /// Export the change since this snapshot
    #[arg(long, value_name = "BEFORE")]
    since: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// An interactive SVG
    Flamegraph,
    /// One line for each stack
    Folded,
    /// Totals, sites, types, suspects and frames
    Json,
    /// A flamegraph of who holds the memory; needs references
    Holders,
}

impl Export {
    pub fn run(self) -> Result<Exit> {
        let heap = inputs::snapshot(&self.file)?;
        let before = self.since.as_deref().map(inputs::snapshot).transpose()?;
        let diff = before.map(|before| heap.diff(&before));
        let picture = || self.output.as_ref().ok_or("a flamegraph needs --output");
        match (self.format, diff) {
            (Format::Folded, None) => self.emit(heap.to_folded())?,
            (Format::Folded, Some(diff)) => self.emit(diff.to_folded())?,
            (Format::Json, None) => self.emit(heap.to_json())?,
            (Format::Json, Some(diff)) => self.emit(diff.to_json())?,
            (Format::Flamegraph, None) => heap.write_flamegraph(picture()?)?,
            (Format::Flamegraph, Some(diff)) => diff.write_flamegraph(picture()?)?,
            (Format::Holders, None) => heap.write_holder_flamegraph(picture()?)?,
            (Format::Holders, Some(_)) => {
                return Err(
                    "the flamegraph of holders shows one snapshot; leave out --since".into(),
                );
            }
        }
        Ok(Exit::Fine)
    }

    fn emit(&self, contents: impl AsRef<[u8]>) -> Result<()> {
        match &self.output {
            Some(path) => output::write(path, contents),
            None => output::print(contents),
        }
    }
}
