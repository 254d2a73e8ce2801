//! One check, as steps that a blocking or an async caller carries out.

use std::hint::black_box;
use std::panic::Location;
use std::time::Duration;

use heaplens_analysis::model::outcome::{Ending, Outcome};
use heaplens_recorder::record::{self, own_memory};

use super::error::CheckError;
use super::run::{Next, Run};
use super::{Options, outcome};
use crate::snapshot::references_available;
use crate::{Finding, Report, Verdict, injected_scope};

/// It has no fields: their padding would carry stale words into the frame that holds the work.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Run,
    /// For as long as `Session::wait` says.
    Wait,
    /// `Session::into_report` has the result.
    Done,
}

pub(super) struct Session {
    options: Options,
    caller: &'static Location<'static>,
    is_async: bool,
    has_own_suppressions: bool,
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
            has_own_suppressions: options.suppressions.counts().next().is_some(),
            run: None,
            wait: Duration::ZERO,
            report: None,
        }
    }

    /// Not inlined, so that its stale words stay out of the frame that holds the work.
    #[inline(never)]
    pub fn next(&mut self) -> Step {
        let is_untracked = self.run.is_none() && !is_recording();
        own_memory(|| match self.options.first_mistake.take() {
            Some(message) => self.give_up(message),
            None => self
                .try_next(is_untracked)
                .unwrap_or_else(|error| self.give_up(error.to_string())),
        })
    }

    pub fn into_report(self) -> Report {
        let report = self.report.expect("the last step makes it");
        let is_loss = |finding: Finding| finding.is_lost() == Some(true);
        if self.has_own_suppressions
            || report.verdict() > Verdict::Bounded
            || report.findings().any(is_loss)
        {
            injected_scope::note_own_verdict();
        }
        report
    }

    fn give_up(&mut self, message: String) -> Step {
        let outcome = Outcome {
            ending: Ending::CannotKnow(message),
            iterations: self.run.as_ref().map_or(0, |run| run.iteration),
            ..Outcome::of(Verdict::Undecided)
        };
        self.report = Some(Report::new(outcome, None));
        Step::Done
    }

    fn try_next(&mut self, is_untracked: bool) -> Result<Step, CheckError> {
        let run = match &mut self.run {
            Some(run) => run,
            None => {
                self.options.suppressions.add_from_environment()?;
                // A misspelt `HEAPLENS_REFERENCES` must not pass for `off`.
                if let Err(error) = references_available()
                    && !error.is_unavailable()
                {
                    return Err(error.into());
                }
                let run = Run::start(self.options.clone(), self.is_async)?;
                if is_untracked {
                    return Err(CheckError::Untracked);
                }
                self.run.insert(Box::new(run))
            }
        };
        Ok(match run.next()? {
            Next::Run => Step::Run,
            Next::Wait(time) => {
                self.wait = time;
                Step::Wait
            }
            Next::End(ending, evaluation) => {
                self.report = Some(outcome::report(run, ending, *evaluation, self.caller)?);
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
