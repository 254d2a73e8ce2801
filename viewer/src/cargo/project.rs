//! What `cargo metadata` says about the workspace.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{DependencyKind, Metadata, Package};
use itertools::Itertools;

use super::{Arguments, CANNOT_RUN, cargo};
use crate::exit::CargoFailed;

pub struct Project {
    /// Where heaplens keeps its files: `heaplens` in the target folder.
    pub folder: PathBuf,
    /// Those that the arguments select.
    packages: Vec<Package>,
}

/// How a package depends on heaplens.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependency {
    Dev,
    Optional,
    Normal,
}

impl Project {
    pub fn find(arguments: &Arguments) -> Result<Self> {
        let mut cargo = cargo("metadata");
        cargo.args(["--format-version=1", "--no-deps", "--quiet"]);
        cargo.args(arguments.select(&["--manifest-path", "--config", "-Z"], true));
        let output = cargo
            .stderr(Stdio::inherit())
            .output()
            .context(CANNOT_RUN)?;
        ensure!(output.status.success(), CargoFailed(output.status));
        let mut metadata: Metadata = serde_json::from_slice(&output.stdout)
            .context("cannot read the output of cargo metadata")?;

        let spec = arguments.value("--package");
        metadata.packages.retain(|package| match &spec {
            Some(spec) => spec.to_string_lossy().split('@').next() == Some(&package.name),
            None if arguments.has(&["--workspace", "--all"]) => true,
            None => metadata.workspace_default_members.contains(&package.id),
        });
        let target = arguments.value("--target-dir").map(PathBuf::from);
        Ok(Self {
            folder: target
                .unwrap_or(metadata.target_directory.into())
                .join("heaplens"),
            packages: metadata.packages,
        })
    }

    /// The program that `cargo run` picks among several.
    pub fn default_run(&self) -> Option<&str> {
        let packages = self.packages.iter();
        let named = packages.filter_map(|package| package.default_run.as_deref());
        named.exactly_one().ok()
    }

    pub fn dependency(&self) -> Option<Dependency> {
        let packages = self.packages.iter();
        let all = packages.flat_map(|package| &package.dependencies);
        let kinds = all.filter_map(|dependency| match dependency.kind {
            _ if dependency.name != "heaplens" => None,
            DependencyKind::Normal if dependency.optional => Some(Dependency::Optional),
            DependencyKind::Normal => Some(Dependency::Normal),
            DependencyKind::Development => Some(Dependency::Dev),
            _ => None,
        });
        kinds.max()
    }
}
