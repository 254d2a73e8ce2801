//! The ordering file: a symbol on each line, for the linker, and comments that let runs be merged.

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use crate::files::{cannot_load, load_text};

const HEADING: &str = "# Written by `cargo heaplens order`. Runs: ";
const GROUP: &str = "# Runs that called these: ";

/// Functions that more runs have called come first, so that each run finds its own in few places.
/// Among equals the first call decides.
#[derive(Debug, Default, PartialEq)]
pub struct Ordering {
    pub runs: u32,
    /// How many runs have called each.
    functions: IndexMap<String, u32>,
}

impl Ordering {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&load_text(path)?)
            .context("it was not written by `cargo heaplens order`")
            .with_context(|| cannot_load(path))
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.lines().map(str::trim);
        let runs = lines.next()?.strip_prefix(HEADING)?.parse().ok()?;
        let (mut functions, mut callers) = (IndexMap::new(), runs);
        for line in lines {
            if let Some(count) = line.strip_prefix(GROUP) {
                callers = count.parse().ok()?;
            } else if !line.is_empty() && !line.starts_with('#') {
                functions.insert(line.to_owned(), callers);
            }
        }
        Some(Self { runs, functions })
    }

    pub fn names(&self) -> Vec<&str> {
        self.functions.keys().map(String::as_str).collect()
    }

    /// Returns how many were dropped.
    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) -> usize {
        let before = self.functions.len();
        self.functions.retain(|name, _| is_kept(name));
        before - self.functions.len()
    }

    /// `called` has no name twice.
    pub fn add_run(&mut self, called: &[&str]) {
        self.runs = self.runs.saturating_add(1);
        for &name in called {
            let runs = self.functions.entry(name.to_owned()).or_default();
            *runs = runs.saturating_add(1);
        }
        self.functions.sort_by_key(|_, &runs| Reverse(runs));
    }
}

impl fmt::Display for Ordering {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{HEADING}{}", self.runs)?;
        let mut group = self.runs;
        for (name, &runs) in &self.functions {
            if std::mem::replace(&mut group, runs) != runs {
                writeln!(f, "{GROUP}{runs}")?;
            }
            writeln!(f, "{name}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_all_runs_call_comes_first_and_each_keeps_its_own_together() {
        let mut ordering = Ordering::default();
        ordering.add_run(&["start", "a1", "shared", "a2"]);
        let mut ordering = Ordering::parse(&ordering.to_string()).unwrap();
        ordering.add_run(&["start", "b1", "b2", "shared"]);
        assert_eq!(
            ordering.names(),
            ["start", "shared", "a1", "a2", "b1", "b2"]
        );
        assert_eq!(Ordering::parse(&ordering.to_string()), Some(ordering));
        assert_eq!(Ordering::parse("main\n"), None);
    }
}
