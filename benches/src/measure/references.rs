//! What a capture with references costs: the pause, the time up to the printed report, and memory.

use workloads::BLOCKS_PER_HOLD_ROUND;

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::median;

pub const MEASURE: Measure = Measure {
    name: "references",
    programs: |_| vec![Program::Untracked, Program::TimedReferences],
    run,
};

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let heading = format!("References, {}", profile.name());
    let heading = [
        &*heading,
        "untracked `hold`",
        "pause",
        "capture and analysis",
        "peak memory",
    ];
    let (mut rows, mut costs) = (vec![heading.map(String::from).into()], Vec::new());
    for rounds in [options.scaled(10), options.scaled(10) * 10] {
        let mut figures: [Vec<f64>; 4] = Default::default();
        for _ in 0..options.slow_repeats() {
            let hold = programs.run(Program::Untracked, profile, "hold", rounds)?;
            let traced = programs.run(Program::TimedReferences, profile, "hold", rounds)?;
            figures[0].push(hold.elapsed.as_secs_f64() * 1e3);
            figures[1].push(traced.checksum as f64 / 1e6);
            figures[2].push(traced.elapsed.as_secs_f64() * 1e3);
            figures[3]
                .push(traced.peak_resident.ok_or("measuring memory needs Linux")? as f64 / 1e6);
        }
        let [hold, pause, time, peak] = figures.map(|values| median(&values));
        let blocks = format!("{}M blocks", (rounds * BLOCKS_PER_HOLD_ROUND) as f64 / 1e6);
        let measure = format!(
            "pause at {blocks} over untracked `hold`, {}",
            profile.name()
        );
        report.judge(Target::at_most(measure, 0.25, pause / hold, "x"));
        let mut row = vec![blocks.clone()];
        row.extend([hold, pause, time].map(|time| format!("{time:.1} ms")));
        row.push(format!("{peak:.0} MB"));
        rows.push(row);
        costs.push((blocks, [time, peak]));
    }
    report.print_table(&rows);
    let ((few, small), (many, large)) = (&costs[0], &costs[1]);
    if profile == Profile::Release {
        for (at, (limit, unit)) in [(400.0, " ms"), (150.0, " MB")].into_iter().enumerate() {
            let measure = format!("references at {few}, release");
            report.judge(Target::at_most(measure, limit, small[at], unit));
        }
    }
    for (at, cost) in ["time", "peak memory"].into_iter().enumerate() {
        let measure = format!(
            "{cost} of references at {many} over that at {few}, {}",
            profile.name()
        );
        report.judge(Target::at_most(measure, 12.0, large[at] / small[at], "x"));
    }
    Ok(())
}
