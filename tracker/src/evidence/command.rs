//! The command that runs one test again.

use std::borrow::Cow;

use super::Build;
use crate::export::printable;
use crate::model::collect::CollectVec;

/// Those of our variables that can change whether a test fails.
const VARIABLES: [&str; 2] = ["HEAPLENS_REFERENCES", "HEAPLENS_SUPPRESSIONS"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Runner {
    Cargo,
    Nextest,
}

/// `None` if the program is not a test. Without `test`, it runs all tests of the binary.
pub(super) fn rerun(build: &Build, runner: Runner, test: Option<&str>) -> Option<String> {
    let mut words = match runner {
        _ if build.is_doctest => vec!["cargo", "test", "--doc"],
        _ if !build.is_test => return None,
        Runner::Cargo => vec!["cargo", "test"],
        Runner::Nextest => vec!["cargo", "nextest", "run"],
    };
    if let Some(package) = &build.package {
        words.extend(["-p", package]);
    }
    words.extend(build.selection.iter().map(String::as_str));
    match (build.profile.as_deref(), runner) {
        (None | Some("debug"), _) => {}
        (Some("release"), _) => words.push("--release"),
        (Some(profile), Runner::Cargo) => words.extend(["--profile", profile]),
        (Some(profile), Runner::Nextest) => words.extend(["--cargo-profile", profile]),
    }
    if let Some(test) = test {
        words.extend(["--", "--exact", test]);
    }
    let is_ignored_too = |argument| argument == "--ignored" || argument == "--include-ignored";
    if test.is_some() && std::env::args_os().any(is_ignored_too) {
        words.push("--include-ignored");
    }
    let variables = VARIABLES.iter().filter(|_| cfg!(unix)).filter_map(|name| {
        let value = std::env::var(name).ok()?;
        Some(format!("{name}={}", quoted(&value)).into())
    });
    let line = variables
        .chain(words.into_iter().map(quoted))
        .collect_vec()
        .join(" ");
    // A doctest knows neither its name nor how it was built.
    Some(match build.is_doctest {
        true => line + "  # add the features and profile that you used",
        false => line,
    })
}

/// As one word for a shell, and harmless on a terminal.
pub(super) fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain =
        |c: char| c.is_alphanumeric() || "_-.,:/+@".contains(c) || (cfg!(windows) && c == '\\');
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    let quote = if cfg!(windows) { "''" } else { r"'\''" };
    format!("'{}'", printable(word).replace('\'', quote)).into()
}
