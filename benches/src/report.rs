//! Markdown output: each measure's table as it finishes, then every target with its verdict.

use std::process::Command;
use std::{env, fs, thread};

use crate::options::Options;

pub struct Report {
    targets: Vec<Target>,
    is_full_size: bool,
}

/// A measured figure beside the limit that it should keep.
pub struct Target {
    pub measure: String,
    pub limit: String,
    pub measured: String,
    pub is_met: bool,
}

impl Target {
    pub fn at_most(measure: String, limit: f64, measured: f64, unit: &str) -> Self {
        Self {
            measure,
            limit: format!("{limit}{unit} or less"),
            measured: format!("{measured:.2}{unit}"),
            is_met: measured <= limit,
        }
    }
}

impl Report {
    /// Prints the conditions that the figures depend on.
    pub fn start(options: &Options) -> Self {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let processor = processor().unwrap_or_else(|| env::consts::ARCH.into());
        let compiler = compiler().unwrap_or_else(|| "unknown rustc".into());
        println!("{processor}, {cores} cores, {compiler}.");
        let (repeats, slow) = (options.repeats, options.slow_repeats());
        println!("Medians of {repeats} interleaved runs; of {slow} for peers and references.");
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            if name.ends_with("RUSTFLAGS") || name.starts_with("CARGO_PROFILE_") {
                println!("Not a plain build: `{name}={}`.", value.display());
            }
        }
        Self {
            targets: Vec::new(),
            is_full_size: options.scale >= 1.0,
        }
    }

    /// The first row is the heading.
    pub fn print_table(&self, rows: &[Vec<String>]) {
        println!();
        for (index, row) in rows.iter().enumerate() {
            println!("| {} |", row.join(" | "));
            if index == 0 {
                println!("|{}", "---|".repeat(row.len()));
            }
        }
    }

    pub fn judge(&mut self, target: Target) {
        self.targets.push(target);
    }

    pub fn missed_a_target(&self) -> bool {
        self.is_full_size && self.targets.iter().any(|target| !target.is_met)
    }

    pub fn print_targets(&self) {
        let mut rows = vec![
            ["Measure", "Target", "Measured", "Verdict"]
                .map(String::from)
                .into(),
        ];
        for Target {
            measure,
            limit,
            measured,
            is_met,
        } in &self.targets
        {
            let verdict = match (self.is_full_size, is_met) {
                (false, _) => "not judged at this scale",
                (true, true) => "met",
                (true, false) => "**missed**",
            };
            rows.push([measure, limit, measured, verdict].map(String::from).into());
        }
        if !self.targets.is_empty() {
            self.print_table(&rows);
        }
    }
}

fn processor() -> Option<String> {
    let info = fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(": ")?.1.into())
}

fn compiler() -> Option<String> {
    let output = Command::new("rustc").arg("--version").output().ok()?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}
