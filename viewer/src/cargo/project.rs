//! What `cargo metadata` says about the workspace.

use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use serde_json::Value;

use super::{Arguments, cannot_run, cargo};
use crate::exit::Result;

pub struct Project {
    /// Where heaplens keeps its files: `heaplens` in the target folder.
    pub folder: PathBuf,
    /// Those that the arguments select.
    packages: Vec<Value>,
}

/// How a package depends on heaplens.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    Dev,
    Optional,
    Normal,
}

impl Project {
    /// If cargo fails, it has said why.
    pub fn find(arguments: &Arguments) -> Result<std::result::Result<Self, ExitStatus>> {
        let mut cargo = cargo("metadata");
        cargo.args(["--format-version=1", "--no-deps", "--quiet"]);
        cargo.args(arguments.select(&["--manifest-path", "--config", "-Z"], true));
        let output = cargo
            .stderr(Stdio::inherit())
            .output()
            .map_err(cannot_run)?;
        if !output.status.success() {
            return Ok(Err(output.status));
        }
        let metadata: Value = serde_json::from_slice(&output.stdout)
            .map_err(|cause| format!("cannot read the output of cargo metadata: {cause}"))?;

        let spec = arguments.value("--package");
        let spec = spec.as_ref().map(|spec| spec.to_string_lossy());
        let is_selected = |package: &&Value| match &spec {
            Some(spec) => package["name"].as_str() == spec.split('@').next(),
            None if arguments.has(&["--workspace", "--all"]) => true,
            None => list(&metadata["workspace_default_members"]).contains(&package["id"]),
        };
        let packages = list(&metadata["packages"]).iter().filter(is_selected);
        let usual = || {
            metadata["target_directory"]
                .as_str()
                .unwrap_or("target")
                .into()
        };
        let target_folder = arguments.value("--target-dir").unwrap_or_else(usual);
        Ok(Ok(Self {
            folder: PathBuf::from(target_folder).join("heaplens"),
            packages: packages.cloned().collect(),
        }))
    }

    /// The program that `cargo run` picks among several.
    pub fn default_run(&self) -> Option<&str> {
        let mut named = self
            .packages
            .iter()
            .filter_map(|it| it["default_run"].as_str());
        named.next().filter(|_| named.next().is_none())
    }

    pub fn dependency(&self) -> Option<Dependency> {
        let all = self
            .packages
            .iter()
            .flat_map(|it| list(&it["dependencies"]));
        let kind = |dependency: &Value| match dependency["kind"].as_str() {
            _ if dependency["name"] != "heaplens" => None,
            None if dependency["optional"] == true => Some(Dependency::Optional),
            None => Some(Dependency::Normal),
            Some(kind) => (kind == "dev").then_some(Dependency::Dev),
        };
        all.filter_map(kind).max()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
