//! The runs of the program: one that notes its calls, and those that measure it.

use std::collections::HashMap;
use std::process::ExitStatus;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use heaplens_inspect::os::linux::units::page_bytes;
use serde::Serialize;

use super::input::Input;
use super::program::Program;
use super::tracer::{self, Trace};
use crate::fault_profile::Faults;
use crate::interrupts::Interrupts;
use crate::output;
use crate::working_set::events::{Consumer, Event, EventKind, Recording, Refused};
use crate::working_set::launch::Launch;

const TICK: Duration = Duration::from_millis(20);

/// The code of one build, in one run.
#[derive(Serialize)]
pub struct Measurement {
    pub code_pages: u64,
    /// Those that hold a function that the run called.
    pub called_pages: u64,
    pub resident_pages: u64,
    /// `None` where perf events are refused, or samples were lost.
    pub code_faults: Option<u64>,
}

pub struct Runs<'a> {
    launch: &'a Launch,
    is_json: bool,
    input: Input,
    interrupts: Interrupts,
    interrupt: Option<i32>,
    has_perf_events: bool,
}

impl<'a> Runs<'a> {
    pub fn new(launch: &'a Launch, is_json: bool) -> Result<Self> {
        Ok(Self {
            launch,
            is_json,
            input: Input::new().context("cannot read standard input")?,
            interrupts: Interrupts::catch()?,
            interrupt: None,
            has_perf_events: true,
        })
    }

    /// The signal that has asked this process to stop, if one has.
    pub fn interrupt(&mut self) -> Option<i32> {
        self.interrupt = self.interrupts.take().or(self.interrupt);
        self.interrupt
    }

    pub fn note_calls(&mut self, program: &Program) -> Result<Trace> {
        self.run(program, true)
    }

    /// There is no measurement if the program has replaced itself with another.
    pub fn measure(
        &mut self,
        program: &Program,
        called: &[&str],
    ) -> Result<(ExitStatus, Option<Measurement>)> {
        let start = || Recording::start(false, FaultsByPage::default());
        let recording = match self.has_perf_events.then(start).transpose() {
            Err(error) if error.is::<Refused>() => {
                output::warning(format_args!("faults are not counted: {error}"));
                self.has_perf_events = false;
                None
            }
            started => started?,
        };
        let trace = self.run(program, false);
        let recorded = recording.map(Recording::finish).transpose()?;
        let Trace { status, code, .. } = trace?;
        let whole = recorded.filter(|(_, lost)| *lost == Faults::default());
        if self.has_perf_events && whole.is_none() {
            output::warning("faults are not counted: samples were lost");
        }
        let measurement = code.map(|(addresses, resident_pages)| Measurement {
            code_pages: program.pages().count() as u64,
            called_pages: program.pages_of(called),
            resident_pages,
            code_faults: whole.map(|(faults, _)| {
                let pages = addresses.start / page_bytes()..addresses.end.div_ceil(page_bytes());
                pages.filter_map(|page| faults.pages.get(&page)).sum()
            }),
        });
        Ok((status, measurement))
    }

    fn run(&mut self, program: &Program, has_breakpoints: bool) -> Result<Trace> {
        let command = self.launch.traced_command(self.is_json);
        let child = self
            .input
            .spawn(command)
            .context("cannot start the program")?;
        let (id, interrupts, interrupt) = (child.id(), &self.interrupts, &mut self.interrupt);
        let (running, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                    *interrupt = interrupts.forward_to(id).or(*interrupt);
                }
            });
            let _running = running;
            tracer::trace(child, program, has_breakpoints)
        })
    }
}

/// Of the first process, since its last `exec`.
#[derive(Default)]
struct FaultsByPage {
    process: Option<u32>,
    pages: HashMap<u64, u64>,
}

impl Consumer for FaultsByPage {
    fn take(&mut self, event: Event) {
        match event.kind {
            _ if *self.process.get_or_insert(event.process) != event.process => {}
            EventKind::Exec => self.pages.clear(),
            EventKind::Fault(sample, _) => {
                *self.pages.entry(sample.address / page_bytes()).or_default() += 1;
            }
            _ => {}
        }
    }
}
