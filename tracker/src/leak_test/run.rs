//! One test from its start to its verdict.

use heaplens_analysis::model::heap::Gaps;
use heaplens_inspect::capture;
use heaplens_recorder::record::own_memory;

use super::error::TestError;
use super::failure::{self, Leak};
use super::leaks::{self, FinishedBody};
use super::limits::{self, Excess};
use super::shared_threads::{self, SharedThreads};
use super::{Test, at_exit};
use crate::evidence::Caller;
use crate::suppress::Suppressions;
use crate::{Check, Scope, Usage, injected_scope};

pub(super) struct TestRun<'a> {
    pub scope: Scope,
    test: &'a Test,
    caller: Caller,
    suppressions: Suppressions,
    gaps_at_start: Gaps,
    shared: SharedThreads,
}

impl<'a> TestRun<'a> {
    pub fn start(test: &'a Test, caller: Caller) -> Result<Self, TestError> {
        capture::require_tracker()?;
        let run = Self {
            suppressions: own_memory(|| test.suppressions())?,
            gaps_at_start: capture::gaps(),
            shared: own_memory(|| SharedThreads::at_start_of(test.name())),
            scope: if test.has_limits() {
                Scope::with_totals(test.path)
            } else {
                Scope::named(test.path)
            },
            test,
            caller,
        };
        run.require_full_record()?;
        if !test.injected {
            injected_scope::note_own_verdict();
        }
        Ok(run)
    }

    /// Call it once the body has returned. If that left no block, this only reads a few counters.
    #[inline(never)]
    pub fn finish(self) -> Result<(), TestError> {
        self.scope.wait_for_exiting_threads();
        self.scope.end();
        own_memory(shared_threads::note_body_returned);
        self.require_full_record()?;
        let usage = self.scope.usage();
        let excess = own_memory(|| limits::excess(self.test, [usage; 3]))?;
        let summary = self.verify(&self.scope, excess)?;
        // A plain test's output stays its own.
        for line in summary.iter().filter(|_| !self.test.injected) {
            eprintln!("{line}");
        }
        self.note_passed();
        Ok(())
    }

    fn note_passed(&self) {
        own_memory(|| at_exit::watch_late_blocks(self.test, self.shared.searched_epoch.get()));
    }

    /// Fails for `excess`, or for what one run of the body has left in `scope`. Else it returns the
    /// summary of the suppressions.
    fn verify(&self, scope: &Scope, excess: Excess) -> Result<Vec<String>, TestError> {
        let is_alone = self.shared.is_test_alone();
        let body = FinishedBody {
            test: self.test,
            scope: scope.id(),
            shared: &self.shared,
            live_blocks: scope.usage_with(is_alone).live_blocks(),
            is_alone,
        };
        own_memory(|| {
            let mut suppressions = self.suppressions.clone();
            let leak = leaks::find(&body, &mut suppressions)?;
            let summary = suppressions.summary();
            self.fail_for(leak, excess, &summary).map(|()| summary)
        })
    }

    /// Passes if there is neither a leak nor an excess. Call it inside `own_memory`.
    fn fail_for(
        &self,
        leak: Option<Leak>,
        excess: Excess,
        summary: &[String],
    ) -> Result<(), TestError> {
        if leak.is_none() && excess.lines.is_empty() {
            return Ok(());
        }
        let (test, caller) = (self.test, self.caller);
        Err(failure::report(test, caller, leak, excess, summary))
    }

    /// Runs `body` under a check until it returns false, which means that the test has failed.
    #[track_caller]
    pub fn repeat(self, body: &mut dyn FnMut() -> bool) -> Result<(), TestError> {
        let mut check = Check::new().with_suppressions(own_memory(|| self.suppressions.clone()));
        if let Some(iterations) = self.test.iterations {
            check = check.max_iterations(iterations);
        }
        if let Some(name) = self.test.heap {
            check = check.heap(name);
        }
        // For each figure, the run in which it was highest, and its scope, which keeps its sites.
        let (mut is_passing, mut worst) = (true, <[Option<(Usage, Scope)>; 3]>::default());
        // Boxed, because a stale word in a wide enum's padding could hide a leak from the check.
        let (mut first_error, mut is_first) = (None, true);
        let report = self.scope.run(|| {
            check.run(|| {
                if is_passing && (is_first || self.test.has_limits()) {
                    let scope = Scope::with_totals("");
                    is_passing = scope.run(&mut *body);
                    scope.wait_for_exiting_threads();
                    let usage = scope.usage();
                    for (at, worst) in worst.iter_mut().enumerate() {
                        let figure = |usage: Usage| limits::figures(usage)[at];
                        if worst
                            .as_ref()
                            .is_none_or(|(high, _)| figure(*high) < figure(usage))
                        {
                            *worst = Some((usage, scope.clone()));
                        }
                    }
                    // A check excuses what the first iteration leaves, and the plain test does not.
                    if std::mem::take(&mut is_first)
                        && is_passing
                        && let Err(error) = self.verify(&scope, Excess::default())
                    {
                        first_error = Some(own_memory(|| Box::new(error)));
                        is_passing = false;
                    }
                    scope.end();
                } else if is_passing {
                    is_passing = body();
                }
            })
        });
        self.scope.end();
        if !is_passing {
            return first_error.map_or(Ok(()), |error| Err(*error));
        }
        report.assert_no_leak();
        // The report tells which suppressions were used.
        eprintln!("{report}");
        self.require_full_record()?;
        if let [Some(peak), Some(allocations), Some(allocated)] = &worst {
            let worst = [peak.0, allocations.0, allocated.0];
            own_memory(|| self.fail_for(None, limits::excess(self.test, worst)?, &[]))?;
        }
        self.note_passed();
        Ok(())
    }

    fn require_full_record(&self) -> Result<(), TestError> {
        let now = capture::gaps();
        if now.sample_interval != 0 {
            Err(TestError::Sampled)
        } else if now.paused || now.pauses != self.gaps_at_start.pauses {
            Err(TestError::Paused)
        } else if now != self.gaps_at_start || self.scope.id() == 0 {
            Err(TestError::DroppedRecords)
        } else {
            Ok(())
        }
    }
}
