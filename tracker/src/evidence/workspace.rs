//! What `cargo metadata` says about the workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens_analysis::model::json;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::invocation::Invocation;

/// The parts of its output that are used.
#[derive(Debug, Deserialize)]
pub(super) struct Workspace {
    pub target_directory: PathBuf,
    pub build_directory: Option<PathBuf>,
    /// The packages that cargo takes if none is named.
    pub workspace_default_members: Vec<IgnoredAny>,
    pub packages: Vec<Package>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Package {
    pub name: String,
    pub targets: Vec<Target>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Target {
    pub name: String,
    kind: Vec<String>,
    /// The root of its crate.
    pub src_path: PathBuf,
}

impl Workspace {
    /// Starts `cargo`, which builds nothing, locks nothing and stays off the network.
    pub fn ask(cargo: &OsStr, folder: &Path, invocation: Option<&Invocation>) -> Option<Self> {
        let mut command = Command::new(cargo);
        command.args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
        for name in ["--manifest-path", "--config", "-Z"] {
            let values = invocation
                .iter()
                .flat_map(|invocation| invocation.values(name));
            command.args(values.flat_map(|value| [name, value]));
        }
        json::from_slice(&command.current_dir(folder).output().ok()?.stdout)
    }
}

impl Target {
    /// What selects it on cargo's command line, in every selected package. Empty for a build script.
    pub fn selector(&self) -> Vec<&str> {
        match self.kind.first().map(String::as_str) {
            Some("bin") => vec!["--bin", &self.name],
            Some("test") => vec!["--test", &self.name],
            Some("example") => vec!["--example", &self.name],
            Some("bench") => vec!["--bench", &self.name],
            Some("custom-build") | None => vec![],
            Some(_) => vec!["--lib"],
        }
    }
}
