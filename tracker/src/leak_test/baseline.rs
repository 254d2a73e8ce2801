//! The committed figures of a test.
//!
//! Each test has a file of its own, so that processes which run at once need no lock and two
//! branches rarely conflict.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;
use std::{fs, io};

use heaplens_analysis::export::{printable, shortened};
use heaplens_analysis::model::file::atomic;
use heaplens_inspect::os::environment;

use super::Test;
use super::budget::{FIGURES, Figures};
use crate::config::{size, text_file};
use crate::evidence::{self, Layout, file_name};

const FOLDER: &str = "heaplens-baselines";
const VARIABLE: &str = "HEAPLENS_UPDATE_BASELINES";
const VERSION: u64 = 1;
const LIBRARY: &str = if cfg!(target_env = "gnu") {
    "-gnu"
} else if cfg!(target_env = "musl") {
    "-musl"
} else if cfg!(target_env = "msvc") {
    "-msvc"
} else {
    ""
};

pub(super) fn is_updating() -> Result<bool, String> {
    match environment::switch(VARIABLE) {
        Ok(is_on) => Ok(is_on == Some(true)),
        Err(value) => Err(format!(
            "{VARIABLE} is `{}`: set it to 1 to rewrite baselines, or to 0",
            shortened(&value, 40)
        )),
    }
}

pub(super) struct File(PathBuf);

impl File {
    /// `heaplens-baselines/<platform>/<profile>/<crate>/<test>.txt` in the package's folder.
    pub fn of(test: &Test) -> Self {
        let (crate_name, in_crate) = test.path.split_once("::").unwrap_or(("", test.path));
        let name = evidence::running_test().unwrap_or_else(|| in_crate.to_owned());
        let by_assertions = if cfg!(debug_assertions) {
            "debug"
        } else {
            "release"
        };
        let layout = Layout::of_this_program();
        let mut path = text_file::in_package(FOLDER.as_ref());
        path.extend([
            format!("{ARCH}-{OS}{LIBRARY}"),
            file_name(layout.profile().unwrap_or(by_assertions)),
            file_name(crate_name),
            file_name(&name) + ".txt",
        ]);
        Self(path)
    }

    pub fn read(&self) -> Result<Figures, String> {
        let name = self.name();
        match text_file::read(&self.0) {
            Ok(text) => parse(&text).map_err(|cause| {
                format!("invalid baseline {name}: {cause}\nrewrite it by running with {VARIABLE}=1")
            }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Err(format!(
                "no baseline for this test, platform and profile: {name} is missing\n\
                 create it by running with {VARIABLE}=1, and commit it"
            )),
            Err(cause) => Err(format!("cannot read the baseline {name}: {cause}")),
        }
    }

    pub fn write(&self, figures: Figures) -> Result<(), String> {
        let mut text = format!("# Rewrite this file by running its test with {VARIABLE}=1.\n");
        text += &format!("version = {VERSION}\n");
        for (figure, amount) in FIGURES.iter().zip(figures) {
            let unit = if figure.is_size { " B" } else { "" };
            text += &format!("{} = {amount}{unit}\n", figure.name);
        }
        (self.0.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| atomic::write(&self.0, text.as_bytes()))
            .map_err(|cause| format!("cannot write the baseline {}: {cause}", self.name()))
    }

    pub fn how_to_accept(&self) -> String {
        format!(
            "to accept the growth, run with {VARIABLE}=1 and commit {}",
            self.name()
        )
    }

    fn name(&self) -> String {
        printable(&self.0.to_string_lossy()).into_owned()
    }
}

pub(crate) fn parse(text: &str) -> Result<Figures, String> {
    let mut found = [None; FIGURES.len()];
    let lines = (1..).zip(text.lines().map(text_file::content));
    // First, because a later version may have lines that this one takes for mistakes.
    if let Some(version) = lines.clone().filter_map(|it| version_in(it.1)).max()
        && version > VERSION
    {
        return Err(format!(
            "it has format version {version}, newer than the version {VERSION} that this heaplens \
             reads; upgrade heaplens"
        ));
    }
    for (number, line) in lines {
        if line.is_empty() || version_in(line) == Some(VERSION) {
            continue;
        }
        let wrong = |cause: &str| format!("line {number}: `{}`: {cause}", shortened(line, 80));
        let (name, amount) = line.split_once('=').unwrap_or_default();
        if name.trim() == "version" {
            return Err(wrong("the version is a plain number, from 1"));
        }
        let at =
            (FIGURES.iter().position(|figure| figure.name == name.trim())).ok_or_else(|| {
                wrong("expected `peak`, `allocations` or `allocated`, `=` and a number")
            })?;
        if found[at]
            .replace(size::parse(amount).map_err(wrong)?)
            .is_some()
        {
            return Err(wrong("this figure is given twice"));
        }
    }
    match found.iter().position(Option::is_none) {
        Some(at) => Err(format!("it has no line for `{}`", FIGURES[at].name)),
        None => Ok(found.map(Option::unwrap_or_default)),
    }
}

fn version_in(line: &str) -> Option<u64> {
    let (name, version) = line.split_once('=')?;
    version
        .trim()
        .parse()
        .ok()
        .filter(|_| name.trim() == "version")
}

#[cfg(test)]
mod tests {
    use super::parse;

    /// Every later heaplens must read this file. Never write it again.
    #[test]
    fn a_file_of_version_1_is_read() {
        let text = include_str!("../../tests/fixtures/shop-v1-baseline.txt");
        assert_eq!(parse(text), Ok([20_548, 203, 170_548]));
    }

    #[test]
    fn an_edited_file_is_read() {
        let text = "# mine\n\n allocated=1 MiB\npeak = 1_000 # roughly\nallocations = 2,000";
        assert_eq!(parse(text), Ok([1000, 2000, 1 << 20]));
    }

    #[test]
    fn a_broken_file_is_refused_with_the_cause() {
        for (text, cause) in [
            ("", "no line for `peak`"),
            ("peak = 1\nallocated = 1", "no line for `allocations`"),
            (
                "peak = 1\npeak = 2",
                "line 2: `peak = 2`: this figure is given twice",
            ),
            ("<<<<<<< HEAD", "line 1: `<<<<<<< HEAD`: expected `peak`"),
            ("peak = -1", "negative"),
            ("threads = 3\nversion = 2", "format version 2, newer"),
            ("version = \"1\"", "the version is a plain number"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
