//! How the running program was built, as far as cargo's folders and variables tell.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::model::json::{self, Access};

/// The kinds of target, by what their fingerprint's name starts with, and their flags.
const KINDS: [(&str, &str); 6] = [
    ("lib-", "--lib"),
    ("proc-macro-", "--lib"),
    ("integration-test-", "--test"),
    ("bin-", "--bin"),
    ("example-", "--example"),
    ("bench-", "--bench"),
];

#[derive(Debug, Default)]
pub(crate) struct Build {
    pub target_folder: PathBuf,
    pub package: Option<String>,
    /// The cargo target's name, such as `server` for `tests/server.rs`.
    pub target: String,
    /// The folder of the profile: `debug`, `release` or a custom profile's name.
    pub profile: Option<String>,
    /// Whether it is a test binary that cargo built.
    pub is_test: bool,
    pub is_doctest: bool,
    /// What selects this binary and its features on cargo's command line.
    pub selection: Vec<String>,
}

impl Build {
    pub fn of_this_program() -> Self {
        let mut build = Self::at(
            &env::current_exe().unwrap_or_default(),
            env::var("CARGO_PKG_NAME").ok(),
        );
        let chosen = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
        // A relative one starts where cargo was run, which is not known here.
        if let Some(chosen) = chosen.filter(|folder| folder.is_absolute()) {
            build.target_folder = chosen;
        } else if build.profile.is_none() {
            build.target_folder = workspace_folder().join("target");
        }
        build
    }

    pub(super) fn at(executable: &Path, package: Option<String>) -> Self {
        let stem = executable.file_stem().unwrap_or_default().to_string_lossy();
        let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|b| b.is_ascii_hexdigit());
        let hashed = stem.rsplit_once('-').filter(|(_, end)| is_hash(end));
        let is_doctest = stem == "rust_out";
        let mut build = Self {
            package,
            target: match hashed {
                Some((name, _)) => name.to_owned(),
                None if is_doctest => "doctests".to_owned(),
                None => stem.to_string(),
            },
            is_doctest,
            ..Self::default()
        };
        let mut folders = executable.ancestors().skip(1).take(2);
        let Some(profile) = folders.find(|folder| folder.join(".fingerprint").is_dir()) else {
            build.is_test = hashed.is_some();
            return build;
        };
        build.profile = name_of(profile).map(str::to_owned);
        if let Some((_, hash)) = hashed {
            build.is_test = executable.parent().and_then(name_of) == Some("deps");
            build.read_fingerprint(&profile.join(".fingerprint"), hash);
        }
        let mut folder = profile.parent().unwrap_or(profile);
        if let Some((parent, triple)) = folder.parent().zip(name_of(folder))
            && triple.matches('-').count() >= 2
            && parent.join(".rustc_info.json").is_file()
            && !folder.join(".rustc_info.json").is_file()
        {
            build.selection.extend(["--target".into(), triple.into()]);
            folder = parent;
        }
        build.target_folder = folder.to_owned();
        build
    }

    /// Cargo does not promise this layout. Without it the command is less narrow, but still runs.
    fn read_fingerprint(&mut self, fingerprints: &Path, hash: &str) -> Option<()> {
        let suffix = format!("-{hash}");
        let unit = entries(fingerprints).find(|unit| has_suffix(unit, &suffix))?;
        self.package = Some(name_of(&unit)?.strip_suffix(&suffix)?.to_owned());
        let file = entries(&unit).find(|file| has_suffix(file, ".json"))?;
        let name = file.file_stem()?.to_str()?.strip_prefix("test-")?;
        let (flag, name) = KINDS
            .iter()
            .find_map(|(kind, flag)| Some((*flag, name.strip_prefix(kind)?)))?;
        self.is_test = true;
        self.target = name.to_owned();
        self.selection.push(flag.to_owned());
        self.selection
            .extend((flag != "--lib").then(|| name.to_owned()));

        let fingerprint = json::parse(&fs::read(file).ok()?);
        let list = |key| -> Option<Vec<String>> {
            let names = json::parse(fingerprint.key(key).as_str()?.as_bytes());
            let names = names.as_array()?.iter();
            names.map(|it| it.as_str().map(str::to_owned)).collect()
        };
        let (mut features, declared) = (list("features")?, list("declared_features")?);
        let is_default = |feature: &String| feature == "default";
        if declared.iter().any(is_default) && !features.iter().any(is_default) {
            self.selection.push("--no-default-features".to_owned());
        }
        features.retain(|feature| !is_default(feature));
        if !features.is_empty() {
            self.selection
                .extend(["--features".to_owned(), features.join(",")]);
        }
        Some(())
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> Option<&str> {
    path.file_name().and_then(OsStr::to_str)
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    name_of(path).is_some_and(|name| name.ends_with(suffix))
}

/// The nearest folder with a lock file, from the package's up.
fn workspace_folder() -> PathBuf {
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let start = package.unwrap_or_else(|| env::current_dir().unwrap_or_default());
    let mut folders = start.ancestors();
    let workspace = folders.find(|folder| folder.join("Cargo.lock").is_file());
    workspace.unwrap_or(&start).to_owned()
}
