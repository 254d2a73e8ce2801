//! Links the program again, and says how to make that last.

use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

use crate::cargo::{Arguments, CANNOT_RUN, Project, cargo};
use crate::inject::plan::hash;
use crate::inject::toolchain;
use crate::output::{self, shown};
use crate::working_set::launch::Launch;

/// It keeps the symbols of a program whose profile strips them, and moves nothing.
const WITH_SYMBOLS: &str = "-Cstrip=none";

/// Builds the program of a [`Launch`] again, into its usual place.
pub struct Linker<'a> {
    arguments: &'a Arguments,
    project: Project,
    is_same_alone: OnceCell<bool>,
}

impl<'a> Linker<'a> {
    pub fn new(arguments: &'a Arguments) -> Result<Self> {
        Ok(Self {
            arguments,
            project: Project::find(arguments)?,
            is_same_alone: OnceCell::new(),
        })
    }

    pub fn with_symbols(&self, launch: &Launch) -> Result<()> {
        let has_built = self.rebuild(launch, &[])?;
        ensure!(has_built, "cannot build {} with its symbols", launch.name());
        Ok(())
    }

    /// `ordering` is the text of an ordering file.
    pub fn in_order(&self, launch: &Launch, ordering: &str) -> Result<()> {
        // Cargo links again when a flag changes, but not when a file that it names does.
        let folder = self.project.folder.join("order");
        let copy = folder.join(format!("{}.order", hash(ordering)));
        output::create_folder(&folder)?;
        output::write(&copy, ordering)?;
        ensure!(
            self.rebuild(launch, &flags(&copy)?)?,
            needs_lld("has failed")
        );
        Ok(())
    }

    /// `cargo rustc` builds only the program's own crate again, but selects only its package.
    fn rebuild(&self, launch: &Launch, flags: &[String]) -> Result<bool> {
        let flags = [&[WITH_SYMBOLS.to_owned()], flags].concat();
        let mut cargo;
        if *self.is_same_alone.get_or_init(|| self.compare(launch)) {
            cargo = self.cargo("rustc", launch);
            cargo.arg(package(launch)).arg("--").args(flags);
        } else {
            let all = [toolchain::rustflags(&self.project, self.arguments)?, flags].concat();
            cargo = self.cargo("build", launch);
            cargo.env("CARGO_ENCODED_RUSTFLAGS", all.join("\x1f"));
        }
        Ok(cargo.status().context(CANNOT_RUN)?.success())
    }

    /// Whether the program, which must be as cargo first built it, is the same when only its package
    /// is selected. Others may turn on features of its dependencies, which changes their code and
    /// its symbols.
    fn compare(&self, launch: &Launch) -> bool {
        if !self.project.has_several_packages() {
            return true;
        }
        output::status(
            "Comparing",
            format_args!("{} with a build of its package alone", launch.name()),
        );
        let contents = || fs::read(launch.path()).ok().map(hash);
        let (first, mut alone) = (contents(), self.cargo("build", launch));
        let status = alone.arg(package(launch)).stderr(Stdio::null()).status();
        status.is_ok_and(|status| status.success()) && contents() == first
    }

    fn cargo(&self, subcommand: &str, launch: &Launch) -> Command {
        let (mut cargo, arguments) = (cargo(subcommand), self.arguments);
        cargo.args(arguments.select(&["--package", "--bin", "--message-format"], false));
        if !arguments.has(&["--example"]) {
            cargo.arg("--bin").args(launch.path().file_name());
        }
        cargo.stdin(Stdio::null()).stdout(io::stderr());
        cargo
    }
}

/// The option that selects the program's package.
fn package(launch: &Launch) -> OsString {
    let [name, version] = ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"]
        .map(|name| launch.variable(name).unwrap_or_default());
    OsString::from_iter(["--package=".as_ref(), name, "@".as_ref(), version])
}

pub fn needs_lld(what: &str) -> String {
    format!(
        "the link with the ordering file {what}. It takes lld: install that, and add \
         `-Clink-arg=-fuse-ld=lld` to the rustflags"
    )
}

/// The flags also reach build scripts, which have none of the symbols and link in other folders.
fn flags(file: &Path) -> Result<Vec<String>> {
    let file = std::path::absolute(file)?;
    let not_text = || format!("cargo cannot name {}: it is not UTF-8", shown(&file));
    let option = format!(
        "--symbol-ordering-file={}",
        file.to_str().with_context(not_text)?
    );
    let mut words = if option.contains(',') {
        vec!["-Xlinker".into(), option]
    } else {
        vec![format!("-Wl,{option}")]
    };
    words.push("-Wl,--no-warn-symbol-ordering".into());
    Ok(words
        .iter()
        .map(|word| format!("-Clink-arg={word}"))
        .collect())
}

/// The lines for `.cargo/config.toml`.
pub fn configuration(file: &Path) -> Result<String> {
    // JSON's strings are TOML's too.
    let quoted = flags(file)?
        .into_iter()
        .map(|flag| serde_json::Value::from(flag).to_string());
    let list = quoted.collect::<Vec<_>>().join(", ");
    Ok(format!(
        "[target.'cfg(target_os = \"linux\")']\nrustflags = [{list}]"
    ))
}
