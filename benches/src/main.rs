//! Measures what tracking costs, beside other heap profilers, and judges it against the targets.

mod measure;
mod options;
mod program;
mod report;
mod statistics;

use std::process::ExitCode;

use options::Options;
use program::Programs;
use report::Report;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if arguments
        .iter()
        .any(|word| word == "--help" || word == "-h")
    {
        println!("{}", options::usage());
        return ExitCode::SUCCESS;
    }
    match run(&arguments) {
        Ok(report) if report.missed_a_target() => ExitCode::from(1),
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn run(arguments: &[String]) -> Result<Report> {
    let options = Options::parse(arguments)?;
    // All compiling ends before any timing starts.
    let programs = Programs::build(&options)?;
    let mut report = Report::start(&options);
    for measure in &options.measures {
        for &profile in &options.profiles {
            (measure.run)(&options, &programs, profile, &mut report)?;
        }
    }
    report.print_targets();
    Ok(report)
}
