//! The command line of the cargo or nextest that runs this test, which Linux shows in `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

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

/// With these, nextest runs what an earlier command built.
const PREBUILT: [&str; 2] = ["--archive-file", "--binaries-metadata"];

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
            let runner = match Path::new(program)
                .file_name()
                .and_then(|name| name.to_str())
            {
                Some("cargo") => Runner::Cargo,
                Some("cargo-nextest") => Runner::Nextest,
                _ => continue,
            };
            return Self::parse(runner, words, fs::read_link(process.join("cwd")).ok()?);
        }
        None
    }

    pub fn parse(runner: Runner, words: &[&str], folder: PathBuf) -> Option<Self> {
        let mut words = words.iter().copied().take_while(|word| *word != "--");
        let (mut options, mut plain) = (Vec::new(), Vec::new());
        while let Some(word) = words.next() {
            if word == "--color" {
                // It may come before the subcommand, which its value would pass for.
                words.next();
            } else if word.starts_with("--") {
                let (name, attached) = word.split_once('=').unzip();
                let name = name.unwrap_or(word);
                if PREBUILT.contains(&name) {
                    return None;
                }
                if let Some(&(name, _, has_value)) = OPTIONS.iter().find(|option| option.0 == name)
                {
                    let value = has_value.then(|| attached.or_else(|| words.next()));
                    options.push((name, value.flatten().map(str::to_owned)));
                }
            } else if let Some(letters) = word.strip_prefix('-') {
                options.extend(short_options(letters, &mut words));
            } else {
                plain.push(word);
            }
        }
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

/// Those in a word such as `-qrp`, whose end is the value of the first option that takes one.
fn short_options<'a>(
    letters: &'a str,
    later_words: &mut impl Iterator<Item = &'a str>,
) -> Vec<(&'static str, Option<String>)> {
    let mut options = Vec::new();
    for (at, letter) in letters.char_indices() {
        match OPTIONS.iter().find(|option| option.1 == Some(letter)) {
            Some(&(name, _, false)) => options.push((name, None)),
            Some(&(name, _, true)) => {
                let value = match &letters[at + 1..] {
                    "" => later_words.next(),
                    attached => attached.strip_prefix('=').or(Some(attached)),
                };
                options.push((name, value.map(str::to_owned)));
                break;
            }
            None if matches!(letter, 'q' | 'v') => {}
            None => break,
        }
    }
    options
}
