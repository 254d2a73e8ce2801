//! How much longer each workload takes under each tool than untracked.

use std::collections::HashMap;
use std::iter;

use super::Measure;
use crate::Result;
use crate::options::Options;
use crate::program::{Profile, Program, Programs};
use crate::report::{Report, Target};
use crate::statistics::{geometric_mean, median};

pub const MEASURE: Measure = Measure {
    name: "slowdown",
    programs: |options| [&[Program::Untracked], &options.tools[..]].concat(),
    run,
};

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    release_rounds: usize,
    dev_rounds: usize,
    /// Built on real crates, and so part of the mean. The others do nothing but allocate.
    pub is_realistic: bool,
}

pub const WORKLOADS: [Workload; 8] = [
    Workload::new("json", 30, 4, true),
    Workload::new("syn", 25, 4, true),
    Workload::new("regex", 400, 80, true),
    Workload::new("store", 40, 12, true),
    Workload::new("tokio", 400, 80, true),
    Workload::new("churn", 100, 20, false),
    Workload::new("churn2", 100, 20, false),
    Workload::new("hold", 10, 10, false),
];

impl Workload {
    const fn new(
        name: &'static str,
        release_rounds: usize,
        dev_rounds: usize,
        is_realistic: bool,
    ) -> Self {
        Self {
            name,
            release_rounds,
            dev_rounds,
            is_realistic,
        }
    }

    /// Where a peer would take many seconds it gets fewer rounds, and so does its baseline.
    pub fn rounds(self, tool: Program, profile: Profile) -> usize {
        let rounds = match profile {
            Profile::Release => self.release_rounds,
            Profile::Dev => self.dev_rounds,
        };
        rounds.div_ceil(match tool {
            Program::Dhat if self.is_realistic => 4,
            Program::Dhat | Program::Heaptrack | Program::Heapscope if !self.is_realistic => 10,
            _ => 1,
        })
    }
}

/// Median seconds.
#[derive(Clone, Copy)]
struct Times {
    untracked: f64,
    tracked: f64,
}

/// By tool and workload.
#[derive(Default)]
struct Results(HashMap<(Program, &'static str), Times>);

impl Results {
    fn slowdown(&self, tool: Program, workload: &str) -> Option<f64> {
        let times = self.0.get(&(tool, workload))?;
        Some(times.tracked / times.untracked)
    }

    /// `None` unless every realistic workload ran.
    fn mean(&self, tool: Program) -> Option<f64> {
        let realistic = WORKLOADS.iter().filter(|workload| workload.is_realistic);
        let slowdowns: Option<Vec<_>> = realistic.map(|w| self.slowdown(tool, w.name)).collect();
        Some(geometric_mean(&slowdowns?))
    }
}

fn run(
    options: &Options,
    programs: &Programs,
    profile: Profile,
    report: &mut Report,
) -> Result<()> {
    let mut results = Results::default();
    for &workload in &options.workloads {
        eprintln!("timing {} ({})", workload.name, profile.name());
        time(workload, options, programs, profile, &mut results)?;
    }
    report.print_table(&table(&results, options, profile));
    judge(&results, options, profile, report);
    Ok(())
}

/// Tools take turns, each just after its baseline, so that a slow spell of the machine hits both.
fn time(
    workload: Workload,
    options: &Options,
    programs: &Programs,
    profile: Profile,
    results: &mut Results,
) -> Result<()> {
    let mut seconds: HashMap<Program, [Vec<f64>; 2]> = HashMap::new();
    for repeat in 0..options.repeats {
        for &tool in &options.tools {
            if tool != Program::Heaplens && repeat >= options.slow_repeats() {
                continue;
            }
            let rounds = options.scaled(workload.rounds(tool, profile));
            let baseline = programs.run(Program::Untracked, profile, workload.name, rounds)?;
            let sample = programs.run(tool, profile, workload.name, rounds)?;
            if sample.checksum != baseline.checksum {
                return Err(format!("{} changed {}'s result", tool.name(), workload.name).into());
            }
            let [untracked, tracked] = seconds.entry(tool).or_default();
            untracked.push(baseline.elapsed.as_secs_f64());
            tracked.push(sample.elapsed.as_secs_f64());
        }
    }
    for (tool, seconds) in seconds {
        let [untracked, tracked] = seconds.map(|times| median(&times));
        results
            .0
            .insert((tool, workload.name), Times { untracked, tracked });
    }
    Ok(())
}

fn table(results: &Results, options: &Options, profile: Profile) -> Vec<Vec<String>> {
    let row = |title: &str, cell: &dyn Fn(&'static str) -> String, last: String| -> Vec<String> {
        let cells = options.workloads.iter().map(|workload| cell(workload.name));
        iter::once(title.into())
            .chain(cells)
            .chain([last])
            .collect()
    };
    let ratio = |value: Option<f64>| value.map_or(String::new(), |value| format!("{value:.2}x"));
    let baseline = |name| {
        format!(
            "{:.0} ms",
            results.0[&(options.tools[0], name)].untracked * 1e3
        )
    };

    let title = format!("Slowdown, {}", profile.name());
    let mut rows = vec![
        row(&title, &String::from, "mean of json to tokio".into()),
        row(Program::Untracked.name(), &baseline, String::new()),
    ];
    for &tool in &options.tools {
        let slowdown = |name| ratio(results.slowdown(tool, name));
        rows.push(row(tool.name(), &slowdown, ratio(results.mean(tool))));
    }
    rows
}

fn judge(results: &Results, options: &Options, profile: Profile, report: &mut Report) {
    let ours = |workload| results.slowdown(Program::Heaplens, workload);
    if let Some(mean) = results.mean(Program::Heaplens) {
        let (limit, limit_of_each) = match profile {
            Profile::Release => (1.25, 1.5),
            Profile::Dev => (1.35, 1.8),
        };
        let measure = format!("geometric mean slowdown, {}", profile.name());
        report.judge(Target::at_most(measure, limit, mean, "x"));
        let realistic = WORKLOADS.iter().filter(|workload| workload.is_realistic);
        let worst = realistic
            .filter_map(|workload| ours(workload.name))
            .fold(0.0, f64::max);
        let measure = format!("worst slowdown of a realistic workload, {}", profile.name());
        report.judge(Target::at_most(measure, limit_of_each, worst, "x"));
    }
    if let (Some(one), Some(two)) = (ours("churn"), ours("churn2")) {
        let measure = format!("slowdown of churn2 over that of churn, {}", profile.name());
        report.judge(Target::at_most(measure, 1.25, two / one, ""));
    }
    for &peer in options
        .tools
        .iter()
        .filter(|&&tool| tool != Program::Heaplens)
    {
        let lead = |w: &Workload| Some((results.slowdown(peer, w.name)? / ours(w.name)?, w.name));
        let leads = options.workloads.iter().filter_map(lead);
        if let Some((lead, closest)) = leads.min_by(|a, b| a.0.total_cmp(&b.0)) {
            report.judge(Target {
                measure: format!("speed against {}, {}", peer.name(), profile.name()),
                limit: "faster on each workload".into(),
                measured: format!("at least {lead:.2}x as fast ({closest})"),
                is_met: lead > 1.0,
            });
        }
    }
}
