//! Builds a project with the tracker in it, and changes none of its files.
//!
//! Cargo builds in a folder of its own, with this program as the wrapper of its compiler.
//!
//! | File | Job |
//! |---|---|
//! | `toolchain` | which compiler, wrapper and targets cargo would use |
//! | `library` | the library, built once for each toolchain and target |
//! | `lock_file` | keeps `Cargo.lock` as it was |
//! | `plan` | what the wrapper is told |
//! | `wrapper` | what runs in place of rustc and rustdoc |
//! | `sources` | the code that the wrapper adds to the project's |

mod library;
mod lock_file;
pub mod plan;
pub mod toolchain;
pub mod wrapper;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use self::lock_file::LockFile;
pub use self::plan::Subject;
use self::plan::{Plan, Role};
use self::toolchain::Toolchain;
use crate::cargo::{self, Arguments, Project};
use crate::output;

/// Cargo's own profiles. Any other is named on the command line.
const PROFILES: [&str; 4] = ["dev", "release", "test", "bench"];

/// The project's lock file is put back when this is dropped.
pub struct Injection {
    variables: Vec<(String, OsString)>,
    _lock_file: LockFile,
}

impl Injection {
    /// The first call for a toolchain builds the library. With `native`, `malloc` is tracked too.
    pub fn prepare(
        project: &Project,
        arguments: &Arguments,
        subject: Subject,
        native: bool,
    ) -> Result<Self> {
        let folder = &project.injected_build;
        // Cargo tags a target folder for backup tools only if it creates that itself.
        if let Some(target) = project.folder.parent().filter(|target| !target.exists()) {
            let tag = "Signature: 8a477f597d28d172789f06886806bc55\n";
            output::write_if_changed(&target.join("CACHEDIR.TAG"), tag)?;
        }
        let toolchain = Toolchain::ask_cargo(&folder.join("probe"), arguments)?;
        let mut plan = Plan::new(project, &toolchain, subject, native);
        if !project.always_has_own_copy(subject == Subject::Tests) {
            for target in &toolchain.targets {
                match library::build_once(&toolchain, target, arguments) {
                    Ok(library) => drop(plan.libraries.insert(target.name.clone(), library)),
                    // The programs that have the project's copy do without.
                    Err(error) if project.names_heaplens => output::warning(error),
                    Err(error) => return Err(error),
                }
            }
        }
        let plan_folder = plan.save()?;

        let paths: [(&str, PathBuf); 4] = [
            ("CARGO_TARGET_DIR", project.injected_target.clone()),
            ("CARGO_BUILD_BUILD_DIR", folder.clone()),
            (plan::WRAPPER_VARIABLE, Role::Rustc.path(&plan_folder)),
            ("RUSTDOC", Role::Rustdoc.path(&plan_folder)),
        ];
        let paths = paths.map(|(name, path)| (name.to_owned(), path.into()));
        let mut variables = paths.to_vec();
        let named = arguments.profile();
        for profile in PROFILES.into_iter().chain(named) {
            let profile = profile.to_uppercase().replace('-', "_");
            // The library has no bitcode, and optimising it again for each program would take minutes.
            for (key, value) in [("DEBUG", "2"), ("STRIP", "none"), ("LTO", "false")] {
                variables.push((format!("CARGO_PROFILE_{profile}_{key}"), value.into()));
            }
        }
        Ok(Self {
            variables,
            _lock_file: LockFile::resolve(project, arguments)?,
        })
    }

    /// A subcommand of cargo, which may be two words, that builds with the tracker.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = cargo::cargo(subcommand);
        cargo.envs(self.variables.iter().map(|(name, value)| (name, value)));
        cargo
    }
}
