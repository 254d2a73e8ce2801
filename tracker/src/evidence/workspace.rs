//! What `cargo metadata` says about the workspace.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens_analysis::model::json::{self, Access, Value};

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

impl Workspace {
    /// Starts `cargo`, which builds nothing, locks nothing and stays off the network.
    pub fn ask(cargo: &OsStr, folder: &Path, invocation: Option<&Invocation>) -> Option<Self> {
        let mut command = Command::new(cargo);
        command.args(["metadata", "--format-version=1", "--no-deps", "--offline"]);
        for name in ["--manifest-path", "--config", "-Z"] {
            let values = invocation.iter().flat_map(|it| it.values(name));
            command.args(values.flat_map(|value| [name, value]));
        }
        Self::parse(&command.current_dir(folder).output().ok()?.stdout)
    }

    pub fn parse(metadata: &[u8]) -> Option<Self> {
        let metadata = json::parse(metadata);
        let target_folder = metadata.key("target_directory").as_str()?;
        let build_folder = metadata.key("build_directory").as_str();
        let mut targets = Vec::new();
        for package in metadata.key("packages").as_array()? {
            let listed = package.key("targets").as_array()?.iter();
            targets.extend(listed.filter_map(|target| Target::parse(package, target)));
        }
        Some(Self {
            target_folder: target_folder.into(),
            build_folder: build_folder.unwrap_or(target_folder).into(),
            default_members: metadata.key("workspace_default_members").as_array()?.len(),
            targets,
        })
    }
}

impl Target {
    fn parse(package: &Value, target: &Value) -> Option<Self> {
        let flag = match target.key("kind").item(0).as_str()? {
            "bin" => "--bin",
            "test" => "--test",
            "example" => "--example",
            "bench" => "--bench",
            "custom-build" => return None,
            _ => "--lib",
        };
        Some(Self {
            package: package.key("name").as_str()?.to_owned(),
            name: target.key("name").as_str()?.to_owned(),
            flag,
            source: target.key("src_path").as_str()?.into(),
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
