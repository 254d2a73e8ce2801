//! Embeds the library's source, so that an installed command line can build it for any project.
//!
//! A package from a registry has no such source beside it, and takes the registry's.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Each has a `Cargo.toml` and a `src`.
const PACKAGES: [&str; 6] = [
    "tracker",
    "tracker/analysis",
    "tracker/common",
    "tracker/inspect",
    "tracker/recorder",
    "tracker-macros",
];

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let root = folder("CARGO_MANIFEST_DIR").join("..");
    let mut inputs = Vec::new();
    if root.join("tracker/recorder").is_dir() {
        inputs.extend(["Cargo.toml", "Cargo.lock"].map(String::from));
        for package in PACKAGES {
            inputs.extend(["Cargo.toml", "src"].map(|name| format!("{package}/{name}")));
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
    let mut files = Vec::new();
    for input in inputs {
        println!("cargo::rerun-if-changed={}", root.join(&input).display());
        list(&root, input, &mut files)?;
    }
    files.sort();

    let (mut rows, mut hasher) = (String::new(), DefaultHasher::new());
    for name in files {
        let path = root.join(&name);
        (&name, fs::read(&path)?).hash(&mut hasher);
        rows += &format!("({name:?}, include_bytes!({path:?})),\n");
    }
    let code = format!(
        "static SOURCES: &[(&str, &[u8])] = &[{rows}];\nconst SOURCES_HASH: u64 = {};",
        hasher.finish()
    );
    fs::write(folder("OUT_DIR").join("sources.rs"), code)
}

/// Adds `name` if it is a file, and else the files below it.
fn list(root: &Path, name: String, files: &mut Vec<String>) -> io::Result<()> {
    let path = root.join(&name);
    if path.is_file() {
        files.push(name);
    } else if path.is_dir() {
        for entry in fs::read_dir(path)? {
            let child = format!("{name}/{}", entry?.file_name().display());
            list(root, child, files)?;
        }
    }
    Ok(())
}
