//! Compiles a test program, a doctest or a program with the tracker in it.
//!
//! Only the compiler knows whether one has an allocator of its own, or a `malloc`, and it refuses a
//! second. So each way is tried in turn. If none compiles, the crate is built unchanged, with a warning.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::iter;
use std::process::{ExitStatus, Output};

use anyhow::{Context, Result, bail, ensure};
use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use heaplens::__private::HEAPLENS_JOURNAL;
use heaplens_analysis::model::journal::Entry;
use heaplens_common::own_code::INJECTED_CRATE;
use itertools::iproduct;
use serde_json::json;

use super::added_crates::{self, ATTRIBUTE_CRATE, USE_ATTRIBUTE};
use super::call::{Call, extern_option, release};
use super::{doctests, own_copy};
use crate::cargo::NOT_INJECTED;
use crate::inject::plan::Library;

#[derive(Clone, Copy, PartialEq)]
pub enum Executable {
    Tests,
    Doctest,
    Program,
}

pub fn compile(call: &Call, kind: Executable) -> Result<ExitStatus> {
    let output = match compile_with_tracker(call, kind) {
        Ok(output) => output,
        Err(cause) => {
            let unchanged = call.attempt(&[], "")?;
            if unchanged.status.success() {
                report(call, &format!("{cause:#}"))?;
            }
            unchanged
        }
    };
    call.depend_on_plan()?;
    release(&output)
}

/// The error is that of the first way.
fn compile_with_tracker(call: &Call, kind: Executable) -> Result<Output> {
    let target = call.target();
    let library = own_copy::find(call).or_else(|| call.plan.libraries.get(target).cloned());
    let library = library.with_context(|| format!("heaplens has not been built for {target}"))?;
    ensure!(
        kind != Executable::Doctest || call.plan.linux_targets.iter().any(|name| name == target),
        "doctests are checked only on Linux"
    );
    let natives = call.plan.native.then_some(true).into_iter().chain([false]);
    let mut first_error = None;
    for (native, own_allocator) in iproduct!(natives, [false, true]) {
        match attempt(call, kind, &library, native, own_allocator) {
            Ok(output) => return Ok(output),
            Err(error) => first_error.get_or_insert(error),
        };
    }
    Err(first_error.expect("there is more than one way"))
}

fn attempt(
    call: &Call,
    kind: Executable,
    library: &Library,
    native: bool,
    own_allocator: bool,
) -> Result<Output> {
    // A dynamic std, which the tests of a macro get, would bypass the tracker.
    let settings = ["-Cdebuginfo=2", "-Cstrip=none", "-Cprefer-dynamic=no"];
    let mut arguments: Vec<OsString> = settings.map(Into::into).into();
    arguments.extend(added_crates::search_options(library));
    let (mut cfgs, mut code, mut name) = (Vec::new(), String::new(), INJECTED_CRATE);
    match kind {
        Executable::Tests => {
            cfgs.push("harness");
            // The code that `--test` generates gets it in the place of libtest.
            name = "test";
        }
        Executable::Doctest => {
            cfgs.push("doctest_process");
            arguments.push("-Clink-arg=-Wl,--wrap=main".into());
            code += &doctests::list(call)?;
        }
        Executable::Program => code += &format!("extern crate {name} as _;"),
    }
    cfgs.extend(native.then_some("native"));
    if own_allocator {
        cfgs.push("own_allocator");
        cfgs.extend(own_copy::find(call).map(|_| "own_copy"));
        arguments.extend(extern_option(
            ATTRIBUTE_CRATE,
            &added_crates::attribute(call)?,
        ));
        code += USE_ATTRIBUTE;
    }
    arguments.extend(extern_option(
        name,
        &added_crates::injected(call, library, &cfgs)?,
    ));
    let output = call.attempt(&arguments, &code)?;
    if !output.status.success() {
        bail!(
            "it does not compile with the tracker: {}",
            first_error(&output)
        );
    }
    Ok(output)
}

fn first_error(output: &Output) -> String {
    let text = anstream::adapter::strip_bytes(&output.stderr).into_vec();
    let text = String::from_utf8_lossy(&text);
    let error = |line: &str| match serde_json::from_str::<Diagnostic>(line) {
        Ok(found) if found.level == DiagnosticLevel::Error => {
            // The linker's own words are in a note.
            let notes = found.children.iter().flat_map(|note| note.message.lines());
            let linkers = notes.filter(|line| line.contains("error: ")).take(1);
            Some(
                iter::once(&*found.message)
                    .chain(linkers)
                    .collect::<Vec<_>>()
                    .join(": "),
            )
        }
        Ok(_) => None,
        Err(_) => line.starts_with("error").then(|| line.to_owned()),
    };
    text.lines()
        .find_map(error)
        .unwrap_or_else(|| output.status.to_string())
}

/// Cargo keeps a warning, and repeats it while the crate is up to date. Doctests are compiled in each run.
fn report(call: &Call, cause: &str) -> Result<()> {
    if call.has("--json") {
        let name = call.name().unwrap_or_default();
        let warning = json!({
            "$message_type": "diagnostic", "level": "warning", "message": cause,
            "code": {"code": NOT_INJECTED, "explanation": null}, "spans": [], "children": [],
            "rendered": format!("warning: heaplens cannot check `{name}`: {cause}\n"),
        });
        writeln!(std::io::stderr(), "{warning}")?;
    } else if let Some(journal) = HEAPLENS_JOURNAL.get()? {
        let name = doctests::place().map_or("merged doctests".to_owned(), |(file, line)| {
            format!("{file} #{line}")
        });
        let entry = serde_json::to_string(&Entry::Unchecked {
            unchecked: name,
            cause: cause.into(),
            program: "doctests".into(),
        })?;
        let mut journal = File::options().append(true).open(journal)?;
        journal.write_all(format!("{entry}\n").as_bytes())?;
    }
    Ok(())
}
