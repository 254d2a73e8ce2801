//! `cargo heaplens run`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use heaplens::__private::{HEAPLENS_DIR, HEAPLENS_SNAPSHOT_AT_PEAK, HEAPLENS_SNAPSHOT_TREND};
use heaplens_analysis::export::style::HEADING;
use heaplens_analysis::model::timeline::Timeline;
use heaplens_analysis::origin::Origin;
use heaplens_analysis::snapshot::{SiteList, SnapshotData};

use super::diagnose;
use crate::cargo::journal::Journal;
use crate::cargo::{self, Arguments, Project, child};
use crate::diagnosis::verdict::{Diagnosis, Kind};
use crate::exit::Exit;
use crate::inject::{Injection, Subject};
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::views::peak_and_churn;
use crate::{diagnosis, files, inputs};

/// Build and run a program with the tracker in it, and say which kind of growth it has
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
    /// Also record what C code takes from malloc
    #[arg(long)]
    native: bool,
    #[arg(last = true, hide = true)]
    others: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Result<Exit> {
        let arguments = Arguments::new(&self.others);
        let project = Project::find(&arguments)?;
        let arguments = arguments.without_target_folder();
        let injection = Injection::prepare(&project, &arguments, Subject::Programs, self.native)?;
        let program = cargo::build_program(injection.cargo("build"), &project, &arguments)?;
        let name = &program.name;
        let cause = program.not_injected.as_deref();
        let no_tracker = || {
            let cause = cause.unwrap_or("it has not started");
            format!("{name} has no tracker, so it is not recorded: {cause}")
        };
        // One that has heaplens already may install the tracker by itself.
        ensure!(cause.is_none() || project.names_heaplens, no_tracker());

        let usual = || project.folder.join("runs").join(name);
        let folder = self.output.clone().unwrap_or_else(usual);
        output::create_folder(&folder)?;
        let earlier = files_in(&folder)?;
        output::status("Recording", format_args!("{name} into {}", shown(&folder)));
        let (status, has_tracker) = self.record(injection.cargo("run"), &arguments, &folder)?;
        // An interrupt would now end this process before the lock file is put back.
        drop(injection);
        let reported = if has_tracker {
            self.report(name, &folder, &earlier)
        } else {
            Err(anyhow!(no_tracker()))
        };
        Ok(Exit::after(status, reported))
    }

    /// Also returns whether the program has a tracker.
    fn record(
        &self,
        mut cargo: Command,
        arguments: &Arguments,
        folder: &Path,
    ) -> Result<(ExitStatus, bool)> {
        if !arguments.has(&["--quiet", "--verbose"]) {
            cargo.arg("--quiet");
        }
        cargo.args(arguments.all());
        cargo.env(HEAPLENS_DIR.name, std::path::absolute(folder)?);
        let is_unset = |name| env::var_os(name).is_none_or(|value| value.is_empty());
        // What a program frees on its way out is not in the snapshot at its exit.
        for name in [HEAPLENS_SNAPSHOT_AT_PEAK.name, HEAPLENS_SNAPSHOT_TREND.name] {
            if is_unset(name) {
                cargo.env(name, "on");
            }
        }
        if self.json {
            cargo.stdout(io::stderr());
        }
        let journal = Journal::create(folder)?;
        journal.add_to(&mut cargo);
        let status = child::run(&mut cargo)?;
        // The program may have removed the folder.
        let has_tracker = journal
            .read()
            .map_or(true, |entries| !entries.tracked.is_empty());
        Ok((status, has_tracker))
    }

    /// Leaves out the folder's earlier runs: their leak may be what this build has fixed.
    fn report(&self, name: &str, folder: &Path, earlier: &BTreeSet<PathBuf>) -> Result<Exit> {
        let mut new: Vec<_> = files_in(folder)?.difference(earlier).cloned().collect();
        let mut timelines = Vec::new();
        for file in new.iter().filter(|file| files::is_timeline(file)) {
            timelines.push(files::load_timeline(file)?);
        }
        ensure!(
            !timelines.is_empty(),
            "{name} wrote no timeline into {}",
            shown(folder)
        );
        timelines.sort_by_key(|timeline| timeline.run.started);
        let diagnoses =
            Progress::new("Diagnosing", 1).step(name, || diagnosis::diagnose(&timelines));
        diagnose::print(&diagnoses, self.json)?;
        let last = inputs::last_snapshot(&timelines[0]);
        let last = last.filter(|_| !diagnoses[0].kind.is_leak());
        if let Some(last) = last.as_ref().filter(|_| !self.json) {
            print_without_leak(&diagnoses[0], &timelines[0], last)?;
        }

        // The other snapshots of the trend would only make the page large and slow to write.
        let is_compared = |file: &PathBuf| {
            let mut pairs = diagnoses
                .iter()
                .filter_map(|diagnosis| diagnosis.compared.as_ref());
            pairs.any(|(after, before)| after == file || before.as_ref() == Some(file))
        };
        let of_trend = |timeline| {
            let events = diagnosis::censuses::of_trend(timeline);
            events.filter_map(|event| files::snapshot_path(timeline, event))
        };
        let of_trend: BTreeSet<_> = timelines.iter().flat_map(of_trend).collect();
        new.retain(|file| {
            !of_trend.contains(file) || is_compared(file) || last.as_ref() == Some(file)
        });
        let page = folder.join("report.html");
        match super::report::write(&new, name, &diagnoses, &page) {
            Ok(()) => output::status("Wrote", shown(&page)),
            // The diagnosis stands without it.
            Err(error) => output::warning(error),
        }
        Ok(diagnose::exit(&diagnoses))
    }
}

/// What is left to ask of a run with no leak: what made it big, and what it allocates most often.
/// One that is too short for a trend can also show what it never freed. `last` is its last snapshot.
fn print_without_leak(diagnosis: &Diagnosis, timeline: &Timeline, last: &Path) -> Result<()> {
    let snapshot = inputs::snapshot(last)?;
    let mut style = output::style();
    style.sites = Some(3);
    snapshot.require_memory().map_err(output::cannot_print)?;
    let mut parts = vec![peak_and_churn::tops(&snapshot, timeline, &style).join("\n")];
    let is_short = diagnosis.kind == Kind::Undecided && diagnosis.compared.is_none();
    let is_at_exit = (timeline.snapshots.last()).is_some_and(|event| event.trigger == "exit");
    let has_lost = (snapshot.losses()).is_some_and(|losses| losses.unreachable().blocks > 0);
    if is_short && is_at_exit && (has_lost || has_more_than_std(&snapshot)) {
        let text = snapshot.text(&style).map_err(output::cannot_print)?;
        let heading = style.paint(HEADING, "live at the exit:");
        parts.insert(usize::from(!has_lost), format!("\n{heading}\n{text}"));
    }
    output::print_text(&parts.join("\n"))
}

/// Every program ends with a few blocks that the standard library keeps for itself.
fn has_more_than_std(snapshot: &SnapshotData) -> bool {
    let table = snapshot.frames(SiteList::Live);
    let mut frames = (snapshot.tally().stacks()).flat_map(|stack| table.frames(stack));
    frames.any(|frame| frame.origin > Origin::Std)
}

/// The snapshots and timelines.
fn files_in(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", shown(folder)))?;
    let paths = entries.flatten().map(|entry| entry.path());
    Ok(paths
        .filter(|path| files::is_snapshot(path) || files::is_timeline(path))
        .collect())
}
