//! One check, as steps that a blocking or an async caller carries out.

use std::hint::black_box;
use std::panic::Location;
use std::time::Duration;

use heaplens_recorder::record::{self, own_memory};

use super::run::{Next, Run};
use super::{Options, conclusion};
use crate::Report;
use crate::snapshot::references_available;

/// It has no fields: their padding would carry stale words into the frame that holds the work.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Run,
    /// For `Session::wait`.
    Wait,
    /// With `Session::into_report`.
    Done,
}

pub(super) struct Session {
    options: Options,
    caller: &'static Location<'static>,
    is_async: bool,
    /// `None` before the first step, which a future takes on the thread that polls it.
    run: Option<Box<Run>>,
    pub wait: Duration,
    report: Option<Report>,
}

impl Session {
    pub fn new(options: &Options, caller: &'static Location<'static>, is_async: bool) -> Self {
        Self {
            options: own_memory(|| options.clone()),
            caller,
            is_async,
            run: None,
            wait: Duration::ZERO,
            report: None,
        }
    }

    /// Not inlined, so that its stale words stay out of the frame that holds the work.
    #[inline(never)]
    pub fn next(&mut self) -> Step {
        let is_hidden = self.run.is_none() && !is_recording();
        own_memory(|| {
            self.try_next(is_hidden).unwrap_or_else(|why| {
                let iterations = self.run.as_ref().map_or(0, |run| run.iteration);
                self.report = Some(conclusion::cannot_know(why, iterations));
                Step::Done
            })
        })
    }

    pub fn into_report(self) -> Report {
        self.report.expect("the last step makes it")
    }

    fn try_next(&mut self, is_hidden: bool) -> Result<Step, String> {
        let run = match &mut self.run {
            Some(run) => run,
            None => {
                self.options.mistake.take().map_or(Ok(()), Err)?;
                self.options.suppressions.add_from_environment()?;
                // A misspelt `HEAPLENS_REFERENCES` must not pass for `off`.
                match references_available() {
                    Err(error) if !error.is_unavailable() => return Err(error.to_string()),
                    _ => {}
                }
                let run = Run::start(&self.options, self.is_async)?;
                if is_hidden {
                    let why = "the check runs inside `heaplens::untracked`, which hides its blocks";
                    return Err(why.to_owned());
                }
                self.run.insert(Box::new(run))
            }
        };
        Ok(match run.next(&self.options)? {
            Next::Run => Step::Run,
            Next::Wait(time) => {
                self.wait = time;
                Step::Wait
            }
            Next::End(ending, mut judgement) => {
                run.judge.describe(&mut judgement);
                let ended = conclusion::Ended {
                    ending,
                    iterations: run.iteration,
                    is_cut_short: run.budget.is_cut_short(run.iteration),
                    sampler: &run.sampler,
                    doubts: &run.judge.looks.doubts,
                    options: &self.options,
                    caller: self.caller,
                };
                self.report = Some(ended.report(*judgement));
                Step::Done
            }
        })
    }
}

/// Whether the calling thread's blocks get a stack.
fn is_recording() -> bool {
    let block = black_box(Box::new(0u8));
    record::stack_of_block(&raw const *block as usize, &mut []).is_some()
}
