//! What every measured program shares: it takes `WORKLOAD ROUNDS` and prints one [`Sample`].

use std::fmt;
use std::time::{Duration, Instant};

/// One measurement, as a line that can be found among a profiler's own output.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub elapsed: Duration,
    /// Equal under every tool, or the tool changed what the program computes.
    pub checksum: u64,
    /// The most bytes that were ever resident, where the system tells.
    pub peak_resident: Option<u64>,
}

impl Sample {
    const PREFIX: &str = "sample: ";

    /// A sample of the work done since `start`.
    pub fn since(start: Instant, checksum: u64) -> Self {
        Self {
            elapsed: start.elapsed(),
            checksum,
            peak_resident: peak_resident(),
        }
    }

    /// Finds the sample in a program's output.
    pub fn find(output: &str) -> Option<Self> {
        let line = output.lines().find_map(|l| l.strip_prefix(Self::PREFIX))?;
        let mut numbers = line.split(' ').map_while(|word| word.parse().ok());
        Some(Self {
            elapsed: Duration::from_nanos(numbers.next()?),
            checksum: numbers.next()?,
            peak_resident: numbers.next(),
        })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nanos = self.elapsed.as_nanos();
        write!(f, "{}{nanos} {}", Self::PREFIX, self.checksum)?;
        match self.peak_resident {
            Some(bytes) => write!(f, " {bytes}"),
            None => Ok(()),
        }
    }
}

/// The workload and the rounds named on the command line.
pub fn arguments() -> (String, usize) {
    let mut arguments = std::env::args().skip(1);
    match (arguments.next(), arguments.next().map(|n| n.parse())) {
        (Some(name), Some(Ok(rounds))) if crate::NAMES.contains(&name.as_str()) => (name, rounds),
        _ => {
            eprintln!("usage: {} ROUNDS", crate::NAMES.join("|"));
            std::process::exit(2)
        }
    }
}

/// Times the workload alone: a tool's start-up and the writing of its report are not counted.
pub fn time_workload() {
    let (name, rounds) = arguments();
    let start = Instant::now();
    let checksum = crate::run(&name, rounds).expect("the name was checked");
    println!("{}", Sample::since(start, checksum as u64));
}

fn peak_resident() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|l| l.strip_prefix("VmHWM:"))?;
    let kibibytes: u64 = line.trim().strip_suffix(" kB")?.parse().ok()?;
    Some(kibibytes * 1024)
}
