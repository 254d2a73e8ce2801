//! What `cargo metadata` says about the workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens_analysis::model::json;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::invocation::Invocation;

#[derive(Debug)]
pub(super) struct Workspace {
    pub target_folder: PathBuf,
    pub build_folder: PathBuf,
    /// How many packages cargo takes if none is named.
    pub default_members: usize,
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug)]
pub(super) struct Target {
    pub package: String,
    pub name: String,
    /// What selects its kind, such as `--test`.
    pub flag: &'static str,
    /// The root of its crate.
    pub source: PathBuf,
}

/// The parts of the output of `cargo metadata` that are used.
#[derive(Deserialize)]
struct Metadata {
    target_directory: PathBuf,
    build_directory: Option<PathBuf>,
    workspace_default_members: Vec<IgnoredAny>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    targets: Vec<PackageTarget>,
}

#[derive(Deserialize)]
struct PackageTarget {
    name: String,
    kind: Vec<String>,
    src_path: PathBuf,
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
        Self::parse(&command.current_dir(folder).output().ok()?.stdout)
    }

    pub fn parse(metadata: &[u8]) -> Option<Self> {
        let metadata: Metadata = json::from_slice(metadata)?;
        let mut targets = Vec::new();
        for package in metadata.packages {
            let listed = package.targets.into_iter();
            targets.extend(listed.filter_map(|target| Target::new(&package.name, target)));
        }
        Some(Self {
            target_folder: metadata.target_directory.clone(),
            build_folder: metadata
                .build_directory
                .unwrap_or(metadata.target_directory),
            default_members: metadata.workspace_default_members.len(),
            targets,
        })
    }
}

impl Target {
    fn new(package: &str, target: PackageTarget) -> Option<Self> {
        let flag = match target.kind.first()?.as_str() {
            "bin" => "--bin",
            "test" => "--test",
            "example" => "--example",
            "bench" => "--bench",
            "custom-build" => return None,
            _ => "--lib",
        };
        Some(Self {
            package: package.to_owned(),
            name: target.name,
            flag,
            source: target.src_path,
        })
    }

    /// What selects it on cargo's command line, in every selected package.
    pub fn selector(&self) -> Vec<&str> {
        match self.flag {
            "--lib" => vec![self.flag],
            _ => vec![self.flag, &self.name],
        }
    }
}
