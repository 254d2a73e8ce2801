//! One test from its start to its verdict. An error is the whole message of the failure.

use std::panic::Location;

use super::budget::{self, Excess, Figures};
use super::leftovers::{self, Subject};
use super::{Test, failure};
use crate::capture::{self, CaptureError};
use crate::model::heap::Gaps;
use crate::record::{self, own_memory};
use crate::suppress::Suppressions;
use crate::{Check, Scope};

pub(super) struct Trial<'a> {
    pub scope: Scope,
    test: &'a Test,
    place: &'static Location<'static>,
    suppressions: Suppressions,
    gaps: Gaps,
}

impl<'a> Trial<'a> {
    pub fn begin(test: &'a Test, place: &'static Location<'static>) -> Result<Self, String> {
        if !record::is_installed() {
            return Err(CaptureError::NotInstalled.to_string());
        }
        let trial = Self {
            suppressions: own_memory(|| suppressions_of(test))?,
            gaps: capture::gaps(),
            scope: Scope::named(test.path),
            test,
            place,
        };
        trial.require_full_record()?;
        Ok(trial)
    }

    /// Call it once the body has returned. If it left no block, this costs a few counters.
    #[inline(never)]
    pub fn judge(mut self) -> Result<(), String> {
        self.scope.settle();
        let is_alone = self.scope.ran_alone();
        self.scope.end();
        self.require_full_record()?;
        let usage = self.scope.usage();
        let subject = Subject {
            scope: self.scope.id(),
            blocks: match is_alone {
                true => self.scope.usage_with_shared().live_blocks(),
                false => usage.live_blocks(),
            },
            is_alone,
            is_strict: self.test.strict,
            heap: self.test.heap,
        };
        let summary = own_memory(|| {
            let excess = budget::excess(self.test, budget::figures(usage))?;
            let leak = leftovers::find(&subject, &mut self.suppressions)?;
            let summary = self.suppressions.summary();
            if leak.is_none() && excess.lines.is_empty() {
                return Ok(summary);
            }
            Err(failure::report(
                self.test, self.place, leak, excess, summary,
            ))
        })?;
        summary.iter().for_each(|line| eprintln!("{line}"));
        Ok(())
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
        let report = self.scope.run(|| {
            check.run(|| {
                if is_passing && self.test.has_limits() {
                    let scope = Scope::new();
                    is_passing = scope.run(&mut *body);
                    scope.settle();
                    let figures = budget::figures(scope.usage());
                    worst = std::array::from_fn(|at| worst[at].max(figures[at]));
                } else if is_passing {
                    is_passing = body();
                }
            })
        });
        self.scope.end();
        if !is_passing {
            return Ok(());
        }
        report.assert_no_leak();
        // It tells which suppressions were used.
        eprintln!("{report}");
        self.require_full_record()?;
        own_memory(|| match budget::excess(self.test, worst)? {
            Excess { lines, .. } if lines.is_empty() => Ok(()),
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

fn suppressions_of(test: &Test) -> Result<Suppressions, String> {
    let mut suppressions = Suppressions::default();
    for pattern in test.patterns {
        suppressions.add_pattern(pattern)?;
    }
    for file in test.pattern_files {
        suppressions.add_file(file.as_ref())?;
    }
    suppressions.add_from_environment()?;
    Ok(suppressions)
}
