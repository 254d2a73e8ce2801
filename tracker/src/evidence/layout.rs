//! What the path of a program says about its build. It starts no process.
//!
//! Below the folder of a profile, cargo puts a test at one of these:
//!
//! ```text
//! deps/<crate>-<hash>
//! examples/<crate>-<hash>
//! build/<package>/<hash>/out/<crate>-<hash>
//! ```

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The folder in the project's target folder that `cargo heaplens` builds in.
pub const INJECTED_BUILD_FOLDER: &str = "heaplens-build";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Test,
    Doctest,
    Program,
}

#[derive(Debug)]
pub(crate) struct Layout {
    pub(super) kind: Kind,
    /// A test's is that of its crate, so it has `_` for `-`.
    pub name: String,
    /// `None` if the program is not where cargo put it.
    profile_folder: Option<PathBuf>,
}

impl Layout {
    pub fn of_this_program() -> Self {
        Self::at(&heaplens_inspect::os::program_path().unwrap_or_default())
    }

    pub(super) fn at(executable: &Path) -> Self {
        let stem = executable.file_stem().unwrap_or_default().to_string_lossy();
        let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|b| b.is_ascii_hexdigit());
        let hashed = stem.rsplit_once('-').filter(|(_, end)| is_hash(end));
        let (kind, name) = match hashed {
            Some((name, _)) => (Kind::Test, name),
            None if stem == "rust_out" => (Kind::Doctest, "doctests"),
            None => (Kind::Program, &*stem),
        };
        let above = |levels| executable.ancestors().nth(levels);
        let is_called = |levels, name| above(levels).and_then(name_of) == Some(name);
        // Cargo makes these even if they stay empty, and a copy of the program leaves them behind.
        let is_profile = |folder: &&Path| {
            let made = ["deps", "examples", "incremental"].map(|name| folder.join(name));
            made.iter().filter(|subfolder| subfolder.is_dir()).count() >= 2
        };
        let profile_folder = match hashed {
            Some((_, hash)) if is_called(2, hash) && is_called(4, "build") => above(5),
            _ => (1..=2).filter_map(above).find(is_profile),
        };
        Self {
            kind,
            name: name.to_owned(),
            profile_folder: profile_folder.map(Path::to_owned),
        }
    }

    /// The name of the profile's folder: `debug`, `release` or a custom profile's name.
    pub fn profile(&self) -> Option<&str> {
        name_of(self.profile_folder.as_deref()?)
    }

    /// What `--target` was, if the folder above the profile's is named like it.
    pub(super) fn triple(&self) -> Option<&str> {
        let name = name_of(self.profile_folder.as_deref()?.parent()?)?;
        let (processor, rest) = name.split_once('-')?;
        let is_ours =
            processor.starts_with(env::consts::ARCH) || matches!(processor, "i586" | "i686");
        (is_ours && rest.contains('-')).then_some(name)
    }

    /// The folder that cargo built in: the target folder, unless `build.build-dir` is set.
    pub(super) fn root(&self) -> Option<&Path> {
        let levels = 1 + usize::from(self.triple().is_some());
        self.profile_folder.as_deref()?.ancestors().nth(levels)
    }
}

fn name_of(path: &Path) -> Option<&str> {
    path.file_name().and_then(OsStr::to_str)
}
