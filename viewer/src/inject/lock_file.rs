//! Keeps the project's `Cargo.lock` as it was. Cargo writes one that is missing or out of date, and on
//! stable Rust it cannot be told to keep it elsewhere.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Result, ensure};

use crate::cargo::{self, Arguments, Project, child};
use crate::exit::CargoFailed;
use crate::output;

/// The options that bear on resolving the dependencies.
const OPTIONS: [&str; 7] = [
    "--config",
    "--frozen",
    "--locked",
    "--manifest-path",
    "--offline",
    "--quiet",
    "-Z",
];

/// Puts the file back when it is dropped, unless somebody else has changed it meanwhile.
pub struct LockFile {
    path: PathBuf,
    original: Option<Vec<u8>>,
    resolved: Option<Vec<u8>>,
}

impl LockFile {
    /// Lets cargo bring the file up to date.
    pub fn resolve(project: &Project, arguments: &Arguments) -> Result<Self> {
        let path = project.root.join("Cargo.lock");
        let mut file = Self {
            original: fs::read(&path).ok(),
            resolved: None,
            path,
        };
        // Without the last run's, each would ask the registry again, and might get other versions.
        let kept = project.injected_build.join("Cargo.lock");
        if !file.path.exists()
            && !arguments.has(&["--locked", "--frozen"])
            && let Ok(contents) = fs::read(&kept)
        {
            output::write(&file.path, contents)?;
        }
        // The cheapest subcommand that resolves and builds nothing.
        let mut cargo = cargo::cargo("tree");
        cargo.args(["--depth=0", "--edges=normal"]);
        cargo.args(arguments.select(&OPTIONS, true));
        let status = child::run(cargo.stdout(Stdio::null()));
        file.resolved = fs::read(&file.path).ok();
        let status = status?;
        ensure!(status.success(), CargoFailed(status));
        if let (None, Some(resolved)) = (&file.original, &file.resolved) {
            output::write_if_changed(&kept, resolved)?;
        }
        Ok(file)
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.resolved == self.original || self.resolved != fs::read(&self.path).ok() {
            return;
        }
        let restored = match &self.original {
            Some(contents) => output::write(&self.path, contents),
            None => fs::remove_file(&self.path).map_err(Into::into),
        };
        if let Err(error) = restored {
            output::warning(error.context("cannot put Cargo.lock back as it was"));
        }
    }
}
