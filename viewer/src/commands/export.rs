//! `cargo heaplens export`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use heaplens::Snapshot;
use serde_json::json;

use super::heap::Heap;
use crate::exit::{Exit, Result};
use crate::output::shown;
use crate::progress::Progress;
use crate::{inputs, output};

/// Write a snapshot, or its change since another, in a format for other tools
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens export after.heaplens --format flamegraph -o heap.svg
  cargo heaplens export after.heaplens --format pprof -o heap.pb.gz
  cargo heaplens export after.heaplens --since before.heaplens --format folded")]
pub struct Export {
    /// A saved snapshot
    file: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write; without it, all but flamegraphs go to standard output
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
    #[command(flatten)]
    heap: Heap,
    /// Say what was written, as JSON
    #[arg(long, requires = "output")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// An interactive SVG
    Flamegraph,
    /// One line for each stack
    Folded,
    /// A heap profile for `go tool pprof`, Pyroscope and Parca
    Pprof,
    /// Totals, sites, types, suspects and frames
    Json,
    /// A flamegraph of who holds the memory; needs references
    Holders,
}

impl Export {
    pub fn run(self) -> Result<Exit> {
        if self.format == Format::Pprof && self.output.is_none() && io::stdout().is_terminal() {
            return Err("a pprof profile is no text; name a file with --output".into());
        }
        let (before, heap) = match &self.since {
            Some(since) => {
                let [before, after] = self.heap.load_all([since, &self.file])?;
                (Some(before), after)
            }
            None => (None, self.heap.load(&self.file)?),
        };
        if let Some(path) = &self.output {
            let mut inputs = self.since.iter().chain([&self.file]);
            inputs.try_for_each(|input| output::spare(input, path))?;
        }
        let render = || self.render(&heap, before.as_ref());
        let contents = Progress::new("Exporting", 1).step(shown(&self.file), render)?;
        let contents = contents.map(output::unless_refused).transpose()?;
        match (&self.output, contents) {
            (Some(path), Some(contents)) => output::write(path, contents)?,
            (None, Some(json)) if self.format == Format::Json => {
                output::print_json(String::from_utf8_lossy(&json))?;
            }
            (None, Some(contents)) => output::print(contents)?,
            (_, None) => {}
        }
        if let Some(path) = self.output.filter(|_| self.json) {
            let (bytes, blocks) = (heap.bytes(), heap.blocks());
            output::print_json(
                json!({"output": path.to_string_lossy(), "bytes": bytes, "blocks": blocks}),
            )?;
        }
        Ok(Exit::Fine)
    }

    /// `None` for a picture, which the library writes itself.
    fn render(&self, heap: &Snapshot, before: Option<&Snapshot>) -> Result<Option<Vec<u8>>> {
        let picture = || self.output.as_ref().ok_or("a flamegraph needs --output");
        match (self.format, before.map(|before| heap.diff(before))) {
            (Format::Folded, None) => return Ok(Some(heap.to_folded().into())),
            (Format::Folded, Some(diff)) => return Ok(Some(diff.to_folded().into())),
            (Format::Json, None) => return Ok(Some(heap.to_json().into())),
            (Format::Json, Some(diff)) => return Ok(Some(diff.to_json().into())),
            (Format::Pprof, None) => return Ok(Some(heap.to_pprof())),
            (Format::Pprof, Some(_)) => {
                return Err("export each snapshot, and compare with `pprof -diff_base`".into());
            }
            (Format::Flamegraph, None) => heap.write_flamegraph(picture()?)?,
            (Format::Flamegraph, Some(diff)) => diff.write_flamegraph(picture()?)?,
            (Format::Holders, None) => {
                inputs::require_references(heap, &self.file)?;
                heap.write_holder_flamegraph(picture()?)?;
            }
            (Format::Holders, Some(_)) => {
                return Err(
                    "the flamegraph of holders shows one snapshot; leave out --since".into(),
                );
            }
        }
        Ok(None)
    }
}
