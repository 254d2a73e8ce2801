//! One command line of rustc, and the ways to run it.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use lexopt::Arg::{Long, Short, Value};

use super::mirror::Mirror;
use crate::inject::plan::{Plan, WRAPPER_VARIABLE};

pub const CANNOT_RUN: &str = "cannot run rustc";
/// All other options of rustc take a value.
const FLAGS: [&str; 9] = [
    "--test",
    "--verbose",
    "--version",
    "--help",
    "-g",
    "-O",
    "-v",
    "-V",
    "-h",
];

pub struct Call<'a> {
    pub plan: &'a Plan,
    pub plan_folder: &'a Path,
    /// Further wrappers, the compiler, and its arguments.
    words: Vec<OsString>,
    options: Vec<(String, OsString)>,
    /// The crate's root, or `-`.
    root: OsString,
    /// What standard input had, if that is the root.
    source: Option<String>,
}

impl<'a> Call<'a> {
    pub fn new(plan: &'a Plan, plan_folder: &'a Path, words: Vec<OsString>) -> Self {
        let (mut options, mut root) = (Vec::new(), OsString::new());
        let mut parser = lexopt::Parser::from_args(words.iter().flat_map(with_file_expanded));
        while let Ok(Some(argument)) = parser.next() {
            let name = match argument {
                Long(name) => format!("--{name}"),
                Short(letter) => format!("-{letter}"),
                // The programs come first.
                Value(word) => {
                    root = word;
                    continue;
                }
            };
            let value = (!FLAGS.contains(&&*name)).then(|| parser.value().ok());
            options.push((name, value.flatten().unwrap_or_default()));
        }
        Self {
            plan,
            plan_folder,
            words,
            options,
            root,
            source: None,
        }
    }

    /// Keeps a root that comes on standard input, so that it can be compiled more than once.
    pub fn read_source(&mut self) -> Result<()> {
        if self.root == "-" {
            self.source = Some(io::read_to_string(io::stdin())?);
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        self.root.as_ref()
    }

    /// The root's text, once it has been read from standard input.
    pub fn source(&self) -> Option<&str> {
        self.source.as_deref()
    }

    /// Each value of the option that is Unicode, as all are that cargo makes.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.options.iter().filter(move |option| option.0 == name);
        named.filter_map(|option| option.1.to_str())
    }

    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.0 == name)
    }

    pub fn name(&self) -> Option<&str> {
        self.values("--crate-name").last()
    }

    pub fn target(&self) -> &str {
        self.values("--target").last().unwrap_or(&self.plan.host)
    }

    /// False if it only checks the crate.
    pub fn links(&self) -> bool {
        let mut kinds = self.values("--emit").flat_map(|kinds| kinds.split(','));
        !self.has("--emit") || kinds.any(|kind| kind == "link")
    }

    pub fn out_folder(&self) -> Option<&Path> {
        self.values("--out-dir").last().map(Path::new)
    }

    /// A file beside the crate's own, with its name between `prefix` and `suffix`.
    pub fn output(&self, prefix: &str, suffix: &str) -> PathBuf {
        let Some((folder, name)) = self.out_folder().zip(self.name()) else {
            return [self.values("-o").last().unwrap_or_default(), suffix]
                .concat()
                .into();
        };
        let extra = self
            .values("-C")
            .find_map(|option| option.strip_prefix("extra-filename="));
        folder.join([prefix, name, extra.unwrap_or_default(), suffix].concat())
    }

    pub fn command(&self) -> Command {
        command_of(&self.words)
    }

    pub fn run_unchanged(&self) -> Result<ExitStatus> {
        self.command().status().context(CANNOT_RUN)
    }

    /// Compiles with more `arguments`, and with `code` at the end of the crate's root. What the compiler
    /// says is held back, since the caller may try another way.
    pub fn attempt(&self, arguments: &[OsString], code: &str) -> Result<Output> {
        if let Some(source) = &self.source {
            let mut command = self.command();
            command.args(arguments).stdin(Stdio::piped());
            command.stdout(Stdio::piped()).stderr(Stdio::piped());
            let mut child = command.spawn().context(CANNOT_RUN)?;
            // If it has ended early, its status says so.
            let _ = write!(child.stdin.take().expect("it is piped"), "{source}\n{code}");
            return child.wait_with_output().context(CANNOT_RUN);
        }
        if code.is_empty() {
            return self.command().args(arguments).output().context(CANNOT_RUN);
        }
        let root = Path::new(&self.root);
        let mirror = Mirror::create(self.output("", ".mirror"), root, code)?;
        let mut words: Vec<_> = self.words.iter().flat_map(with_file_expanded).collect();
        if let Some(word) = words.iter_mut().rfind(|word| **word == self.root) {
            *word = mirror.root().into();
        }
        let mut command = command_of(&words);
        command.args(arguments).current_dir(mirror.current_folder());
        command.args(mirror.remapping(self.values("--remap-path-prefix")));
        // The project's lints are not for the added code.
        command.args((!self.has("--cap-lints")).then_some("--cap-lints=warn"));
        let output = command.output().context(CANNOT_RUN)?;
        self.edit_dependencies(|list| mirror.with_real_paths(&list))?;
        Ok(output)
    }

    /// Makes cargo build the crate again under another plan.
    pub fn depend_on_plan(&self) -> Result<()> {
        let wrapper = env::var(WRAPPER_VARIABLE).unwrap_or_default();
        let value = wrapper.replace('\\', r"\\").replace('\n', r"\n");
        self.edit_dependencies(|list| format!("{list}\n# env-dep:{WRAPPER_VARIABLE}={value}\n"))
    }

    /// Changes the list of files and variables by which cargo tells whether the crate is up to date.
    fn edit_dependencies(&self, edit: impl FnOnce(String) -> String) -> Result<()> {
        let path = self.output("", ".d");
        match fs::read_to_string(&path) {
            Ok(list) => crate::output::write(&path, edit(list)),
            // A doctest has none, nor has a crate that did not compile.
            Err(_) => Ok(()),
        }
    }
}

/// Passes on what an attempt has held back.
pub fn release(output: &Output) -> Result<ExitStatus> {
    io::stdout().write_all(&output.stdout)?;
    io::stderr().write_all(&output.stderr)?;
    Ok(output.status)
}

/// The words of `--extern NAME=FILE`.
pub fn extern_option(name: &str, file: &Path) -> [OsString; 2] {
    let value = [OsStr::new(name), file.as_os_str()].join(OsStr::new("="));
    ["--extern".into(), value]
}

fn command_of(words: &[OsString]) -> Command {
    let mut command = Command::new(words.first().map_or("rustc".as_ref(), OsString::as_os_str));
    command.args(words.iter().skip(1));
    command
}

/// `@FILE` stands for the lines of that file.
pub fn with_file_expanded(word: &OsString) -> Vec<OsString> {
    let file = word.to_str().and_then(|word| word.strip_prefix('@'));
    match file.and_then(|file| fs::read_to_string(file).ok()) {
        Some(text) => text.lines().map(OsString::from).collect(),
        None => vec![word.clone()],
    }
}
