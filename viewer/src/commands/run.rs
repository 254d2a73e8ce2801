//! `cargo heaplens run`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use crate::diagnosis::verdict::Kind;
use clap::Args;
use heaplens_analysis::model::timeline::Timeline;

use super::diagnose;
use crate::cargo::journal::{Entries, Journal};
use crate::cargo::{self, Arguments, Program, Project, child, no_tracker};
use crate::exit::{Exit, Result};
use crate::inputs;
use crate::output::{self, shown};
use crate::progress::Progress;

/// A server with no tracker would otherwise run for hours before anything says so. A slow start
/// looks the same at first, so this is only when to look for proof.
const PATIENCE: Duration = Duration::from_secs(5);

/// Build and run a program, record it, and say which kind of growth it has
#[derive(Args)]
#[command(override_usage = "cargo heaplens run [OPTIONS] [CARGO OPTIONS] [--] [ARGS]")]
#[command(
    after_help = "Other options go to `cargo run`, and ARGS to the program. Ctrl-C ends the \
program, and the\ndiagnosis follows. HEAPLENS_* variables set what is recorded.

Examples:
  cargo heaplens run
  cargo heaplens run -o logs --release --bin shop -- --port 8080
  HEAPLENS_SNAPSHOT_EVERY=1min cargo heaplens run --example crawler"
)]
pub struct Run {
    /// The folder for the timeline, the snapshots and report.html
    /// [default: target/heaplens/runs/PROGRAM]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Print the diagnosis as JSON; the program prints to standard error
    #[arg(long)]
    json: bool,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<Exit> {
        let arguments = Arguments::new(&self.others);
        let project = match Project::find(&arguments)? {
            Ok(project) => project,
            Err(status) => return Exit::after(status, Ok(Exit::CannotRun)),
        };
        let program = match cargo::build_program(&project, &arguments)? {
            Ok(program) => program,
            Err(status) => return Exit::after(status, Ok(Exit::CannotRun)),
        };
        let name = &program.name;
        let remedy = no_tracker::in_program(program.has_library, project.dependency());
        let no_tracker = || format!("{name} has no tracker, so it is not recorded.\n{remedy}");
        if !program.has_library {
            return Err(no_tracker().into());
        }

        let usual = || project.folder.join("runs").join(name);
        let folder = self.output.clone().unwrap_or_else(usual);
        output::create_folder(&folder)?;
        let earlier = files_in(&folder)?;
        output::status("Recording", format_args!("{name} into {}", shown(&folder)));
        let (status, has_tracker) = self.record(&arguments, &program, &folder, &no_tracker())?;
        let reported = if has_tracker {
            self.report(name, &folder, &earlier)
        } else {
            Err(no_tracker().into())
        };
        Exit::after(status, reported)
    }

    /// Also returns whether the program has a tracker.
    fn record(
        &self,
        arguments: &Arguments,
        program: &Program,
        folder: &Path,
        no_tracker: &str,
    ) -> Result<(ExitStatus, bool)> {
        let mut cargo = cargo::building("run", arguments);
        if !arguments.has(&["--quiet", "--verbose"]) {
            cargo.arg("--quiet");
        }
        cargo
            .args(arguments.options())
            .arg("--")
            .args(&arguments.rest);
        cargo.env("HEAPLENS_DIR", std::path::absolute(folder)?);
        let is_unset = |name| env::var_os(name).is_none_or(|it| it.is_empty());
        // What a program frees on its way out is not in the snapshot at its exit.
        for name in ["HEAPLENS_SNAPSHOT_AT_PEAK", "HEAPLENS_SNAPSHOT_TREND"] {
            if is_unset(name) {
                cargo.env(name, "on");
            }
        }
        if self.json {
            cargo.stdout(io::stderr());
        }
        let journal = Journal::create(folder, &mut cargo)?;
        let has_no_tracker =
            |it: Entries| !it.has_tracker && (it.has_started || program.lacks_library());
        let mut start = Some(Instant::now());
        let status = child::run(&mut cargo, || {
            let is_due = start.take_if(|start| start.elapsed() > PATIENCE).is_some();
            if is_due && journal.read().is_ok_and(has_no_tracker) {
                output::warning(no_tracker);
            }
        })?;
        // The program may have removed the folder.
        Ok((status, journal.read().map_or(true, |it| it.has_tracker)))
    }

    /// Leaves out the folder's earlier runs: their leak may be what this build has fixed.
    fn report(&self, name: &str, folder: &Path, earlier: &BTreeSet<PathBuf>) -> Result<Exit> {
        let mut files: Vec<_> = files_in(folder)?.difference(earlier).cloned().collect();
        let mut timelines = Vec::new();
        for file in files
            .iter()
            .filter(|it| has_extension(it, heaplens_analysis::model::timeline::EXTENSION))
        {
            timelines.push(crate::runs::load_timeline(file)?);
        }
        if timelines.is_empty() {
            return Err(format!("{name} wrote no timeline into {}", shown(folder)).into());
        }
        timelines.sort_by_key(|timeline| timeline.run.started);
        let diagnoses =
            Progress::new("Diagnosing", 1).step(name, || crate::diagnosis::diagnose(&timelines));
        diagnose::print(&diagnoses, self.json)?;
        if !self.json && diagnoses[0].kind == Kind::Undecided && diagnoses[0].compared.is_none() {
            print_short_run(folder, &timelines[0])?;
        }

        // The others of the trend would only make the page large and slow to write.
        let is_compared = |file: &PathBuf| {
            let mut pairs = diagnoses.iter().filter_map(|it| it.compared.as_ref());
            pairs.any(|(after, before)| after == file || before.as_ref() == Some(file))
        };
        files.retain(|it| !it.to_string_lossy().ends_with("-trend.heaplens") || is_compared(it));
        let page = folder.join("report.html");
        match super::report::write(&files, name, &diagnoses, &page) {
            Ok(()) => output::status("Wrote", shown(&page)),
            // The diagnosis stands without it.
            Err(error) => output::warning(error),
        }
        Ok(diagnose::exit(&diagnoses))
    }
}

/// A run that is too short for a trend can still show what it held, and what it never freed.
fn print_short_run(folder: &Path, timeline: &Timeline) -> Result<()> {
    let at_exit = timeline.snapshots.iter().find(|it| it.trigger == "exit");
    let at_exit = at_exit.and_then(|it| Some(folder.join(it.file.as_ref()?)));
    let largest = inputs::largest_snapshot(timeline);
    let largest = largest.filter(|it| Some(it) != at_exit.as_ref());
    for (title, file) in [
        ("the largest snapshot", largest),
        ("live at the exit", at_exit),
    ] {
        if let Some(heap) = file.map(|it| inputs::snapshot(&it)).transpose()? {
            output::print_text(&format!("\n{title}:\n{heap:.3}\n"))?;
        }
    }
    Ok(())
}

/// The snapshots and timelines.
fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let entries =
        fs::read_dir(folder).map_err(|it| format!("cannot read {}: {it}", shown(folder)))?;
    let is_ours = |it: &PathBuf| {
        has_extension(it, "heaplens")
            || has_extension(it, heaplens_analysis::model::timeline::EXTENSION)
    };
    Ok(entries
        .flatten()
        .map(|it| it.path())
        .filter(is_ours)
        .collect())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it == extension)
}
