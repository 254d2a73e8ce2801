//! The suites, and how each is fetched.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::output_of;

/// With this variable, a program ends at a planted leak, with that code.
pub const STOP_AT_LEAK: (&str, i32) = ("STOP_AT_PLANTED_LEAK", 97);

pub struct Suite {
    pub name: &'static str,
    /// Each is `NAME@VERSION`. Several are made one workspace.
    packages: &'static [&'static str],
    leak: Option<Leak>,
}

/// An edit of one line that makes a crate leak.
struct Leak {
    file: &'static str,
    from: &'static str,
    to: &'static str,
}

pub const fn untouched(name: &'static str, packages: &'static [&'static str]) -> Suite {
    Suite {
        name,
        packages,
        leak: None,
    }
}

const BYTES: &[&str] = &["bytes@1.12.2"];
const LRU: &[&str] = &["lru@0.19.3"];
const RAYON_CORE: &[&str] = &["rayon-core@1.13.0"];
const GREP: &[&str] = &[
    "grep-matcher@0.1.8",
    "grep-regex@0.1.14",
    "grep-searcher@0.1.16",
];

pub const SUITES: &[Suite] = &[
    untouched("arrayvec", &["arrayvec@0.7.9"]),
    untouched("bytes", BYTES),
    untouched("crossbeam-channel", &["crossbeam-channel@0.5.17"]),
    untouched("grep-workspace", GREP),
    untouched("hashlink", &["hashlink@0.12.3"]),
    untouched("intrusive-collections", &["intrusive-collections@0.9.2"]),
    untouched("lru", LRU),
    untouched("rayon-core", RAYON_CORE),
    untouched("slab", &["slab@0.4.12"]),
    untouched("smallvec", &["smallvec@1.16.7"]),
    untouched("thin-vec", &["thin-vec@0.2.21"]),
    untouched("tokio-stream", &["tokio-stream@0.1.19"]),
    Suite {
        name: "bytes+leak",
        packages: BYTES,
        leak: Some(Leak {
            file: "src/bytes_mut.rs",
            from: "    drop(Box::from_raw(ptr));",
            to: "    ptr::drop_in_place(ptr);",
        }),
    },
    Suite {
        name: "lru+leak",
        packages: LRU,
        leak: Some(Leak {
            file: "src/lib.rs",
            from: "let node = self.remove_last()?;",
            to: "let node = &mem::ManuallyDrop::new(self.remove_last()?); \
                 let node = Box::new(unsafe { ptr::read(&***node) });",
        }),
    },
    Suite {
        name: "rayon-core+leak",
        packages: RAYON_CORE,
        leak: Some(Leak {
            file: "src/job.rs",
            from: "let this = Box::from_raw(this as *mut Self);",
            to: "let this = std::ptr::read(this as *const Self);",
        }),
    },
];

impl Suite {
    /// Returns its folder below `work`, which a later run uses again.
    pub fn fetch(&self, work: &Path) -> Result<PathBuf> {
        let folder = work.join(self.name);
        // A workspace of its own keeps it out of the one above.
        let mut root = "[workspace]\nresolver = '2'\nmembers = ['crates/*']\n".to_owned();
        if folder.join("Cargo.toml").exists() {
            return Ok(folder);
        }
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(folder.join("crates"))?;
        root += "[patch.crates-io]\n";
        for package in self.packages {
            let (name, version) = package.split_once('@').context("a version is missing")?;
            let member = folder.join("crates").join(name);
            let source = download(name, version, work)?;
            output_of(Command::new("cp").arg("-R").arg(source).arg(&member))?;
            if let Some(Leak { file, from, to }) = &self.leak {
                let text = fs::read_to_string(member.join(file))?;
                ensure!(text.contains(from), "{package} has no `{from}` in {file}");
                let (variable, code) = STOP_AT_LEAK;
                let to = format!(
                    "{{ extern crate std; if std::env::var_os({variable:?}).is_some() \
                     {{ std::process::exit({code}) }} }} {to}"
                );
                fs::write(member.join(file), text.replacen(from, &to, 1))?;
            }
            if self.packages.len() > 1 {
                root += &format!("{name}.path = 'crates/{name}'\n");
            }
        }
        fs::write(folder.join("Cargo.toml"), root)?;
        Ok(folder)
    }
}

/// Has cargo fetch the package, and returns where it keeps it.
fn download(name: &str, version: &str, work: &Path) -> Result<PathBuf> {
    let folder = work.join("download");
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("src/lib.rs"), "")?;
    let manifest = format!(
        "[workspace]\n[package]\nname = 'download'\nedition = '2024'\n\
         [dependencies]\n{name} = '={version}'\n"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    // `cargo metadata` leaves out a package that has no library.
    let mut vendor = Command::new("cargo");
    output_of(
        vendor
            .args(["vendor", "--versioned-dirs"])
            .current_dir(&folder),
    )?;
    Ok(folder.join(format!("vendor/{name}-{version}")))
}
