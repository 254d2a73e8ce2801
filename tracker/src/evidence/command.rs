//! The command that runs one test again.

use std::env;
use std::path::Path;

use heaplens_analysis::export::escape::quoted;
use heaplens_recorder::record;
use itertools::Itertools;

use super::build::Build;
use super::invocation::{Invocation, Runner};
use super::layout::{INJECTED_BUILD_FOLDER, Kind};
use super::workspace::Target;
use crate::config::variables::{HEAPLENS_REFERENCES, HEAPLENS_SUPPRESSIONS};

/// Variables that can change whether a test fails.
const VARIABLES: [&str; 3] = [
    "CARGO_BUILD_TARGET",
    HEAPLENS_REFERENCES.name,
    HEAPLENS_SUPPRESSIONS.name,
];

/// `None` if the program is not a test. Without `test`, it runs all tests of the binary.
pub(super) fn rerun(build: &Build, source: Option<&Path>, test: Option<&str>) -> Option<String> {
    let runner = match &build.invocation {
        Some(invocation) => invocation.runner,
        None if env::var_os("NEXTEST").is_some() => Runner::Nextest,
        None => Runner::Cargo,
    };
    let toolchain = chosen_toolchain();
    let mut words = vec!["cargo"];
    words.extend(toolchain.as_deref());
    let is_injected = build.target_folder().ends_with(INJECTED_BUILD_FOLDER);
    words.extend(is_injected.then_some("heaplens"));
    words.extend(arguments(build, runner, source)?);
    words.extend((is_injected && record::tracks_native()).then_some("--native"));
    if let Some(test) = test {
        words.extend(["--", "--exact", test]);
    }
    let is_ignored_too = |argument| argument == "--ignored" || argument == "--include-ignored";
    if test.is_some() && env::args_os().any(is_ignored_too) {
        words.push("--include-ignored");
    }
    let variables = VARIABLES.iter().filter(|_| cfg!(unix)).filter_map(|name| {
        let value = env::var(name).ok()?;
        Some(format!("{name}={}", quoted(&value)).into())
    });
    let line = variables.chain(words.into_iter().map(quoted)).join(" ");
    Some(match (&build.invocation, build.layout.profile()) {
        (Some(_), _) => line,
        (None, Some(_)) => line + "  # add the features that you used",
        (None, None) => line + "  # add the features and profile that you used",
    })
}

/// Rustup takes `+nightly` off the command line before cargo starts.
fn chosen_toolchain() -> Option<String> {
    env::var_os("RUSTUP_TOOLCHAIN_SOURCE").filter(|source| source == "cli")?;
    Some(format!("+{}", env::var("RUSTUP_TOOLCHAIN").ok()?))
}

/// The subcommand, and the options that build and select the program.
pub(super) fn arguments<'a>(
    build: &'a Build,
    runner: Runner,
    source: Option<&Path>,
) -> Option<Vec<&'a str>> {
    let mut words = match (build.layout.kind, runner) {
        (Kind::Program, _) => return None,
        (Kind::Doctest, _) => vec!["test", "--doc"],
        (Kind::Test, Runner::Cargo) => vec!["test"],
        (Kind::Test, Runner::Nextest) => vec!["nextest", "run"],
    };
    // Cargo unifies the features of the packages that it builds together, so those stay together.
    let is_alone =
        (build.invocation.as_ref()).is_none_or(|invocation| selects_one_package(build, invocation));
    if let Some(package) = build.package.as_ref().filter(|_| is_alone) {
        words.extend(["-p", package]);
    }
    let targets = build.targets(source);
    words.extend(targets.iter().flat_map(|target| target.selector()));
    match &build.invocation {
        Some(invocation) => {
            for (name, value) in &invocation.options {
                if !(is_alone && *name == "--package") {
                    words.push(name);
                    words.extend(value.as_deref());
                }
            }
        }
        None => words.extend(options_in_path(build, runner)),
    }
    // A test of the same name may fail in a program that runs earlier.
    if targets.len() > 1 || (!is_alone && selects_other_packages(build, &targets)) {
        words.push("--no-fail-fast");
    }
    Some(words)
}

fn selects_one_package(build: &Build, invocation: &Invocation) -> bool {
    match invocation.values("--package").collect::<Vec<_>>()[..] {
        _ if invocation.has("--workspace") || invocation.has("--all") => false,
        [] => (build.workspace.as_ref())
            .is_some_and(|workspace| workspace.workspace_default_members.len() == 1),
        [only] => Some(only) == build.package.as_deref(),
        _ => false,
    }
}

/// Whether what selects `targets` may select those of other packages too.
fn selects_other_packages(build: &Build, targets: &[&Target]) -> bool {
    let selectors: Vec<_> = targets.iter().map(|target| target.selector()).collect();
    let all = build.packages().flat_map(|package| &package.targets);
    let selected = all.filter(|target| selectors.contains(&target.selector()));
    targets.is_empty() || selected.count() > targets.len()
}

fn options_in_path(build: &Build, runner: Runner) -> Vec<&str> {
    let mut words = match (build.layout.profile(), runner) {
        (None | Some("debug"), _) => vec![],
        (Some("release"), _) => vec!["--release"],
        (Some(profile), Runner::Cargo) => vec!["--profile", profile],
        (Some(profile), Runner::Nextest) => vec!["--cargo-profile", profile],
    };
    if let Some(triple) = build.layout.triple() {
        words.extend(["--target", triple]);
    }
    words
}
