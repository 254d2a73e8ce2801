//! How the running program was built, from its path and from what cargo tells.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use heaplens_inspect::capture::memory_needs;

use super::invocation::Invocation;
use super::layout::{Kind, Layout};
use super::workspace::{Package, Target, Workspace};

/// The memory that must be free to read cargo's description of the workspace. A test may have failed
/// under a limit on memory, and an allocation that fails would abort it without its message.
const METADATA_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub(super) struct Build {
    pub layout: Layout,
    pub package: Option<String>,
    pub invocation: Option<Invocation>,
    pub workspace: Option<Workspace>,
}

impl Build {
    /// The first call may start a process, so this is only for a failure.
    pub fn of_this_program() -> &'static Self {
        static BUILD: OnceLock<Build> = OnceLock::new();
        BUILD.get_or_init(|| {
            let mut build = Self {
                layout: Layout::of_this_program(),
                package: env::var("CARGO_PKG_NAME").ok(),
                invocation: None,
                workspace: None,
            };
            if let Some(cargo) = env::var_os("CARGO") {
                let invocation = Invocation::of_this_process();
                let folder = (invocation.as_ref())
                    .map_or_else(package_folder, |invocation| invocation.folder.clone());
                if memory_needs::require(|| METADATA_BYTES).is_ok() {
                    build.workspace = Workspace::ask(&cargo, &folder, invocation.as_ref());
                }
                build.invocation = invocation;
                // If cargo knows no such target, it was invoked for a test that started this program.
                if build.layout.kind != Kind::Doctest && build.targets(None).is_empty() {
                    build.invocation = None;
                }
            }
            build
        })
    }

    pub fn packages(&self) -> impl Iterator<Item = &Package> {
        self.workspace
            .iter()
            .flat_map(|workspace| &workspace.packages)
    }

    /// The targets that this program may be: a library and a binary often have one name. `source` is a
    /// file of its code, which decides between them if it is the root of one.
    pub fn targets(&self, source: Option<&Path>) -> Vec<&Target> {
        let crate_name = |name: &str| name.replace('-', "_");
        let is_this = |target: &&Target| {
            crate_name(&target.name) == crate_name(&self.layout.name)
                && !target.selector().is_empty()
        };
        let ours = self
            .packages()
            .filter(|package| Some(&package.name) == self.package.as_ref());
        let targets = ours.flat_map(|package| &package.targets);
        let targets: Vec<_> = targets.filter(is_this).collect();
        // The code of a library also runs in the tests of the package's other targets.
        let is_root = |target: &&&Target| {
            target.selector() != ["--lib"]
                && source.is_some_and(|file| target.src_path.ends_with(file))
        };
        match targets.iter().find(is_root) {
            Some(target) => vec![target],
            None => targets,
        }
    }

    /// The cargo target's name, such as `server` for `tests/server.rs`.
    pub fn target_name(&self, source: Option<&Path>) -> &str {
        let targets = self.targets(source);
        targets
            .first()
            .map_or(&self.layout.name, |target| &target.name)
    }

    pub fn target_folder(&self) -> PathBuf {
        let invocation = self.invocation.as_ref();
        let given = invocation.and_then(|invocation| {
            let folder = invocation.values("--target-dir").last()?;
            Some(invocation.folder.join(folder))
        });
        // A relative one starts where cargo was run, which only the invocation tells.
        let variable = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
        let root = self.layout.root();
        // Without the invocation's options, cargo may have described another build than this.
        let described = self.workspace.as_ref().filter(|workspace| {
            let is_described = |root: &Path| {
                let root = root.canonicalize().ok();
                let mut folders = workspace
                    .build_directory
                    .iter()
                    .chain([&workspace.target_directory]);
                folders.any(|folder| folder.canonicalize().ok() == root)
            };
            invocation.is_some() || root.is_none_or(is_described)
        });
        given
            .or(variable.filter(|folder| folder.is_absolute()))
            .or(described.map(|workspace| workspace.target_directory.clone()))
            .or(root.map(Path::to_owned))
            .unwrap_or_else(|| workspace_folder().join("target"))
    }
}

fn package_folder() -> PathBuf {
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    package.unwrap_or_else(|| env::current_dir().unwrap_or_default())
}

/// The nearest folder with a lock file, from the package's up.
fn workspace_folder() -> PathBuf {
    let start = package_folder();
    let mut folders = start.ancestors();
    let workspace = folders.find(|folder| folder.join("Cargo.lock").is_file());
    workspace.unwrap_or(&start).to_owned()
}
