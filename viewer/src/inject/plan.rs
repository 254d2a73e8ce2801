//! What the wrapper is told. Cargo starts it with no argument of ours, so it is started through a link
//! that lies beside the plan, and whose name says which tool it stands for.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

use super::toolchain::Toolchain;
use crate::cargo::Project;
use crate::output::{self, shown};

/// Its value changes with the plan, so a program that depends on it is built again.
pub const WRAPPER_VARIABLE: &str = "RUSTC_WRAPPER";
const FILE: &str = "plan.json";

/// What gets the tracker.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Programs,
    Tests,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub subject: Subject,
    pub native: bool,
    /// Anything that is built elsewhere, as by a test that runs cargo, is left alone.
    pub build_folder: PathBuf,
    pub rustc: PathBuf,
    pub rustdoc: PathBuf,
    pub users_wrapper: Option<PathBuf>,
    pub rust_version: String,
    pub host: String,
    pub linux_targets: Vec<String>,
    /// By target.
    pub libraries: BTreeMap<String, Library>,
}

/// A build of heaplens.
#[derive(Clone, Serialize, Deserialize)]
pub struct Library {
    pub file: PathBuf,
    /// Where its dependencies are.
    pub folders: Vec<PathBuf>,
    /// Differs for each version of its source.
    pub sources: String,
}

#[derive(Clone, Copy, EnumIter)]
pub enum Role {
    Rustc,
    Rustdoc,
    /// What rustdoc compiles doctests through.
    DoctestBuilder,
}

impl Role {
    /// That of the program that was started by this path.
    pub fn of(path: &Path) -> Option<Self> {
        Self::iter().find(|role| path.file_name() == role.path(Path::new("")).file_name())
    }

    pub fn path(self, plan_folder: &Path) -> PathBuf {
        let tool = match self {
            Self::Rustc => "rustc",
            Self::Rustdoc => "rustdoc",
            Self::DoctestBuilder => "doctest",
        };
        plan_folder.join(format!("heaplens-{tool}{}", env::consts::EXE_SUFFIX))
    }
}

impl Plan {
    /// With no libraries yet.
    pub fn new(project: &Project, toolchain: &Toolchain, subject: Subject, native: bool) -> Self {
        let linux_targets = toolchain.targets.iter().filter(|target| target.is_linux);
        Self {
            subject,
            native,
            build_folder: project.injected_build.clone(),
            rustc: toolchain.rustc.clone(),
            rustdoc: toolchain.rustdoc.clone(),
            users_wrapper: toolchain.wrapper.clone(),
            rust_version: toolchain.version.short_version_string.clone(),
            host: toolchain.version.host.clone(),
            linux_targets: linux_targets.map(|target| target.name.clone()).collect(),
            libraries: BTreeMap::new(),
        }
    }

    /// Returns its folder, which is another for each plan and each build of this program.
    pub fn save(&self) -> Result<PathBuf> {
        let program = env::current_exe().context("cannot find this program's file")?;
        let json = serde_json::to_vec(self)?;
        let key = hash((&json, &program, program.metadata()?.modified()?));
        let folder = self.build_folder.join("plans").join(key);
        output::write_if_changed(&folder.join(FILE), json)?;
        for path in Role::iter().map(|role| role.path(&folder)) {
            match link_program(&program, &path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => result.with_context(|| format!("cannot create {}", shown(&path)))?,
            }
        }
        Ok(folder)
    }

    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let json = fs::read(&path).with_context(|| format!("cannot read {}", shown(&path)))?;
        Ok(serde_json::from_slice(&json)?)
    }
}

#[cfg(unix)]
fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, link)
}

/// A symbolic link would need a privilege.
#[cfg(not(unix))]
fn link_program(program: &Path, link: &Path) -> io::Result<()> {
    io::copy(
        &mut fs::File::open(program)?,
        &mut fs::File::create_new(link)?,
    )
    .map(drop)
}

/// For the name of a file.
pub fn hash(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
