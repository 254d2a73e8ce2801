//! What `cargo heaplens run` adds to the resident memory of an untouched axum service.

use std::path::Path;
use std::process::{Command, Stdio};

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Programs};
use crate::report::{Report, Target};

pub const MEASURE: Measure = Measure {
    name: "service",
    programs: |_| Vec::new(),
    run,
};

const SECONDS: usize = 30;

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    if profile != Profile::Dev {
        return Ok(());
    }
    let megabytes = |launcher: &[&str]| -> Result<[f64; 2]> {
        let mut cargo = Command::new(env!("CARGO"));
        let benches = Path::new(env!("CARGO_MANIFEST_DIR"));
        cargo
            .current_dir(benches)
            .args(launcher)
            .args(["run", "--quiet"]);
        cargo.args(["--manifest-path", "service/Cargo.toml", "--target-dir"]);
        cargo.arg(programs.target().join("service"));
        cargo.args(["--", &options.scaled(SECONDS).to_string()]);
        let text = String::from_utf8(cargo.stderr(Stdio::inherit()).output()?.stdout)?;
        let mut lines = text
            .lines()
            .filter_map(|line| line.strip_prefix("resident "));
        let (usual, peak) = (lines.next().and_then(|line| line.split_once(' ')))
            .ok_or_else(|| format!("{cargo:?} failed\n{text}"))?;
        Ok([usual.parse::<f64>()?, peak.parse()?].map(|kilobytes| kilobytes * 1024.0 / 1e6))
    };
    let untracked = megabytes(&[])?;
    let tracked = megabytes(&[
        "run",
        "--quiet",
        "--package=cargo-heaplens",
        "--",
        "heaplens",
    ])?;
    let row = |title: &str, figures: [f64; 2]| {
        let figures = figures.map(|figure| format!("{figure:.0} MB"));
        [title.into()].into_iter().chain(figures).collect()
    };
    report.print_table(&[
        ["Resident memory of a service, dev", "usual", "peak"]
            .map(String::from)
            .into(),
        row("`cargo run`", untracked),
        row("`cargo heaplens run`", tracked),
    ]);
    let measure = "resident memory that `run` adds to a service, dev".into();
    report.judge(Target::at_most(
        measure,
        30.0,
        tracked[0] - untracked[0],
        " MB",
    ));
    Ok(())
}
