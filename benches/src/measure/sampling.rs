//! What a paused and a sampling tracker cost, and how far a sample's top sites are off.
//! jemalloc's profiler is measured against jemalloc itself, if that is installed.

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::{geometric_mean, median};

pub const MEASURE: Measure = Measure {
    name: "sampling",
    programs: |_| {
        vec![
            Program::Untracked,
            Program::Paused,
            Program::Sampled,
            Program::SamplingError,
            Program::Jemalloc,
            Program::JemallocSampled,
        ]
    },
    run,
};

/// The differences are small, so it takes many runs, each beside its own baseline.
const RUNS_PER_REPEAT: usize = 3;

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    if profile == Profile::Dev {
        return Ok(());
    }
    let mut rows = vec![
        [
            "Sampling, release",
            "paused",
            "every 512 KiB",
            "error of top sites",
            Program::JemallocSampled.name(),
        ]
        .map(String::from)
        .to_vec(),
    ];
    let (mut slowdowns, mut worst_error) = ([Vec::new(), Vec::new()], 0f64);
    for workload in options
        .workloads
        .iter()
        .filter(|workload| workload.is_realistic)
    {
        eprintln!("timing {} (sampling)", workload.name);
        let rounds = options.scaled(workload.rounds(Program::Heaplens, profile));
        let run = |program, rounds| programs.run(program, profile, workload.name, rounds);
        let mut ratios = [Vec::new(), Vec::new()];
        for turn in 0..options.repeats * RUNS_PER_REPEAT {
            // Each takes each place in the order.
            let mut seconds = [0.0; 3];
            for at in [turn, turn + 1, turn + 2].map(|place| place % 3) {
                let program = [Program::Untracked, Program::Paused, Program::Sampled][at];
                seconds[at] = run(program, rounds)?.elapsed.as_secs_f64();
            }
            ratios[0].push(seconds[1] / seconds[0]);
            ratios[1].push(seconds[2] / seconds[0]);
        }
        let [paused, sampled] = ratios.map(|ratios| median(&ratios));
        let mut of_peer = Vec::new();
        for _ in (0..options.repeats).filter(|_| Program::Jemalloc.is_available()) {
            let baseline = run(Program::Jemalloc, rounds)?.elapsed;
            of_peer.push(
                run(Program::JemallocSampled, rounds)?
                    .elapsed
                    .div_duration_f64(baseline),
            );
        }
        let error = run(Program::SamplingError, rounds)?.checksum as f64 / 10.0;
        rows.push(vec![
            workload.name.into(),
            format!("{paused:.3}x"),
            format!("{sampled:.3}x"),
            format!("{error:.1}%"),
            match of_peer[..] {
                [] => "not installed".into(),
                _ => format!("{:.3}x", median(&of_peer)),
            },
        ]);
        slowdowns[0].push(paused);
        slowdowns[1].push(sampled);
        worst_error = worst_error.max(error);
    }
    if rows.len() > 1 {
        report.print_table(&rows);
        let [paused, sampled] = slowdowns.map(|slowdowns| geometric_mean(&slowdowns));
        report.judge(Target::at_most(
            "mean slowdown when paused".into(),
            1.03,
            paused,
            "x",
        ));
        report.judge(Target::at_most(
            "mean slowdown when sampling".into(),
            1.05,
            sampled,
            "x",
        ));
        report.judge(Target::at_most(
            "largest error of a top site".into(),
            10.0,
            worst_error,
            "%",
        ));
    }
    Ok(())
}
