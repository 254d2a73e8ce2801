//! `cargo heaplens report`

use std::path::{Path, PathBuf};

use heaplens_analysis::model::journal::Failure;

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
        let inputs = load(&self.paths, &self.output)?;
        let mut diagnoses = Vec::new();
        if !inputs.timelines.is_empty() {
            diagnoses = diagnose(&inputs.timelines);
        }
        output::write(&self.output, report::html(&inputs, &diagnoses, &options))?;
        if self.json {
            output::print_json(json!({"output": self.output.to_string_lossy()}))?
        } else {
            output::status("Wrote", output::shown(&self.output))
        }
        Ok(Exit::Fine)
    }
}

/// The page that `run` leaves.
pub(super) fn write(
    paths: &[PathBuf],
    title: &str,
    diagnoses: &[Diagnosis],
    page: &Path,
) -> Result<()> {
    let inputs = load(paths, page)?;
    output::write(page, report::html(&inputs, diagnoses, &titled(title)))
}

/// The page that `test` leaves. The journal has each test's name and its exact command, which the
/// folders lack.
pub(super) fn write_failures(failures: &[Failure], page: &Path) -> Result<()> {
    let folders: Vec<_> = failures
        .iter()
        .map(|failure| failure.folder.clone())
        .collect();
    let mut inputs = load(&folders, page)?;
    for loaded in &mut inputs.failures {
        if let Some(known) = failures.iter().rfind(|known| known.folder == loaded.folder) {
            loaded.message.clone_from(&known.message);
            if let Some(test) = &known.test {
                loaded.name.clone_from(test);
            }
        }
    }
    output::write(
        page,
        report::html(&inputs, &[], &titled("Failed leak tests")),
    )
}

fn titled(title: &str) -> report::Options {
    report::Options {
        title: Some(title.to_owned()),
        ..report::Options::default()
    }
}

fn load(paths: &[PathBuf], page: &Path) -> Result<Inputs> {
    for path in paths {
        output::refuse_to_overwrite(path, page)?;
    }
    Inputs::load(paths)
}
