//! `--accept`: writes the losses that tests have today to the project's file of suppressions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use heaplens::__private::{ACCEPTED_FILE, Accepted, blamed_function};
use heaplens_analysis::figures::counted;
use heaplens_analysis::model::journal::Failure;
use heaplens_analysis::snapshot::SiteList;
use itertools::Itertools;

use super::Results;
use crate::interrupts::Interrupts;
use crate::output::{self, shown};
use crate::{files, inputs};

/// A test can have further losses that show only once it passes, or only in some runs.
const MAX_RUNS: usize = 4;

const HEADER: &str = "\
# Known leaks, written by `cargo heaplens test --accept`. Delete a line once its leak is fixed.
# A test fails if it loses blocks at another function, or more than its lines allow together.
";

/// A test and a pattern.
type Key = (String, String);

/// Runs the tests, and again after each change to the file. Returns the last results.
pub fn until_settled(root: &Path, run: impl Fn() -> Result<Results>) -> Result<Results> {
    let path = root.join(ACCEPTED_FILE);
    let (mut results, mut seen) = (run()?, BTreeSet::new());
    for _ in (1..MAX_RUNS).take_while(|_| !Interrupts::has_taken_any()) {
        let losses = losses(&results.failures)?;
        let old = if path.exists() {
            files::load_text(&path)?
        } else {
            HEADER.to_owned()
        };
        let accepted = losses
            .into_iter()
            .map(|((test, pattern), blocks)| Accepted {
                // If the count that was just written has not held, it differs from run to run.
                max_blocks: seen
                    .insert((test.clone(), pattern.clone()))
                    .then_some(blocks),
                test,
                pattern,
            });
        let accepted: Vec<_> = accepted.collect();
        let new = merged(&old, &accepted);
        if accepted.is_empty() || new == old {
            break;
        }
        output::write(&path, new)?;
        let tests = counted(
            accepted.iter().map(|line| &line.test).dedup().count() as u64,
            "test",
        );
        output::status(
            "Accepted",
            format_args!("the losses of {tests} in {}", shown(&path)),
        );
        results = run()?;
    }
    Ok(results)
}

/// The blocks that leak tests have lost. Limits and checks have no such file.
fn losses(failures: &[Failure]) -> Result<BTreeMap<Key, u64>> {
    let mut all: BTreeMap<Key, u64> = BTreeMap::new();
    for failure in failures {
        let file = failure.folder.join("leaked.heaplens");
        let Some(test) = failure.leak_test.as_ref().filter(|_| file.exists()) else {
            continue;
        };
        let lost = inputs::snapshot(&file)?;
        let (table, mut of_test) = (lost.frames(SiteList::Live), BTreeMap::<Key, u64>::new());
        for site in &lost.tally().sites {
            let key = (test.id.clone(), pattern(blamed_function(table, site.stack)));
            *of_test.entry(key).or_default() += site.live.blocks;
        }
        // A library and a binary can have one name, and so can their tests.
        for (key, blocks) in of_test {
            let most = all.entry(key).or_default();
            *most = blocks.max(*most);
        }
    }
    Ok(all)
}

/// A function outlasts edits, which a line number does not. A doctest's name has such a number.
fn pattern(function: &str) -> String {
    if function.contains("_doctest_") {
        let mut parts = function.split(|c: char| c.is_ascii_digit());
        format!(
            "^{}$",
            parts
                .join("*")
                .chars()
                .dedup_by(|a, b| (*a, *b) == ('*', '*'))
                .join("")
        )
    } else {
        format!("^{function}$")
    }
}

/// Keeps all lines and their order. One for the same test and pattern is replaced if it allows less.
fn merged(old: &str, accepted: &[Accepted]) -> String {
    let mut lines: Vec<_> = old
        .lines()
        .map(|line| (Accepted::in_line(line), line.to_owned()))
        .collect();
    for new in accepted {
        let is_same = |old: &Accepted| old.test == new.test && old.pattern == new.pattern;
        let allowed = |line: &Accepted| line.max_blocks.unwrap_or(u64::MAX);
        match lines
            .iter_mut()
            .find(|(old, _)| old.as_ref().is_some_and(is_same))
        {
            Some((Some(old), _)) if allowed(old) >= allowed(new) => {}
            Some((_, line)) => {
                let comment = line.find(" #").map_or("", |at| &line[at..]);
                *line = format!("{new}{comment}");
            }
            None => lines.push((None, new.to_string())),
        }
    }
    lines.into_iter().map(|(_, line)| line + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_comments_and_no_line_is_narrowed() {
        let old = "# ours\nleak:a\ntest:t blocks:2 leak:^f$ # see the tracker\ntest:t leak:^g$\n";
        let new = ["^f$", "^g$", "^h$"].map(|pattern| Accepted {
            test: "t".to_owned(),
            max_blocks: Some(3),
            pattern: pattern.to_owned(),
        });
        let expected = old.replace("blocks:2", "blocks:3") + "test:t blocks:3 leak:^h$\n";
        assert_eq!(merged(old, &new), expected);
    }

    #[test]
    fn a_doctests_pattern_survives_its_move_to_another_line() {
        let function = "rust_out::main::_doctest_main_src_lib_rs_120_0";
        let expected = "^rust_out::main::_doctest_main_src_lib_rs_*_*$";
        assert_eq!(pattern(function), expected);
        assert_eq!(pattern("app::utf16"), "^app::utf16$");
    }
}
