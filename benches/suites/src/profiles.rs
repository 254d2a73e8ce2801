//! Compares the peak and the churn of published programs with those of DHAT and heaptrack.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process::{self, output_of};
use crate::suites::{Suite, untouched};

const MAX_DIFFERENCE: f64 = 0.02;
const FIGURES: [&str; 5] = [
    "bytes at the peak",
    "blocks at the peak",
    "bytes allocated",
    "allocations",
    "temporaries",
];

/// A program is named as its package is, and gets `options` and then the file that `input` writes.
struct Program {
    package: Suite,
    options: &'static [&'static str],
    input: fn(usize) -> String,
    lines: usize,
}

const PROGRAMS: [Program; 3] = [
    Program {
        package: untouched("pulldown-cmark", &["pulldown-cmark@0.13.6"]),
        options: &["--enable-tables"],
        input: |n| {
            format!(
                "# Part {n}\n\n[link {n}][r{n}] [a](/b\\_{n} \"&amp; a title\") *and* `code`\n\n|a|b|\n|-|-|\n|{n}|x|\n\n[r{n}]: /{n}\n\n"
            )
        },
        lines: 3000,
    },
    Program {
        package: untouched("toml2json", &["toml2json@1.3.2"]),
        options: &[],
        input: |n| format!("[part{n}]\nname = \"part\\t{n}\"\nsizes = [{n}, 2, 3, 4, 5]\n"),
        lines: 3000,
    },
    Program {
        package: untouched("grex", &["grex@1.4.6"]),
        options: &["--file"],
        input: |n| format!("part-{}\n", n * 7919 % 10_000),
        lines: 100,
    },
];

/// Returns whether all figures agree.
pub fn compare(heaplens: &Path, work: &Path) -> Result<bool> {
    println!(
        "| Program | Figure | heaplens | DHAT or heaptrack | Difference |\n|---|---|--:|--:|--:|"
    );
    let mut has_passed = true;
    for program in PROGRAMS {
        let name = program.package.name;
        let pairs = program.measure(heaplens, &program.package.fetch(work)?);
        for (figure, (ours, theirs)) in FIGURES.iter().zip(pairs.context(name)?) {
            let difference = ours as f64 / theirs as f64 - 1.0;
            let percent = difference * 100.0;
            println!("| {name} | {figure} | {ours} | {theirs} | {percent:+.2}% |");
            has_passed &= difference.abs() <= MAX_DIFFERENCE;
        }
    }
    Ok(has_passed)
}

impl Program {
    /// Each of `FIGURES`: ours, and the other tool's. Builds are dev builds, in which the optimiser
    /// removes no allocation.
    fn measure(&self, heaplens: &Path, folder: &Path) -> Result<Vec<(u64, u64)>> {
        let name = self.package.name;
        fs::write(
            folder.join("input"),
            String::from_iter((0..self.lines).map(self.input)),
        )?;
        let command = |program: &Path, arguments: &[&str], has_input: bool| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(folder);
            if has_input {
                command.args(self.options).arg("input");
            }
            command.env_remove("CARGO_TARGET_DIR");
            command
        };
        let run = |program: &Path, arguments: &[&str], has_input| {
            output_of(&mut command(program, arguments, has_input))
        };

        run(heaplens, &["run", "-o", "logs", "--bin", name, "--"], true)?;
        let total = |view| -> Result<Value> {
            let text = run(heaplens, &["show", "logs", "--json", "--view", view], false)?;
            Ok(serde_json::from_str::<Value>(&text)?["total"].take())
        };
        let (peak, churn) = (total("peak")?, total("churn")?);
        let ours = [
            &peak["bytes"],
            &peak["blocks"],
            &churn["allocated_bytes"],
            &churn["allocations"],
            &churn["temporary_allocations"],
        ];

        run("cargo".as_ref(), &["build", "--bin", name], false)?;
        let plain = format!("target/debug/{name}");
        run(
            "valgrind".as_ref(),
            &["--tool=dhat", "--dhat-out-file=dhat.json", &plain],
            true,
        )?;
        let dhat: Value = serde_json::from_slice(&fs::read(folder.join("dhat.json"))?)?;
        let points = dhat["pps"].as_array().context("DHAT has no points")?;
        let sum = |key| points.iter().flat_map(|point| point[key].as_u64()).sum();

        // `heaptrack_print` has a higher count than this, which the recording prints.
        let mut heaptrack = command("heaptrack".as_ref(), &["-o", "heaptrack", &plain], true);
        let log = String::from_utf8(process::run(&mut heaptrack)?.stderr)?;
        let mut lines = log.lines().map(str::trim);
        let count = lines.find_map(|line| line.strip_prefix("temporary allocations:"));
        let temporaries = count
            .context("heaptrack printed no count")?
            .trim()
            .parse()?;

        let theirs = ["gb", "gbk", "tb", "tbk"]
            .map(sum)
            .into_iter()
            .chain([temporaries]);
        Ok(ours
            .iter()
            .map(|it| it.as_u64().unwrap_or(0))
            .zip(theirs)
            .collect())
    }
}
