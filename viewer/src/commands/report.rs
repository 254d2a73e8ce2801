//! `cargo heaplens report`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use crate::cargo::{Arguments, Project};
use crate::diagnosis::diagnose;
use crate::diagnosis::verdict::Diagnosis;
use crate::exit::{CargoFailed, Exit};
use crate::inputs::Inputs;
use crate::{output, report};

/// Write one self-contained HTML page of snapshots, timelines and failed tests
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens report before.heaplens after.heaplens -o report.html
  cargo heaplens report target/heaplens --source")]
pub struct Report {
    /// Snapshots, timelines, and folders that hold them [default: target/heaplens]
    #[arg(value_name = "FILES|DIR")]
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
    /// List about this many blocks of each snapshot one by one [default: 20000, fewer for many snapshots]
    #[arg(long, value_name = "N")]
    instances: Option<usize>,
    /// Say what was written, as JSON
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn run(mut self) -> Result<Exit> {
        if self.paths.is_empty() {
            match Project::find(&Arguments::default()) {
                Err(error) if error.is::<CargoFailed>() => {
                    bail!("name the files or the folder to report on")
                }
                project => self.paths.push(project?.folder),
            }
        }
        let options = report::Options {
            title: self.title,
            source: self.source,
            contents: self.contents,
            instances: self.instances,
        };
        write_with(&self.paths, &options, None, &self.output)?;
        if self.json {
            output::print_json(json!({"output": self.output.to_string_lossy()}))?
        } else {
            output::status("Wrote", output::shown(&self.output))
        }
        Ok(Exit::Fine)
    }
}

/// The page that `run` and `test` leave.
pub(super) fn write(
    paths: &[PathBuf],
    title: &str,
    diagnoses: &[Diagnosis],
    page: &Path,
) -> Result<()> {
    let options = report::Options {
        title: Some(title.to_owned()),
        ..report::Options::default()
    };
    write_with(paths, &options, Some(diagnoses), page)
}

fn write_with(
    paths: &[PathBuf],
    options: &report::Options,
    diagnoses: Option<&[Diagnosis]>,
    page: &Path,
) -> Result<()> {
    for path in paths {
        output::refuse_to_overwrite(path, page)?;
    }
    let inputs = Inputs::load(paths)?;
    let diagnosed = match diagnoses {
        None if !inputs.timelines.is_empty() => diagnose(&inputs.timelines),
        known => known.unwrap_or_default().to_vec(),
    };
    output::write(page, report::html(&inputs, &diagnosed, options))
}
