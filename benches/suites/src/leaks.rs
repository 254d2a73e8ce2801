//! Runs the test suites of published crates under `cargo heaplens test` and under Valgrind.
//!
//! It fails if heaplens misses a test that Valgrind names, names another that does not run a planted
//! leak, or takes more than a third of the time in all.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::{output_of, run, timed};
use crate::suites::SUITES;
use crate::valgrind;

const MIN_SPEEDUP: f64 = 3.0;
const WITH_BACKTRACES: [(&str, &str); 2] = [("RUST_BACKTRACE", "1"), ("RUST_TEST_THREADS", "8")];

/// Tests go by `package/target/test`.
#[derive(Default)]
struct Row {
    checked: u64,
    by_heaplens: BTreeSet<String>,
    by_valgrind: BTreeSet<String>,
    /// Those that only heaplens names, and that do run the planted leak.
    missed_by_valgrind: BTreeSet<String>,
    /// What failed in another way, or was not checked.
    problems: Vec<String>,
    /// Untracked, under heaplens and under Valgrind, and the first two `WITH_BACKTRACES`. Without building.
    seconds: [f64; 5],
}

/// `names` picks suites. Returns whether it has passed.
pub fn compare(heaplens: &Path, work: &Path, names: &[String]) -> Result<bool> {
    for name in names {
        ensure!(
            SUITES.iter().any(|suite| suite.name == name),
            "no suite is named {name}"
        );
    }

    println!(
        "| Suite | Tests | heaplens names | Valgrind names | Untracked | heaplens | Valgrind \
         | Untracked, with backtraces | heaplens, with backtraces |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    let mut total = Row::default();
    for suite in SUITES {
        if names.is_empty() || names.iter().any(|name| name == suite.name) {
            let row = measure(heaplens, &suite.fetch(work)?).context(suite.name)?;
            row.print(suite.name);
            total.add(row, suite.name);
        }
    }
    total.print("all");

    for test in &total.missed_by_valgrind {
        println!("Valgrind misses {test}, which runs the planted leak");
    }
    let leaking = &total.by_valgrind | &total.missed_by_valgrind;
    for (tool, found, other) in [
        ("heaplens", &total.by_heaplens, &leaking),
        ("Valgrind", &total.by_valgrind, &total.by_heaplens),
    ] {
        let only = found.difference(other);
        total
            .problems
            .extend(only.map(|test| format!("only {tool} names {test}")));
    }
    let speedup = total.seconds[2] / total.seconds[1];
    println!("\nheaplens is {speedup:.1} times as fast as Valgrind");
    total
        .problems
        .iter()
        .for_each(|problem| println!("{problem}"));
    Ok(total.problems.is_empty() && speedup >= MIN_SPEEDUP)
}

fn measure(heaplens: &Path, folder: &Path) -> Result<Row> {
    let programs = valgrind::build(folder)?;
    let command = |option| {
        let mut command = Command::new(heaplens);
        command
            .args(["test", "--tests", option])
            .current_dir(folder);
        command.env_remove("CARGO_TARGET_DIR");
        command
    };
    output_of(&mut command("--no-run"))?;

    let time_untracked = |variables| {
        timed(|| (programs.iter()).try_for_each(|program| program.run_untracked(variables)))
    };
    let ((), untracked) = time_untracked(&[])?;
    let ((), untracked_with_backtraces) = time_untracked(&WITH_BACKTRACES)?;
    let (_, ours_with_backtraces) = timed(|| run(command("--json").envs(WITH_BACKTRACES)))?;
    let (output, ours) = timed(|| run(&mut command("--json")))?;
    let (lose, theirs) = timed(|| {
        let verdicts = programs.iter().map(|program| program.loses_memory(&[]));
        verdicts.collect::<Result<Vec<_>>>()
    })?;

    let log = || String::from_utf8_lossy(&output.stderr).into_owned();
    let summary: Value = serde_json::from_slice(&output.stdout).with_context(log)?;
    let list = |key: &str| summary[key].as_array().into_iter().flatten();
    let names = list("failures").filter_map(|failure| failure["name"].as_str());
    let others = list("other_failures").map(|name| format!("{name} failed otherwise"));
    let unchecked = list("not_checked").map(|entry| format!("not checked: {entry}"));
    let mut row = Row {
        checked: summary["checked"].as_u64().unwrap_or(0),
        by_heaplens: names.map(str::to_owned).collect(),
        problems: others.chain(unchecked).collect(),
        seconds: [
            untracked,
            ours,
            theirs,
            untracked_with_backtraces,
            ours_with_backtraces,
        ],
        ..Row::default()
    };
    for (program, loses) in programs.iter().zip(lose) {
        let name = |test: &String| format!("{}/{test}", program.name);
        let tests = program.tests()?.into_iter();
        let (named, rest): (Vec<_>, Vec<_>) =
            tests.partition(|test| row.by_heaplens.contains(&name(test)));
        // Beside other tests, a stale word can hide a loss from Valgrind.
        let mut groups: Vec<_> = named.chunks(1).collect();
        groups.extend(loses.then_some(&rest[..]));
        for group in groups {
            row.by_valgrind
                .extend(program.losing_alone(group)?.iter().map(name));
        }
        for test in &named {
            if !row.by_valgrind.contains(&name(test)) && program.runs_planted_leak(test)? {
                row.missed_by_valgrind.insert(name(test));
            }
        }
    }
    Ok(row)
}

impl Row {
    fn add(&mut self, row: Self, suite: &str) {
        let in_suite = |text: String| format!("{suite}: {text}");
        self.checked += row.checked;
        self.by_heaplens
            .extend(row.by_heaplens.into_iter().map(in_suite));
        self.by_valgrind
            .extend(row.by_valgrind.into_iter().map(in_suite));
        (self.missed_by_valgrind).extend(row.missed_by_valgrind.into_iter().map(in_suite));
        self.problems.extend(row.problems.into_iter().map(in_suite));
        self.seconds = std::array::from_fn(|at| self.seconds[at] + row.seconds[at]);
    }

    fn print(&self, name: &str) {
        let times = self
            .seconds
            .map(|seconds| format!("{seconds:.1} s"))
            .join(" | ");
        println!(
            "| {name} | {} | {} | {} | {times} |",
            self.checked,
            self.by_heaplens.len(),
            self.by_valgrind.len(),
        );
    }
}
