//! The words that `run` and `test` pass on to cargo.

use std::ffi::{OsStr, OsString};

use super::words::is_option;

#[derive(Default)]
pub struct Arguments {
    /// Each is a filter, or an option under its long name with any value after `=`.
    options: Vec<OsString>,
    /// For the program or the test harness.
    pub rest: Vec<OsString>,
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

    pub fn options(&self) -> impl Iterator<Item = &OsString> {
        self.options.iter()
    }

    pub fn without_filters(&self) -> impl Iterator<Item = &OsString> {
        self.options().filter(|word| is_option(word))
    }

    /// The options that are one of `names`, or else all the others.
    pub fn select(&self, names: &[&str], is_named: bool) -> Vec<&OsString> {
        let is_wanted = |word: &&OsString| is_named == names.iter().any(|it| is_called(word, it));
        self.options().filter(is_wanted).collect()
    }

    pub fn has(&self, names: &[&str]) -> bool {
        !self.select(names, true).is_empty()
    }

    /// Of the last option of this name.
    pub fn value(&self, name: &str) -> Option<OsString> {
        let word = self.options().filter(|it| is_called(it, name)).last()?;
        let value = word.as_encoded_bytes().get(name.len() + 1..)?;
        #[cfg(unix)]
        return Some(<OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(value).into());
        #[cfg(not(unix))]
        return Some(String::from_utf8_lossy(value).into_owned().into());
    }
}

fn is_called(word: &OsStr, name: &str) -> bool {
    word.as_encoded_bytes().split(|&byte| byte == b'=').next() == Some(name.as_bytes())
}
