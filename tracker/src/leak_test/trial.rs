//! One test from its start to its verdict. An error is the whole message of the failure.

use std::panic::Location;

use heaplens_analysis::model::heap::Gaps;
use heaplens_inspect::capture;
use heaplens_recorder::record::own_memory;

use super::budget::{self, Excess, Figures};
use super::leftovers::{self, Subject};
use super::shared::{self, Start};
use super::{Test, at_exit, failure};
use crate::suppress::Suppressions;
use crate::{Check, Scope};

pub(super) struct Trial<'a> {
    pub scope: Scope,
    test: &'a Test,
    place: &'static Location<'static>,
    suppressions: Suppressions,
    gaps: Gaps,
    start: Start,
}

impl<'a> Trial<'a> {
    pub fn begin(test: &'a Test, place: &'static Location<'static>) -> Result<Self, String> {
        capture::require_tracker().map_err(|cause| cause.to_string())?;
        let trial = Self {
            suppressions: own_memory(|| test.suppressions())?,
            gaps: capture::gaps(),
            start: own_memory(|| Start::now(test.name())),
            scope: Scope::named(test.path),
            test,
            place,
        };
        trial.require_full_record()?;
        Ok(trial)
    }

    /// Call it once the body has returned. If it left no block, this costs a few counters.
    #[inline(never)]
    pub fn judge(self) -> Result<(), String> {
        self.scope.settle();
        self.scope.end();
        own_memory(shared::finish_body);
        self.require_full_record()?;
        let figures = budget::figures(self.scope.usage());
        let excess = own_memory(|| budget::excess(self.test, figures))?;
        let summary = self.judge_leftovers(&self.scope, excess)?;
        summary.iter().for_each(|line| eprintln!("{line}"));
        self.pass();
        Ok(())
    }

    fn pass(&self) {
        own_memory(|| at_exit::watch_aftermath(self.test, self.start.last_look.get()));
    }

    /// Fails for `excess`, or for what one run of the body has left in `scope`. Else it returns what
    /// the suppressions matched.
    fn judge_leftovers(&self, scope: &Scope, excess: Excess) -> Result<Vec<String>, String> {
        let is_alone = self.start.is_alone();
        let subject = Subject {
            scope: scope.id(),
            start: &self.start,
            blocks: if is_alone {
                scope.usage_with_shared().live_blocks()
            } else {
                scope.usage().live_blocks()
            },
            is_alone,
            is_strict: self.test.strict,
            heap: self.test.heap,
        };
        own_memory(|| {
            let mut suppressions = self.suppressions.clone();
            let leak = leftovers::find(&subject, &mut suppressions)?;
            let summary = suppressions.summary();
            if leak.is_none() && excess.lines.is_empty() {
                return Ok(summary);
            }
            Err(failure::report(
                self.test, self.place, leak, excess, summary,
            ))
        })
    }

    /// Runs `body` under a check until it returns false, which means that the test has failed.
    #[track_caller]
    pub fn repeat(self, body: &mut dyn FnMut() -> bool) -> Result<(), String> {
        let mut check = Check::new().with_suppressions(own_memory(|| self.suppressions.clone()));
        if let Some(iterations) = self.test.iterations {
            check = check.max_iterations(iterations);
        }
        if let Some(name) = self.test.heap {
            check = check.heap(name);
        }
        let (mut is_passing, mut worst) = (true, Figures::default());
        let (mut first, mut is_first) = (Ok(()), true);
        let report = self.scope.run(|| {
            check.run(|| {
                if is_passing && (is_first || self.test.has_limits()) {
                    let scope = Scope::new();
                    is_passing = scope.run(&mut *body);
                    scope.settle();
                    let figures = budget::figures(scope.usage());
                    worst = std::array::from_fn(|at| worst[at].max(figures[at]));
                    // A check passes what the first iteration leaves, which the plain test may not.
                    if std::mem::take(&mut is_first) && is_passing {
                        first = self.judge_leftovers(&scope, Excess::default()).map(drop);
                        is_passing = first.is_ok();
                    }
                } else if is_passing {
                    is_passing = body();
                }
            })
        });
        self.scope.end();
        if !is_passing {
            return first;
        }
        report.assert_no_leak();
        // It tells which suppressions were used.
        eprintln!("{report}");
        self.require_full_record()?;
        own_memory(|| match budget::excess(self.test, worst)? {
            Excess { lines, .. } if lines.is_empty() => {
                self.pass();
                Ok(())
            }
            excess => Err(failure::report(
                self.test,
                self.place,
                None,
                excess,
                Vec::new(),
            )),
        })
    }

    fn require_full_record(&self) -> Result<(), String> {
        let now = capture::gaps();
        let cause = if now.sample_interval != 0 {
            "the heap is sampled, so a leak could go unseen; unset HEAPLENS_SAMPLE"
        } else if now.paused || now.pauses != self.gaps.pauses {
            "tracking was paused while it ran. `heaplens::pause` affects every thread; \
             `heaplens::untracked` hides the allocations of one"
        } else if now != self.gaps || self.scope.id() == 0 {
            "the tracker dropped records while it ran, for lack of memory or in a signal handler"
        } else {
            return Ok(());
        };
        Err(format!("heaplens cannot judge this test: {cause}"))
    }
}
