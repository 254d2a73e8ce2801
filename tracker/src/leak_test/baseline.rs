//! The committed figures of a test.
//!
//! Each test has a file of its own, so that processes which run at once need no lock and two
//! branches rarely conflict.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;
use std::{fs, io};

use heaplens_analysis::export::escape::{shortened, shown};
use heaplens_analysis::model::file::atomic;

use super::Test;
use super::limits::{FIGURES, Figures};
use crate::config::size;
use crate::config::text_file::{self, LineError, unquoted};
use crate::config::variables::HEAPLENS_UPDATE_BASELINES;
use crate::evidence::{self, Layout, file_name};

const FOLDER: &str = "heaplens-baselines";
const VARIABLE: &str = HEAPLENS_UPDATE_BASELINES.name;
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

#[derive(Debug, thiserror::Error)]
pub(super) enum BaselineError {
    #[error("{VARIABLE} is `{}`: set it to 1 to rewrite baselines, or to 0", shortened(.0, 40))]
    Variable(String),
    #[error(
        "no baseline for this test, platform and profile: {} is missing\n\
         create it by running with {VARIABLE}=1, and commit it", shown(.0)
    )]
    Missing(PathBuf),
    #[error("invalid baseline {}: {}\nrewrite it by running with {VARIABLE}=1", shown(.0), .1)]
    Invalid(PathBuf, ParseError),
    #[error("cannot read the baseline {}: {}", shown(.0), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write the baseline {}: {}", shown(.0), .1)]
    Write(PathBuf, io::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error(
        "it has format version {0}, newer than the version {VERSION} that this heaplens reads; \
         upgrade heaplens"
    )]
    NewerVersion(u64),
    #[error(transparent)]
    Line(#[from] LineError),
    #[error("it has no line for `{0}`")]
    MissingFigure(&'static str),
}

pub(super) fn is_updating() -> Result<bool, BaselineError> {
    match HEAPLENS_UPDATE_BASELINES.get() {
        Ok(is_on) => Ok(is_on == Some(true)),
        Err(_) => Err(BaselineError::Variable(HEAPLENS_UPDATE_BASELINES.text())),
    }
}

pub(super) struct File(PathBuf);

impl File {
    /// `heaplens-baselines/<platform>/<profile>/<crate>/<test>.txt` in the package's folder.
    pub fn of(test: &Test) -> Self {
        let (crate_name, _) = test.path.split_once("::").unwrap_or_default();
        let name = evidence::running_test().unwrap_or_else(|| test.name().to_owned());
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

    pub fn read(&self) -> Result<Figures, BaselineError> {
        let path = self.0.clone();
        match text_file::read(&path) {
            Ok(text) => parse(&text).map_err(|cause| BaselineError::Invalid(path, cause)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(BaselineError::Missing(path))
            }
            Err(cause) => Err(BaselineError::Read(path, cause)),
        }
    }

    pub fn write(&self, figures: Figures) -> Result<(), BaselineError> {
        let mut text = format!("# Rewrite this file by running its test with {VARIABLE}=1.\n");
        text += &format!("version = {VERSION}\n");
        for (figure, amount) in FIGURES.iter().zip(figures) {
            let unit = if figure.is_size { " B" } else { "" };
            text += &format!("{} = {amount}{unit}\n", figure.name);
        }
        (self.0.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| atomic::write(&self.0, text.as_bytes()))
            .map_err(|cause| BaselineError::Write(self.0.clone(), cause))
    }

    pub fn how_to_accept(&self) -> String {
        let name = shown(&self.0);
        format!("to accept the growth, run with {VARIABLE}=1 and commit {name}")
    }
}

pub(crate) fn parse(text: &str) -> Result<Figures, ParseError> {
    // The version comes first, because a later one may have lines that this one would refuse.
    let versions =
        text_file::lines(text).filter_map(|line| value_of("version", line.text)?.parse().ok());
    if let Some(version) = versions.max().filter(|&version| version > VERSION) {
        return Err(ParseError::NewerVersion(version));
    }
    let mut found = [None; FIGURES.len()];
    for line in text_file::lines(text) {
        parse_line(line.text, &mut found).map_err(|cause| line.error(cause))?;
    }
    match found.iter().position(Option::is_none) {
        Some(at) => Err(ParseError::MissingFigure(FIGURES[at].name)),
        None => Ok(found.map(Option::unwrap_or_default)),
    }
}

fn parse_line(line: &str, found: &mut [Option<u64>]) -> Result<(), &'static str> {
    if let Some(version) = value_of("version", line) {
        let is_known = version.parse() == Ok(VERSION);
        return is_known
            .then_some(())
            .ok_or("the version is a plain number, from 1");
    }
    for (figure, found) in FIGURES.iter().zip(found) {
        if let Some(amount) = value_of(figure.name, line) {
            let earlier = found.replace(size::parse(amount)?);
            return earlier.map_or(Ok(()), |_| Err("this figure is given twice"));
        }
    }
    Err("expected `peak`, `allocations` or `allocated`, `=` and a number")
}

/// The value of `key = value`, with the key in any case, and either side with or without quotes.
fn value_of<'a>(key: &str, line: &'a str) -> Option<&'a str> {
    let (name, value) = line.split_once('=')?;
    unquoted(name)
        .eq_ignore_ascii_case(key)
        .then(|| unquoted(value))
}

#[cfg(test)]
mod tests {
    use super::parse;

    /// Every later heaplens must read this file. Never write it again.
    #[test]
    fn a_file_of_version_1_is_read() {
        let text = include_str!("../../tests/fixtures/shop-v1-baseline.txt");
        assert_eq!(parse(text).unwrap(), [20_548, 203, 170_548]);
    }

    #[test]
    fn an_edited_file_is_read() {
        let text = "# mine\n\n allocated=1 MiB\npeak = 1_000 # roughly\nallocations = 2,000";
        assert_eq!(parse(text).unwrap(), [1000, 2000, 1 << 20]);
    }

    #[test]
    fn keys_may_be_in_any_case_and_values_in_quotes() {
        let text =
            "Version = \"1\"\nPEAK = \"1 kB\" # mine\nAllocations='2,000'\n\"allocated\" = 3";
        assert_eq!(parse(text).unwrap(), [1000, 2000, 3]);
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
            ("VERSION = '2'", "format version 2, newer"),
            ("version = one", "the version is a plain number"),
            ("peak = 1\nPeak = 2", "given twice"),
            ("p\0e\0a\0k\0=\x001\0", "save the file as UTF-8"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
