//! What a live block's record costs: the peak resident size of `hold`, tracked less untracked.
//!
//! Tables grow in steps, so one size could be lucky; the sizes here span a doubling. The
//! recorder's fixed cost, and both copies of a table while it grows, count against it.

use workloads::BLOCKS_PER_HOLD_ROUND;

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::mean;

pub const MEASURE: Measure = Measure {
    name: "memory",
    programs: |_| vec![Program::Untracked, Program::Heaplens],
    run,
};

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let mut heading = vec![format!("Live blocks, {}", profile.name())];
    let mut row = vec!["extra bytes per block".to_string()];
    let mut costs = Vec::new();
    for rounds in (10..=20).map(|rounds| options.scaled(rounds)) {
        let peak = |program| -> Result<f64> {
            let sample = programs.run(program, profile, "hold", rounds)?;
            Ok(sample.peak_resident.ok_or("measuring memory needs Linux")? as f64)
        };
        let blocks = (rounds * BLOCKS_PER_HOLD_ROUND) as f64;
        let cost = (peak(Program::Heaplens)? - peak(Program::Untracked)?) / blocks;
        heading.push(format!("{:.1}M", blocks / 1e6));
        row.push(format!("{cost:.1}"));
        costs.push(cost);
    }
    report.print_table(&[heading, row]);
    let measure = format!("extra memory per live block, {}", profile.name());
    report.judge(Target::at_most(measure, 24.0, mean(&costs), " B"));
    Ok(())
}
