//! What a `#[heaplens::test]` costs beside a `#[test]`, harness included.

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

const FAILING: &str = "loses";
/// Half of the 53 MB by which the first release grew a small test program.
const MAX_GROWTH_MEGABYTES: f64 = 26.5;

fn run(options: &Options, _: &Programs, profile: Profile, report: &mut Report) -> Result<()> {
    let untracked = build("untracked-suite", profile)?;
    let tracked = build("tracked-suite", profile)?;
    let kinds = [
        (&untracked, "plain"),
        (&tracked, "plain"),
        (&tracked, "watched"),
    ];
    let name = profile.name();
    let heading = [
        &format!("One test, {name}"),
        "`#[test]`, no tracker",
        "`#[test]`",
        "`#[heaplens::test]`",
    ];
    let mut rows = vec![heading.map(String::from).into()];
    let rounds = options.scaled(10);
    let millions = (rounds * BLOCKS_PER_HOLD_ROUND) as f64 / 1e6;
    for (title, group, rounds) in [
        ("empty", "empty", 0),
        (
            &format!("empty, {millions}M other blocks live"),
            "empty",
            rounds,
        ),
        ("should panic", "panics", 0),
    ] {
        let mut microseconds = kinds.map(|_| Vec::new());
        for _ in 0..options.repeats {
            for ((suite, module), times) in kinds.into_iter().zip(&mut microseconds) {
                times.push(time(suite, &format!("{module}::{group}::"), rounds)?);
            }
        }
        let medians = microseconds.map(|times| median(&times));
        let measure = format!("`#[heaplens::test]` over `#[test]`, {title}, {name}");
        report.judge(Target::at_most(measure, 2.0, medians[2] / medians[1], "x"));
        let times = medians.map(|time| format!("{time:.0} µs"));
        rows.push([title.into()].into_iter().chain(times).collect());
    }
    report.print_table(&rows);

    let failures = (0..options.slow_repeats()).map(|_| time(&tracked, FAILING, 0));
    let millis = median(&failures.collect::<Result<Vec<_>>>()?) / 1e3;
    let measure = format!("each further failing test, {name}");
    report.judge(Target::at_most(measure, 50.0, millis, " ms"));
    if profile == Profile::Dev {
        let growth = (tracked.metadata()?.len() - untracked.metadata()?.len()) as f64 / 1e6;
        let measure = "growth of a test program's file, dev".into();
        report.judge(Target::at_most(
            measure,
            MAX_GROWTH_MEGABYTES,
            growth,
            " MB",
        ));
    }
    Ok(())
}

/// Microseconds for each test that has `filter` in its name.
fn time(suite: &Path, filter: &str, rounds: usize) -> Result<f64> {
    let output = Command::new(suite)
        .args(["--test-threads=1", "--show-output", "_stopwatch", filter])
        .env("HELD_ROUNDS", rounds.to_string())
        .env("RUST_BACKTRACE", "0")
        .output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let results = text
        .lines()
        .filter(|line| line.starts_with("test ") && line.contains(filter));
    let timed: Vec<_> = results.filter(|line| line.contains("::")).collect();
    let expected = if filter == FAILING { "FAILED" } else { "ok" };
    match Sample::find(&text) {
        Some(sample) if !timed.is_empty() && timed.iter().all(|line| line.ends_with(expected)) => {
            Ok(sample.elapsed.as_secs_f64() * 1e6 / timed.len() as f64)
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
