//! How long a snapshot takes before names are resolved, beside untracked `hold` of as many blocks.

use workloads::BLOCKS_PER_HOLD_ROUND;

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::median;

pub const MEASURE: Measure = Measure {
    name: "snapshot",
    programs: |_| vec![Program::Untracked, Program::TimedSnapshot],
    run,
};

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let small_rounds = options.scaled(10);
    let large_rounds = small_rounds * 10;
    let runs = [
        (Program::Untracked, small_rounds),
        (Program::TimedSnapshot, small_rounds),
        (Program::TimedSnapshot, large_rounds),
    ];
    let mut milliseconds = runs.map(|_| Vec::new());
    for _ in 0..options.repeats {
        for ((program, rounds), times) in runs.into_iter().zip(&mut milliseconds) {
            let sample = programs.run(program, profile, "hold", rounds)?;
            times.push(sample.elapsed.as_secs_f64() * 1e3);
        }
    }
    let [hold, small, large] = milliseconds.map(|times| median(&times));

    let count = |rounds| format!("{}M", (rounds * BLOCKS_PER_HOLD_ROUND) as f64 / 1e6);
    let (few, many, profile) = (count(small_rounds), count(large_rounds), profile.name());
    let row = |name: String, time: f64| vec![name, format!("{time:.1} ms")];
    report.print_table(&[
        vec![format!("Snapshot, {profile}"), "time".into()],
        row(format!("untracked `hold` of {few} blocks"), hold),
        row(format!("snapshot of {few} blocks"), small),
        row(format!("snapshot of {many} blocks"), large),
    ]);
    let measure = format!("snapshot of {few} blocks over untracked `hold`, {profile}");
    report.judge(Target::at_most(measure, 3.0, small / hold, "x"));
    let measure = format!("snapshot of {many} blocks over that of {few}, {profile}");
    report.judge(Target::at_most(measure, 12.0, large / small, "x"));
    Ok(())
}
