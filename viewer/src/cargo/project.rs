//! What `cargo metadata` says about the workspace.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use heaplens::__private::INJECTED_BUILD_FOLDER;
use itertools::Itertools;

use super::{Arguments, CANNOT_RUN, cargo};
use crate::exit::CargoFailed;

pub struct Project {
    /// The workspace's folder.
    pub root: PathBuf,
    /// Where heaplens keeps its files: `heaplens` in the target folder.
    pub folder: PathBuf,
    /// The target folder and the build folder of a build with the tracker. Usually they are one.
    pub injected_target: PathBuf,
    pub injected_build: PathBuf,
    /// Whether any package of the workspace depends on heaplens.
    pub names_heaplens: bool,
    /// Whether a package of the workspace lies outside its folder.
    pub has_outside_member: bool,
    /// Those that the arguments select.
    packages: Vec<Package>,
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

        let all = metadata.packages.iter();
        let mut dependencies = all.flat_map(|package| &package.dependencies);
        let names_heaplens = dependencies.any(|dependency| dependency.name == "heaplens");
        let mut manifests = metadata
            .packages
            .iter()
            .map(|package| &package.manifest_path);
        let has_outside_member = manifests.any(|path| !path.starts_with(&metadata.workspace_root));
        let specs = arguments.select(&["--package"], true);
        let is_named = |package: &Package| {
            let specs = specs
                .iter()
                .filter_map(|option| option.to_str()?.split_once('='));
            let mut names = specs.map(|(_, spec)| spec.split('@').next());
            names.any(|name| name == Some(&package.name))
        };
        let is_all = arguments.has(&["--workspace", "--all"]);
        metadata.packages.retain(|package| {
            let is_default = metadata.workspace_default_members.contains(&package.id);
            is_all || is_named(package) || specs.is_empty() && is_default
        });
        let build = metadata.build_directory;
        let build = build.filter(|folder| *folder != metadata.target_directory);
        let target = match arguments.value("--target-dir") {
            Some(folder) => std::path::absolute(folder)?,
            None => metadata.target_directory.into(),
        };
        Ok(Self {
            root: metadata.workspace_root.into(),
            folder: target.join("heaplens"),
            injected_target: target.join(INJECTED_BUILD_FOLDER),
            injected_build: build.map_or(target, Into::into).join(INJECTED_BUILD_FOLDER),
            names_heaplens,
            has_outside_member,
            packages: metadata.packages,
        })
    }

    /// Whether several packages are selected, whose features cargo then unifies.
    #[allow(dead_code)] // Where `order` runs.
    pub fn has_several_packages(&self) -> bool {
        self.packages.len() > 1
    }

    /// The program that `cargo run` picks among several.
    pub fn default_run(&self) -> Option<&str> {
        let packages = self.packages.iter();
        let named = packages.filter_map(|package| package.default_run.as_deref());
        named.exactly_one().ok()
    }

    /// Whether each selected package is sure to have a heaplens with its tracker, in its tests or else
    /// in its programs.
    pub fn always_has_own_copy(&self, in_tests: bool) -> bool {
        let is_copy = |dependency: &Dependency| {
            let is_tracking = |feature: &String| feature == "tracking";
            let is_for_tests = dependency.kind == DependencyKind::Development;
            dependency.name == "heaplens"
                && (dependency.kind == DependencyKind::Normal || in_tests && is_for_tests)
                && (dependency.uses_default_features || dependency.features.iter().any(is_tracking))
                && !dependency.optional
                && dependency.target.is_none()
        };
        let has_copy = |package: &Package| package.dependencies.iter().any(is_copy);
        !self.packages.is_empty() && self.packages.iter().all(has_copy)
    }
}
