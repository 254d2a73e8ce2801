//! `cargo heaplens report`

use std::path::PathBuf;

use clap::Args;

use crate::exit::{Exit, Result};
use crate::inputs::Inputs;
use crate::{output, report};

/// Write one self-contained HTML page of snapshots, logs and failed tests
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens report before.heaplens after.heaplens -o report.html
  cargo heaplens report target/heaplens --source")]
pub struct Report {
    /// Snapshots, logs, and folders that hold them
    #[arg(value_name = "FILES|DIR", default_value = "target/heaplens")]
    paths: Vec<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "heaplens.html")]
    output: PathBuf,
    /// The page's heading
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Include the source lines around your frames
    #[arg(long)]
    source: bool,
    /// Include previews of values, which may hold secrets
    #[arg(long)]
    contents: bool,
}

impl Report {
    pub fn run(self) -> Result<Exit> {
        let options = report::Options {
            title: self.title,
            source: self.source,
            contents: self.contents,
        };
        let page = report::html(&Inputs::load(&self.paths)?, &options)?;
        output::write(&self.output, page)?;
        output::status("Wrote", output::shown(&self.output));
        Ok(Exit::Fine)
    }
}
