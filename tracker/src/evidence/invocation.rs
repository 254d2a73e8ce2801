//! The command line of the cargo or nextest that runs this test, which Linux shows in `/proc`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use lexopt::Arg::{Long, Short, Value};

/// The options that decide what is built: the long name, the letter, and whether a value follows.
const OPTIONS: [(&str, Option<char>, bool); 19] = [
    ("--package", Some('p'), true),
    ("--workspace", None, false),
    ("--all", None, false),
    ("--exclude", None, true),
    ("--features", Some('F'), true),
    ("--all-features", None, false),
    ("--no-default-features", None, false),
    ("--release", Some('r'), false),
    ("--profile", None, true),
    ("--cargo-profile", None, true),
    ("--target", None, true),
    ("--target-dir", None, true),
    ("--manifest-path", Some('m'), true),
    ("--lockfile-path", None, true),
    ("--ignore-rust-version", None, false),
    ("--offline", None, false),
    ("--frozen", None, false),
    ("--config", None, true),
    ("-Z", Some('Z'), true),
];

/// Rustdoc, a runner's script or a test that starts itself can stand between cargo and a test.
const MAX_ANCESTORS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Runner {
    Cargo,
    Nextest,
}

#[derive(Debug)]
pub(super) struct Invocation {
    pub runner: Runner,
    /// Where it was run.
    pub folder: PathBuf,
    /// Those of [`OPTIONS`], under their long names.
    pub options: Vec<(&'static str, Option<String>)>,
}

impl Invocation {
    /// `None` also if the command line hides the options, as an alias does.
    pub fn of_this_process() -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let mut process = PathBuf::from("/proc/self");
        for _ in 0..MAX_ANCESTORS {
            let status = fs::read(process.join("status")).ok()?;
            let status = String::from_utf8_lossy(&status);
            let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
            process.set_file_name(parent.trim());

            let line = fs::read_to_string(process.join("cmdline")).ok()?;
            let words: Vec<_> = line.split_terminator('\0').collect();
            let (program, words) = words.split_first()?;
            let runner = match Path::new(program).file_name().and_then(OsStr::to_str) {
                Some("cargo") => Runner::Cargo,
                Some("cargo-nextest") => Runner::Nextest,
                _ => continue,
            };
            return Self::parse(runner, words, fs::read_link(process.join("cwd")).ok()?);
        }
        None
    }

    pub fn parse(runner: Runner, words: &[&str], folder: PathBuf) -> Option<Self> {
        let mut parser = lexopt::Parser::from_args(words.iter().take_while(|word| **word != "--"));
        let (mut options, mut plain) = (Vec::new(), Vec::new());
        while let Some(argument) = parser.next().ok()? {
            let known = OPTIONS.iter().find(|(name, letter, _)| match argument {
                Long(long) => name.strip_prefix("--") == Some(long),
                Short(short) => *letter == Some(short),
                Value(_) => false,
            });
            match (argument, known) {
                (_, Some(&(name, _, has_value))) => {
                    let value = has_value.then(|| parser.value().ok()?.into_string().ok());
                    options.push((name, value.flatten()));
                }
                (Value(word), _) => plain.push(word),
                // With these, nextest runs what an earlier command built.
                (Long("archive-file" | "binaries-metadata"), _) => return None,
                // It may come before the subcommand, which its value would pass for.
                (Long("color"), _) => drop(parser.value()),
                // The rest of a word such as `-qr` is more options, and that of any other a value.
                (Short('q' | 'v'), _) => {}
                _ => drop(parser.optional_value()),
            }
        }
        let plain: Vec<_> = plain.iter().filter_map(|word| word.to_str()).collect();
        let runs_tests = match runner {
            Runner::Cargo => matches!(plain[..], ["test" | "t", ..]),
            Runner::Nextest => matches!(plain[..], ["nextest", "run" | "r", ..]),
        };
        runs_tests.then_some(Self {
            runner,
            folder,
            options,
        })
    }

    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.options.iter().filter(move |option| option.0 == name);
        named.filter_map(|option| option.1.as_deref())
    }

    pub fn has(&self, name: &str) -> bool {
        self.options.iter().any(|option| option.0 == name)
    }
}
