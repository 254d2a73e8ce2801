//! Notes the order in which a program's functions are first called, links it in that order, and
//! measures what that saves.

mod file;
mod input;
mod link;
mod outcome;
mod program;
mod ptrace;
mod runs;
mod tracee;
mod tracer;

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Result, anyhow, bail, ensure};
use heaplens_analysis::export::json::VERSION;
use heaplens_analysis::figures::{count, counted};
use itertools::Itertools;
use serde_json::json;

use self::file::Ordering;
use self::link::Linker;
use self::outcome::Outcome;
use self::program::Program;
use self::runs::{Measurement, Runs};
use super::launch::Launch;
use crate::cargo::{Arguments, cargo};
use crate::exit::Exit;
use crate::output::{self, shown};

/// What a Rust program exits with when its main thread panics.
const PANIC_CODE: i32 = 101;

/// The user's own build, with symbols.
struct Build<'a> {
    linker: Linker<'a>,
    launch: Launch,
    program: Program,
    /// The ordering file.
    file: PathBuf,
}

impl<'a> Build<'a> {
    fn new(arguments: &'a Arguments, file: Option<PathBuf>) -> Result<Self> {
        let launch = Launch::of(cargo("run"), arguments)?;
        let linker = Linker::new(arguments)?;
        let mut program = Program::read(launch.path())?;
        if program.functions.is_empty() {
            linker.with_symbols(&launch)?;
            program = Program::read(launch.path())?;
        }
        ensure!(
            !program.functions.is_empty(),
            "{} has no symbols: take the flag that strips it out of the rustflags",
            launch.name()
        );
        let file = file.unwrap_or_else(|| format!("{}.order", launch.name()).into());
        Ok(Self {
            linker,
            launch,
            program,
            file,
        })
    }

    fn staleness(&self, gone: usize, kept: usize) -> String {
        let (file, name) = (shown(&self.file), self.launch.name());
        let (gone, all) = (
            count(gone as u64),
            counted((gone + kept) as u64, "function"),
        );
        format!("{file} has gone stale: {name} no longer has {gone} of its {all}")
    }

    /// Runs the program as it is, and again after linking it in order.
    fn measure(
        &self,
        runs: &mut Runs,
        ordering: &Ordering,
        called: &[&str],
        expected: ExitStatus,
    ) -> Result<[Measurement; 2]> {
        let (launch, name) = (&self.launch, self.launch.name());
        let mut measure = |program: &Program, how: &str| {
            ensure!(runs.interrupt().is_none(), Interrupted);
            output::status("Measuring", format_args!("{name} {how}"));
            let (status, measurement) = runs.measure(program, called)?;
            ensure!(runs.interrupt().is_none(), Interrupted);
            if status != expected {
                let ending = launch
                    .failure(status)
                    .unwrap_or(format!("{name} succeeded"));
                bail!("{ending} {how}, unlike in its first run, so there is nothing to compare");
            }
            measurement
                .ok_or_else(|| anyhow!("{name} became another program, so it cannot be measured"))
        };
        let before = measure(&self.program, "as it is")?;
        self.linker.in_order(launch, &ordering.to_string())?;
        let ordered = Program::read(launch.path())?;
        ensure!(
            ordered.follows(&ordering.names()),
            link::needs_lld("has not put the functions in order")
        );
        Ok([before, measure(&ordered, "in order")?])
    }
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

pub fn order(
    arguments: &Arguments,
    file: Option<PathBuf>,
    merges: bool,
    is_json: bool,
) -> Result<Exit> {
    let build = Build::new(arguments, file)?;
    let (launch, program, name) = (&build.launch, &build.program, build.launch.name());
    let (mut ordering, stale) = earlier(&build, merges)?;
    let configuration = link::configuration(&build.file)?;

    let mut runs = Runs::new(launch, is_json)?;
    let functions = program.functions.len();
    output::status(
        "Tracing",
        format_args!("{} of {name}", counted(functions as u64, "function")),
    );
    let trace = runs.note_calls(program)?;
    if trace.has_survivors {
        output::warning(format_args!(
            "a child of {name} still runs. It was let go, and its later calls are not noted"
        ));
    }
    // A server ends by an interrupt, and what it has called until then is worth keeping.
    let is_abnormal = trace.status.signal().is_some() || trace.status.code() == Some(PANIC_CODE);
    let has_crashed = is_abnormal && runs.interrupt().is_none();
    if has_crashed || !trace.has_started {
        let failure = launch
            .failure(trace.status)
            .unwrap_or(format!("{name} did not start"));
        let error = anyhow!("{failure}, so {} was not written", shown(&build.file));
        return Ok(Exit::after(trace.status, Err(error)));
    }
    let called = trace
        .called
        .iter()
        .map(|address| &*program.functions[address].name);
    let called: Vec<_> = called.unique().collect();
    ordering.add_run(&called);
    output::write(&build.file, ordering.to_string())?;
    output::status("Wrote", shown(&build.file));
    if let Some(failure) = launch.failure(trace.status) {
        output::warning(failure);
    }

    let measured = match (
        build.measure(&mut runs, &ordering, &called, trace.status),
        runs.interrupt(),
    ) {
        (Err(_), Some(_)) => {
            output::warning(
                "interrupted, so the file has the calls until then, and no gain was measured",
            );
            None
        }
        (measured, _) => Some(measured?),
    };
    let outcome = Outcome {
        program: name,
        functions,
        called: called.len(),
        listed: ordering.names().len(),
        runs: ordering.runs,
        stale,
        measured,
        configuration,
        file: build.file.clone(),
    };
    if is_json {
        output::print_json(outcome.json())?;
    } else {
        output::print_text(&outcome.text(&output::style()))?;
    }
    Ok(match runs.interrupt() {
        Some(signal) => Exit::Child(128 + signal as u8),
        None => Exit::after(trace.status, Ok(Exit::Fine)),
    })
}

/// The runs to add this one to, and how many names in the file have gone stale. A file that is not
/// ours is an error, so it is never replaced.
fn earlier(build: &Build, merges: bool) -> Result<(Ordering, usize)> {
    if !build.file.exists() {
        return Ok(Default::default());
    }
    let mut ordering = Ordering::load(&build.file)?;
    let stale = ordering.retain(|name| build.program.has(name));
    if stale > 0 {
        output::warning(build.staleness(stale, ordering.names().len()));
    }
    if build.program.follows(&ordering.names()) {
        output::warning(
            "the program is linked in the file's order already, so that is its `before`",
        );
    }
    Ok((
        if merges {
            ordering
        } else {
            Ordering::default()
        },
        stale,
    ))
}

pub fn check_order(arguments: &Arguments, file: Option<PathBuf>, is_json: bool) -> Result<Exit> {
    let build = Build::new(arguments, file)?;
    let mut ordering = Ordering::load(&build.file)?;
    let stale = ordering.retain(|name| build.program.has(name));
    let kept = ordering.names().len();
    if is_json {
        output::print_json(json!({
            "kind": "order-check", "version": VERSION, "program": build.launch.name(),
            "listed": stale + kept, "stale": stale,
        }))?;
    } else if stale > 0 {
        let advice = "run `cargo heaplens order` again";
        output::print_text(&format!("{}; {advice}", build.staleness(stale, kept)))?;
    } else {
        let (file, name) = (shown(&build.file), build.launch.name());
        output::print_text(&format!(
            "{name} has all {} in {file}",
            counted(kept as u64, "function")
        ))?;
    }
    Ok(Exit::found_if(stale > 0))
}
