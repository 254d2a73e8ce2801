//! The line of each leak, as a pull request names it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use heaplens_analysis::model::journal::Failure;

use heaplens::__private::INJECTED_BUILD_FOLDER;
use itertools::Itertools;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Line {
    /// From the repository's folder, with `/`.
    pub file: String,
    pub number: u32,
}

/// The folder that a pull request's paths start at. `root` is the workspace's.
pub fn repository(root: &Path) -> PathBuf {
    let root = fs::canonicalize(root).unwrap_or_else(|_| root.to_owned());
    let checkout = root.ancestors().find(|folder| folder.join(".git").exists());
    // An action can fetch the files without git.
    let workspace = env::var_os("GITHUB_WORKSPACE").and_then(|path| fs::canonicalize(path).ok());
    let workspace = workspace.filter(|folder| root.starts_with(folder));
    checkout.map(Path::to_owned).or(workspace).unwrap_or(root)
}

/// For each leak, the innermost line of its stack that is in the repository, and is not generated.
/// Without any, it is the test's own line.
pub fn of_failure(failure: &Failure, root: &Path, repository: &Path) -> Vec<Line> {
    let in_repository = |(file, number): &(PathBuf, u32)| {
        let path = fs::canonicalize(root.join(file)).ok()?;
        let relative = path.strip_prefix(repository).ok()?;
        let is_built = relative.iter().any(|part| part == INJECTED_BUILD_FOLDER);
        (!is_built).then(|| Line {
            file: relative.iter().map(|part| part.to_string_lossy()).join("/"),
            number: *number,
        })
    };
    let leaks = failure.leaks.iter();
    let lines = leaks.filter_map(|leak| leak.lines.iter().find_map(in_repository));
    let mut lines: Vec<_> = lines.unique().collect();
    let place = failure
        .leak_test
        .as_ref()
        .and_then(|test| test.place.as_ref());
    if lines.is_empty() {
        lines.extend(place.and_then(in_repository));
    }
    lines
}
