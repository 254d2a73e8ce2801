//! `cargo heaplens watch`

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use heaplens::__private::parse_duration;

use super::diagnose;
use crate::exit::Exit;
use crate::interrupts::Interrupts;
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::watch::Watcher;
use crate::{diagnosis, files};

/// How soon an interrupt is noticed.
const TICK: Duration = Duration::from_millis(50);

/// Log the counters of any process until it exits, and then diagnose them
#[derive(Args)]
#[command(
    after_help = "The process needs no tracker, and is not disturbed. Ctrl-C ends the watch.

Examples:
  cargo heaplens watch 4242 -o logs
  cargo heaplens watch $(pidof shop) -o logs --for 8h --interval 10s"
)]
pub struct Watch {
    /// The process
    #[arg(value_name = "PID")]
    process_id: u32,
    /// The folder for the timeline
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The time between samples [default: 100ms at first, and up to 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    interval: Option<Duration>,
    /// Stop after this time
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    time: Option<Duration>,
    /// Print the diagnosis as JSON
    #[arg(long)]
    json: bool,
}

impl Watch {
    pub fn run(self) -> Result<Exit> {
        let interrupts = Interrupts::catch()?;
        let mut watch = Watcher::start(self.process_id, &self.output, self.interval)?;
        let path = watch.path().to_owned();
        let what = format!("process {}", self.process_id);
        output::status("Watching", format_args!("{what} into {}", shown(&path)));
        let sample = || self.sample(&mut watch, &interrupts);
        let why = Progress::new("Sampling", 1).step("Ctrl-C ends the watch", sample)?;
        drop((watch, interrupts));
        output::status("Finished", format_args!("{what} {why}"));

        let diagnoses = diagnosis::diagnose(&[files::load_timeline(&path)?]);
        diagnose::print(&diagnoses, self.json)?;
        Ok(diagnose::exit(&diagnoses))
    }

    /// Returns how it ended.
    fn sample(&self, watch: &mut Watcher, interrupts: &Interrupts) -> Result<&'static str> {
        let start = Instant::now();
        while watch.sample()? {
            let (sampled, pause) = (Instant::now(), watch.pause());
            loop {
                let is_late = self.time.is_some_and(|time| start.elapsed() >= time);
                if is_late || interrupts.take().is_some() {
                    return Ok("is no longer watched");
                }
                match pause.checked_sub(sampled.elapsed()) {
                    Some(left) => thread::sleep(left.min(TICK)),
                    None => break,
                }
            }
        }
        Ok("has exited")
    }
}
