//! What a marked pool's take and give cost, beside a tracked allocation and free.

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::median;

pub const MEASURE: Measure = Measure {
    name: "marks",
    programs: |_| vec![Program::MarksTracked, Program::MarksUntracked],
    run,
};

const RUNS: [(&str, Program, &str); 4] = [
    (
        "tracked allocation and free",
        Program::MarksTracked,
        "allocated",
    ),
    ("marked take and give", Program::MarksTracked, "marked"),
    (
        "the same with no tracker",
        Program::MarksUntracked,
        "marked",
    ),
    (
        "the same pool with no marks",
        Program::MarksUntracked,
        "unmarked",
    ),
];

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let rounds = options.scaled(match profile {
        Profile::Release => 10_000_000,
        Profile::Dev => 2_000_000,
    });
    let mut nanos = RUNS.map(|_| Vec::new());
    for _ in 0..options.repeats {
        for ((_, program, step), times) in RUNS.into_iter().zip(&mut nanos) {
            let sample = programs.run(program, profile, step, rounds)?;
            times.push(sample.elapsed.as_secs_f64() * 1e9 / rounds as f64);
        }
    }
    let (nanos, profile) = (nanos.map(|times| median(&times)), profile.name());
    let mut rows = vec![vec![format!("Marks, {profile}"), "time".into()]];
    rows.extend(
        RUNS.iter()
            .zip(nanos)
            .map(|(run, time)| vec![run.0.into(), format!("{time:.1} ns")]),
    );
    report.print_table(&rows);

    let [allocated, marked, idle, unmarked] = nanos;
    let measure = format!("what marks add, over a tracked allocation and free, {profile}");
    report.judge(Target::at_most(
        measure,
        1.0,
        (marked - unmarked) / allocated,
        "x",
    ));
    let measure = format!("what marks add with no tracker, over the same, {profile}");
    report.judge(Target::at_most(
        measure,
        0.05,
        (idle - unmarked) / allocated,
        "x",
    ));
    Ok(())
}
