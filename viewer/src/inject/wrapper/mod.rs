//! What runs in place of rustc and rustdoc.
//!
//! | File | Job |
//! |---|---|
//! | `call` | a command line of rustc, and the ways to run it |
//! | `executables` | tests, doctests and programs, which get the tracker |
//! | `doctests` | what is known of the code that rustdoc generates |
//! | `libraries` | libraries, which change only if they have a global allocator |
//! | `added_crates` | builds what is added to them |
//! | `mirror` | adds a line to a crate's root without writing to it |
//! | `own_copy` | finds the heaplens that a crate depends on already |

mod added_crates;
mod call;
mod doctests;
mod executables;
mod libraries;
mod mirror;
mod own_copy;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result};

use self::call::Call;
use self::executables::Executable;
use super::plan::{Plan, Role, Subject};
use crate::exit::Exit;

const BOOTSTRAP: &str = "RUSTC_BOOTSTRAP";
const UNSTABLE_OPTIONS: &str = "-Zunstable-options";

/// `None` unless this process was started as a wrapper.
pub fn run() -> Option<Result<Exit>> {
    let mut words = env::args_os();
    let path = PathBuf::from(words.next()?);
    let role = Role::of(&path)?;
    let status = run_as(role, path.parent()?, words.collect());
    Some(status.map(|status| Exit::after(status, Ok(Exit::Fine))))
}

fn run_as(role: Role, folder: &Path, mut words: Vec<OsString>) -> Result<ExitStatus> {
    let plan = Plan::load(folder)?;
    match role {
        Role::Rustc => {
            let wrapper = plan.users_wrapper.iter().map(OsString::from);
            compile(&Call::new(&plan, folder, wrapper.chain(words).collect()))
        }
        Role::Rustdoc => document(&plan, folder, &words),
        Role::DoctestBuilder => {
            words = words.iter().flat_map(call::with_file_expanded).collect();
            // Rustdoc passes on the one that `document` gave it.
            if let Some(at) = words.iter().rposition(|word| word == UNSTABLE_OPTIONS) {
                words.remove(at);
            }
            words.extend(["-Cdebuginfo=2", "-Cstrip=none"].map(OsString::from));
            compile_doctest(Call::new(&plan, folder, words))
        }
    }
}

fn compile(call: &Call) -> Result<ExitStatus> {
    // A build script's probes of the compiler come this way too, but without these.
    let is_cargos = call.has("--json") && call.links() && call.name().is_some();
    let is_in_build = |folder: &Path| folder.starts_with(&call.plan.build_folder);
    if !is_cargos || !call.out_folder().is_some_and(is_in_build) {
        return call.run_unchanged();
    }
    let is_type = |wanted| call.values("--crate-type").any(|name| name == wanted);
    let is_build_script = call
        .name()
        .is_some_and(|name| name.starts_with("build_script_"));
    match call.plan.subject {
        Subject::Tests if call.has("--test") => executables::compile(call, Executable::Tests),
        Subject::Programs if is_type("bin") && !is_build_script => {
            executables::compile(call, Executable::Program)
        }
        _ if is_type("lib") || is_type("rlib") => libraries::compile(call),
        _ if is_build_script || is_type("proc-macro") => call.run_unchanged(),
        _ => {
            let status = call.run_unchanged()?;
            call.depend_on_plan()?;
            Ok(status)
        }
    }
}

fn compile_doctest(mut call: Call) -> Result<ExitStatus> {
    // Merged doctests are a library, and a program that runs one of them at a time.
    if !call.links() || call.values("--crate-type").any(|name| name != "bin") {
        return call.run_unchanged();
    }
    call.read_source()?;
    let status = if call.has("--test") {
        executables::compile(&call, Executable::Tests)?
    } else {
        executables::compile(&call, Executable::Doctest)?
    };
    if !status.success() && !call.plan.rust_version.contains("nightly") {
        eprint!("{}", doctests::expected_codes().unwrap_or_default());
    }
    Ok(status)
}

fn document(plan: &Plan, folder: &Path, words: &[OsString]) -> Result<ExitStatus> {
    let mut rustdoc = Command::new(&plan.rustdoc);
    rustdoc.args(words);
    let name = words
        .iter()
        .skip_while(|word| *word != "--crate-name")
        .nth(1);
    if let Some(name) = name.filter(|_| words.iter().any(|word| word == "--test")) {
        // The option is unstable. With a crate's name, the variable has no effect on its doctests.
        if env::var_os(BOOTSTRAP).is_none_or(|value| value != "1") {
            rustdoc.env(BOOTSTRAP, name);
        }
        rustdoc.args([UNSTABLE_OPTIONS, "--test-builder-wrapper"]);
        rustdoc.arg(Role::DoctestBuilder.path(folder));
    }
    rustdoc.status().context("cannot run rustdoc")
}
