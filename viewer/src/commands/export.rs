//! `cargo heaplens export`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use heaplens_analysis::export::pprof::DefaultSampleType;
use heaplens_analysis::export::wording;
use heaplens_analysis::snapshot::{DiffData, SnapshotData};
use serde_json::json;

use super::heap::HeapChoice;
use crate::exit::Exit;
use crate::output::shown;
use crate::progress::Progress;
use crate::views::peak_and_churn;
use crate::{dhat, inputs, output};

/// Write a snapshot, or its change since another, in a format for other tools
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens export after.heaplens --format flamegraph -o heap.svg
  cargo heaplens export after.heaplens --format flamegraph --view peak -o peak.svg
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
    /// Draw this, and not the live blocks
    #[arg(long, conflicts_with = "since")]
    view: Option<View>,
    #[command(flatten)]
    heap: HeapChoice,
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
    /// Allocations, lifetimes and the peak, for the viewer of Valgrind's DHAT
    Dhat,
}

#[derive(Clone, Copy, ValueEnum)]
enum View {
    /// The bytes at the heap's highest point so far
    Peak,
    /// The number of allocations, freed or not
    Churn,
}

impl Export {
    pub fn run(self) -> Result<Exit> {
        if self.format == Format::Pprof && self.output.is_none() && io::stdout().is_terminal() {
            bail!("a pprof profile is no text; name a file with --output");
        }
        if self.view.is_some() && self.format != Format::Flamegraph {
            bail!("--view goes with --format flamegraph");
        }
        let load_diff = |since: &PathBuf| self.heap.load_diff(since, &self.file);
        let diff = self.since.as_ref().map(load_diff).transpose()?;
        let snapshot = match &diff {
            Some(diff) => diff.snapshots().after.clone(),
            None => self.heap.load(&self.file)?,
        };
        if let Some(path) = &self.output {
            let mut inputs = self.since.iter().chain([&self.file]);
            inputs.try_for_each(|input| output::refuse_to_overwrite(input, path))?;
        }
        let render = || self.render(&snapshot, diff.as_ref());
        let contents = Progress::new("Exporting", 1).step(shown(&self.file), render)?;
        match &self.output {
            Some(path) => output::write(path, contents)?,
            None if self.format == Format::Json => {
                output::print_json(String::from_utf8_lossy(&contents))?
            }
            None => output::print(contents)?,
        }
        if let Some(path) = self.output.filter(|_| self.json) {
            let (bytes, blocks) = (snapshot.tally().total.bytes, snapshot.block_count());
            let path = path.to_string_lossy();
            output::print_json(json!({"output": path, "bytes": bytes, "blocks": blocks}))?;
        }
        Ok(Exit::Fine)
    }

    fn render(&self, snapshot: &SnapshotData, diff: Option<&DiffData>) -> Result<Vec<u8>> {
        let text = |text: Result<String, _>| Ok(text.map_err(output::cannot_export)?.into());
        let path = self.output.as_deref().unwrap_or("".as_ref());
        let picture = |svg: Result<_, _>| svg.map_err(|cause| output::cannot_encode(cause, path));
        if let Some(view) = self.view {
            let (name, covers) = (shown(&self.file), wording::coverage_of_stacks(snapshot));
            return picture(match view {
                View::Peak => peak_and_churn::peak_of(snapshot, &name)?.peak_flamegraph(&covers),
                View::Churn => {
                    peak_and_churn::churn_of(snapshot, &name)?;
                    snapshot.churn_flamegraph(&covers, true)
                }
            });
        }
        match (self.format, diff) {
            (Format::Dhat, None) => Ok(dhat::profile(snapshot, &shown(&self.file))?.into()),
            (Format::Dhat, Some(_)) => bail!("DHAT's viewer shows one snapshot; leave out --since"),
            (Format::Folded, None) => text(snapshot.folded()),
            (Format::Folded, Some(diff)) => text(diff.folded()),
            (Format::Json, None) => text(snapshot.json()),
            (Format::Json, Some(diff)) => text(diff.json()),
            (Format::Pprof, None) => snapshot
                .pprof(DefaultSampleType::Live)
                .map_err(output::cannot_export),
            (Format::Pprof, Some(_)) => {
                bail!("export each snapshot, and compare with `pprof -diff_base`")
            }
            (Format::Flamegraph, None) => picture(snapshot.flamegraph()),
            (Format::Flamegraph, Some(diff)) => picture(diff.flamegraph()),
            (Format::Holders, None) => {
                inputs::require_references(snapshot, &self.file)?;
                picture(snapshot.holder_flamegraph())
            }
            (Format::Holders, Some(_)) => {
                bail!("the flamegraph of holders shows one snapshot; leave out --since")
            }
        }
    }
}
