//! What each thread costs, among few and among many that all run at once.

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::median;

pub const MEASURE: Measure = Measure {
    name: "threads",
    programs: |_| vec![Program::ThreadsUntracked, Program::ThreadsTracked],
    run,
};

const COUNTS: [usize; 5] = [1, 10, 100, 1000, 10_000];
/// The index of the least count at which the cost of the first thread is spread thin.
const FEW: usize = 2;

const RUNS: [(&str, Program, &str); 3] = [
    ("System", Program::ThreadsUntracked, "plain"),
    ("heaplens", Program::ThreadsTracked, "plain"),
    ("heaplens in a scope", Program::ThreadsTracked, "scoped"),
];

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let counts = COUNTS.map(|count| options.scaled(count));
    let mut micros = RUNS.map(|_| COUNTS.map(|_| Vec::new()));
    for _ in 0..options.repeats {
        for (column, threads) in counts.into_iter().enumerate() {
            for ((_, program, place), times) in RUNS.into_iter().zip(&mut micros) {
                let sample = programs.run(program, profile, place, threads)?;
                times[column].push(sample.elapsed.as_secs_f64() * 1e6 / threads as f64);
            }
        }
    }
    let [untracked, tracked @ ..] = micros.map(|row| row.map(|times| median(&times)));
    let row = |name: &str, cells: [String; COUNTS.len()]| {
        [name.into()].into_iter().chain(cells).collect::<Vec<_>>()
    };
    let profile = profile.name();
    let heading = format!("Processor time for each thread, {profile}");
    let mut rows = vec![
        row(&heading, counts.map(|count| count.to_string())),
        row(RUNS[0].0, untracked.map(|micros| format!("{micros:.0} µs"))),
    ];
    for ((name, ..), times) in RUNS[1..].iter().zip(tracked) {
        let ratios = std::array::from_fn(|at| times[at] / untracked[at]);
        rows.push(row(name, ratios.map(|ratio| format!("{ratio:.2}x"))));
        let worst = ratios[FEW + 1..].iter().copied().fold(0.0, f64::max);
        let few = counts[FEW];
        let measure =
            format!("{name}: worst ratio among more threads over that among {few}, {profile}");
        report.judge(Target::at_most(measure, 1.5, worst / ratios[FEW], "x"));
    }
    report.print_table(&rows);
    Ok(())
}
