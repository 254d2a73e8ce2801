//! What a passing `#[heaplens::test]` costs beside an empty `#[test]`, harness included.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use workloads::BLOCKS_PER_HOLD_ROUND;
use workloads::subject::Sample;

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Programs};
use crate::report::{Report, Target};
use crate::statistics::median;

pub const MEASURE: Measure = Measure {
    name: "test",
    programs: |_| Vec::new(),
    run,
};

/// In each module of a suite.
const TESTS: usize = 512;

fn run(options: &Options, _: &Programs, profile: Profile, report: &mut Report) -> Result<()> {
    let untracked = build("untracked-suite", profile)?;
    let tracked = build("tracked-suite", profile)?;
    let kinds = [
        (&untracked, "plain::"),
        (&tracked, "plain::"),
        (&tracked, "watched::"),
    ];
    let profile = profile.name();
    let heading = [
        &format!("One empty test, {profile}"),
        "`#[test]`, no tracker",
        "`#[test]`",
        "`#[heaplens::test]`",
    ];
    let mut rows = vec![heading.map(String::from).into()];
    for rounds in [0, options.scaled(10)] {
        let mut microseconds = kinds.map(|_| Vec::new());
        for _ in 0..options.repeats {
            for ((suite, module), times) in kinds.into_iter().zip(&mut microseconds) {
                times.push(time(suite, module, rounds)?);
            }
        }
        let medians = microseconds.map(|times| median(&times));
        let live = format!(
            "{}M other blocks live",
            (rounds * BLOCKS_PER_HOLD_ROUND) as f64 / 1e6
        );
        let measure = format!("`#[heaplens::test]` over `#[test]`, {live}, {profile}");
        report.judge(Target::at_most(measure, 2.0, medians[2] / medians[1], "x"));
        let times = medians.map(|time| format!("{time:.0} µs"));
        rows.push([live].into_iter().chain(times).collect());
    }
    report.print_table(&rows);
    Ok(())
}

/// Microseconds for each test of `module`.
fn time(suite: &Path, module: &str, rounds: usize) -> Result<f64> {
    let output = Command::new(suite)
        .args([
            "--test-threads=1",
            "--show-output",
            "--quiet",
            "_stopwatch",
            module,
        ])
        .env("HELD_ROUNDS", rounds.to_string())
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    match Sample::find(&text) {
        Some(sample) if text.contains(&format!("ok. {} passed", TESTS + 2)) => {
            Ok(sample.elapsed.as_secs_f64() * 1e6 / TESTS as f64)
        }
        _ => Err(format!("{} failed\n{text}", suite.display()).into()),
    }
}

fn build(suite: &str, profile: Profile) -> Result<PathBuf> {
    eprintln!("building {suite} ({})", profile.name());
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([
            "test",
            "--quiet",
            "--no-run",
            "--message-format=json-render-diagnostics",
        ])
        .args(["--profile", profile.name(), "--test", suite])
        .stderr(Stdio::inherit())
        .output()?;
    let messages = String::from_utf8(output.stdout)?;
    let of_suite = |line: &&str| line.contains(&format!("\"name\":\"{suite}\""));
    let path = messages.lines().filter(of_suite).find_map(|line| {
        let (_, rest) = line.split_once("\"executable\":\"")?;
        Some(rest.split_once('"')?.0.replace("\\\\", "\\").into())
    });
    path.ok_or_else(|| format!("could not build {suite}").into())
}
