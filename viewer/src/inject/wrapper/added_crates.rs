//! Builds the two crates in `sources` that are added to the project's, each variant on its first use.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use heaplens_common::own_code::INJECTED_CRATE;

use super::BOOTSTRAP;
use super::call::{CANNOT_RUN, Call, extern_option};
use crate::inject::plan::{Library, hash};
use crate::output;

/// The first is the root.
type Sources = &'static [(&'static str, &'static str)];

const INJECTED: Sources = &[
    ("injected.rs", include_str!("../sources/injected.rs")),
    ("doctest.rs", include_str!("../sources/doctest.rs")),
    ("harness.rs", include_str!("../sources/harness.rs")),
    (
        "own_allocator.rs",
        include_str!("../sources/own_allocator.rs"),
    ),
];
const ATTRIBUTE: Sources = &[
    ("attribute.rs", include_str!("../sources/attribute.rs")),
    ("forwarder.rs", include_str!("../sources/forwarder.rs")),
];

pub const ATTRIBUTE_CRATE: &str = "heaplens_attribute";
/// In a crate's root, this hides std's `#[global_allocator]` in all its modules.
pub const USE_ATTRIBUTE: &str = "#[allow(warnings, unused, unused_extern_crates, \
    macro_use_extern_crate)] #[macro_use] extern crate heaplens_attribute;";

/// The crate that installs the tracker of `library`. Its source lists the `cfgs`.
pub fn injected(call: &Call, library: &Library, cfgs: &[&str]) -> Result<PathBuf> {
    let mut arguments: Vec<OsString> = ["--crate-type=rlib", "-Copt-level=2", "-Ccodegen-units=1"]
        .map(Into::into)
        .into();
    arguments.push(format!("--target={}", call.target()).into());
    arguments.extend(cfgs.iter().map(|cfg| format!("--cfg={cfg}").into()));
    arguments.extend(extern_option("heaplens", &library.file));
    arguments.extend(search_options(library));
    let key = hash((&arguments, &library.sources));
    let file = format!("lib{INJECTED_CRATE}-{key}.rlib");
    let folder = call.plan_folder.join(&key);
    compile_once(call, &folder, INJECTED_CRATE, INJECTED, &arguments)?;
    Ok(folder.join(file))
}

/// The crate with the attribute. It outlasts a plan, as the libraries that use it do.
pub fn attribute(call: &Call) -> Result<PathBuf> {
    let key = hash((ATTRIBUTE, &call.plan.rust_version));
    let folder = call.plan.build_folder.join("attribute").join(&key);
    let arguments = ["--crate-type=proc-macro", "--extern=proc_macro"].map(Into::into);
    compile_once(call, &folder, ATTRIBUTE_CRATE, ATTRIBUTE, &arguments)?;
    Ok(folder.join(format!("{DLL_PREFIX}{ATTRIBUTE_CRATE}-{key}{DLL_SUFFIX}")))
}

/// What lets rustc find `library` and its dependencies.
pub fn search_options(library: &Library) -> impl Iterator<Item = OsString> {
    library.folders.iter().map(|folder| {
        let mut option = OsString::from("-Ldependency=");
        option.push(folder);
        option
    })
}

/// The name of `folder` tells this variant from others.
fn compile_once(
    call: &Call,
    folder: &Path,
    name: &str,
    sources: Sources,
    arguments: &[OsString],
) -> Result<()> {
    output::create_folder(folder)?;
    // Cargo runs several wrappers at once.
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    let done = folder.join("done");
    if done.exists() {
        return Ok(());
    }
    for (file, text) in sources {
        output::write(&folder.join(file), text)?;
    }
    let key = folder.file_name().unwrap_or_default().display();
    let mut rustc = Command::new(&call.plan.rustc);
    rustc
        .arg(folder.join(sources[0].0))
        .arg("--out-dir")
        .arg(folder);
    rustc.args(["--crate-name", name, "--edition=2024", "--cap-lints=allow"]);
    rustc.args([
        format!("-Cmetadata={key}"),
        format!("-Cextra-filename=-{key}"),
    ]);
    rustc.args(arguments).arg("--error-format=short");
    // The crate `test` is unstable. This opens it to the one crate, and to none of the project's.
    let output = rustc.env(BOOTSTRAP, name).output().context(CANNOT_RUN)?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "heaplens's code does not compile for it. If the project has its own copy of heaplens, bring \
         that to the command line's version: {}",
        errors.lines().next().unwrap_or_default()
    );
    output::write(&done, "")
}
