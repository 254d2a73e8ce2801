//! The arguments that `run` and `test` pass on to cargo.

use std::ffi::{OsStr, OsString};

use clap_lex::OsStrExt;

use super::partition::is_option;

#[derive(Default)]
pub struct Arguments {
    /// Each is a filter, or an option under its long name with any value after `=`.
    options: Vec<OsString>,
    /// For the program or the test harness.
    rest: Vec<OsString>,
}

impl Arguments {
    /// Takes the words as [`super::set_own_options_apart`] left them.
    pub fn new(words: &[OsString]) -> Self {
        let mut parts = words.splitn(2, |word| word == "--").map(<[_]>::to_vec);
        Self {
            options: parts.next().unwrap_or_default(),
            rest: parts.next().unwrap_or_default(),
        }
    }

    /// The options, `--` and the rest.
    pub fn all(&self) -> Vec<OsString> {
        [&self.options[..], &self.rest].join(&OsString::from("--"))
    }

    /// For a build in a folder of heaplens's, which that option would override.
    pub fn without_target_folder(&self) -> Self {
        let options = self.select(&["--target-dir"], false);
        Self {
            options: options.into_iter().cloned().collect(),
            rest: self.rest.clone(),
        }
    }

    /// Cargo's profile, if one is named. Nextest's `--profile` is its own, which does no harm here.
    pub fn profile(&self) -> Option<&str> {
        let named = self.value("--cargo-profile").or(self.value("--profile"));
        named?.to_str()
    }

    pub fn without_filters(&self) -> impl Iterator<Item = &OsString> {
        self.options.iter().filter(|word| is_option(word))
    }

    /// The options that are among `names`; or, unless `is_named`, all the others.
    pub fn select(&self, names: &[&str], is_named: bool) -> Vec<&OsString> {
        let is_wanted =
            |word: &&OsString| is_named == names.iter().any(|name| is_called(word, name));
        self.options.iter().filter(is_wanted).collect()
    }

    pub fn has(&self, names: &[&str]) -> bool {
        !self.select(names, true).is_empty()
    }

    /// The value of the last option of this name.
    pub fn value(&self, name: &str) -> Option<&OsStr> {
        let word = self.options.iter().rfind(|word| is_called(word, name))?;
        Some(word.split_once("=")?.1)
    }
}

fn is_called(word: &OsStr, name: &str) -> bool {
    word.split("=").next() == Some(name.as_ref())
}
