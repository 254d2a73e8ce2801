//! Runs a program, and puts each page fault on its call stack and on what it touched.
//!
//! While the program runs, `collector` unwinds each fault and looks its address up in `space`.
//! Afterwards `findings` names the stacks, which settles the rest, and `render` prints them.

mod block_log;
mod collector;
mod findings;
mod render;
mod space;
mod stacks;

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use heaplens::__private::HEAPLENS_BLOCK_LOG;
use heaplens_analysis::export::style::Style;
use nix::sys::resource::{UsageWho, getrusage};

use self::block_log::BlockLog;
use self::collector::Collector;
use self::findings::{Findings, Totals};
use super::events::{self, Recording};
use super::launch::Launch;
use crate::cargo::{self, Arguments, Project, child};
use crate::exit::Exit;
use crate::fault_profile::{self, Faults};
use crate::inject::{Injection, Subject};
use crate::inputs::Inputs;
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::report;

pub fn faults(
    arguments: &Arguments,
    with_tracker: bool,
    folder: Option<PathBuf>,
    style: &Style,
    is_json: bool,
) -> Result<Exit> {
    events::check_access()?;
    let project = Project::find(arguments)?;
    let launch = if with_tracker {
        build_with_tracker(&project, &arguments.without_target_folder())?
    } else {
        Launch::of(cargo::cargo("run"), arguments)?
    };
    let name = &launch.name();
    let folder = folder.unwrap_or_else(|| project.folder.join("faults").join(name));
    output::create_folder(&folder)?;

    output::status("Recording", format_args!("the page faults of {name}"));
    let (status, collector, totals) = record(&launch, is_json)?;
    let mut findings =
        Progress::new("Naming", 1).step(name, || Findings::new(name, collector, totals));
    if let Some(failure) = launch.failure(status) {
        findings
            .notes
            .insert(0, format!("{failure}; these are its faults until then"));
    }
    Ok(Exit::after(
        status,
        report(&findings, &folder, style, is_json),
    ))
}

fn build_with_tracker(project: &Project, arguments: &Arguments) -> Result<Launch> {
    let injection = Injection::prepare(project, arguments, Subject::Programs, false)?;
    let program = cargo::build_program(injection.cargo("build"), project, arguments)?;
    if let Some(cause) = &program.not_injected {
        let name = &program.name;
        output::warning(format_args!("the tracker was not put into {name}: {cause}"));
    }
    let mut run = injection.cargo("run");
    if !arguments.has(&["--quiet", "--verbose"]) {
        run.arg("--quiet");
    }
    Launch::of(run, arguments)
}

fn record(launch: &Launch, is_json: bool) -> Result<(ExitStatus, Collector, Totals)> {
    let log = BlockLog::create().context("cannot create the log of blocks")?;
    let mut command = launch.command(is_json);
    command.env(HEAPLENS_BLOCK_LOG.name, log.path());
    let recording = Recording::start(true, Collector::new(launch.path(), log))?;
    let before = faults_of_children()?;
    let status = child::run(&mut command);
    let (after, includes_kernel) = (faults_of_children()?, recording.includes_kernel);
    let (collector, lost) = recording.finish()?;
    let counted = Faults {
        minor: after.minor - before.minor,
        major: after.major - before.major,
    };
    let status = status.with_context(|| format!("cannot run {}", shown(launch.path())))?;
    Ok((
        status,
        collector,
        Totals {
            counted,
            lost,
            includes_kernel,
        },
    ))
}

fn faults_of_children() -> Result<Faults> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).context("cannot count the faults")?;
    Ok(Faults {
        minor: usage.minor_page_faults() as u64,
        major: usage.major_page_faults() as u64,
    })
}

fn report(findings: &Findings, folder: &Path, style: &Style, is_json: bool) -> Result<Exit> {
    let profile = render::profile(findings);
    let json = serde_json::to_string(&profile)?;
    if is_json {
        output::print_json(&json)?;
    } else {
        output::print_text(&render::text(findings, style))?;
    }
    output::write(&folder.join(fault_profile::FILE), json)?;
    let inputs = Inputs {
        faults: vec![profile],
        ..Inputs::default()
    };
    let page = report::html(&inputs, &[], &report::Options::default());
    for (name, contents) in [
        ("flamegraph.svg", render::flamegraph(findings)),
        ("report.html", page.into()),
    ] {
        output::write(&folder.join(name), contents)?;
        output::status("Wrote", shown(&folder.join(name)));
    }
    Ok(Exit::Fine)
}
