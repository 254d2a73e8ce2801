//! When to take a census, which is one reading of the heap graph, and what those so far have shown.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::add_rate_of_loss;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::trend::attribution::Attribution;
use heaplens_analysis::trend::census::{Censuses, FIRST_ROUND_OF_WORK};
use heaplens_analysis::trend::history::{SiteChanges, SiteKey};
use heaplens_analysis::{findings, test_threads};
use heaplens_inspect::capture::Threads;
use heaplens_inspect::debuginfo::FillLevels;

use super::Context;
use super::labels::Labels;
use super::snapshot::WorkSnapshot;
use crate::loss::{RETRY_DELAYS, Search};
use crate::{Error, evidence};

/// While a length is in doubt, a census that takes no longer than this is taken at each evaluation.
pub(in crate::check) const CHEAP_CENSUS: Duration = Duration::from_millis(200);
/// The first census also reads the debug info, so the second is expected to be this much faster.
const FIRST_CENSUS_FACTOR: u32 = 4;
/// Fill levels are read again when the iterations have grown by this factor, and for the verdict.
const FILL_LEVEL_FACTOR: u64 = 16;

#[derive(Default)]
pub(in crate::check) struct CensusTaker {
    pub(super) censuses: Censuses,
    pub(super) numbering: Numbering,
    /// For the report: why the graph could not be captured, or could not prove a loss.
    pub doubt: Option<String>,
    /// The work's blocks that no root of the latest census reaches, if that can prove no loss.
    pub unproven: Option<SnapshotData>,
    /// What was lost in the first iteration, as of the latest proof.
    pub(super) lost_once: Vec<FindingData>,
    /// The addresses of those blocks.
    lost_addresses: HashSet<u64>,
    /// How long the work had run by the latest census; `None` before the first.
    worked_by_latest: Option<Duration>,
    /// How long the next census will take, at least.
    pub cost: Duration,
    /// A capture that stopped no thread has missed what a running one holds.
    must_stop_threads: bool,
    /// The cheap sign of a growing length, and the iteration at which it was read.
    fill_levels: Option<(u64, FillLevels)>,
    is_filling: bool,
}

impl CensusTaker {
    /// Censuses take no longer than the work does, unless a length needs them.
    pub(super) fn is_affordable(&self, context: Context, is_length_in_doubt: bool) -> bool {
        let is_needed = self.censuses.are_too_few(context.sampler.iteration());
        self.worked_by_latest
            .is_none_or(|worked| context.worked >= worked + self.cost)
            || is_length_in_doubt && (is_needed || self.cost <= CHEAP_CENSUS)
    }

    /// Whether a collection seems to fill up, so that lengths must be read from now on. This reads no
    /// debug info, so work that leaves no block never pays for that.
    pub(super) fn is_filling(&mut self, context: Context) -> bool {
        let (sampler, iteration) = (context.sampler, context.sampler.iteration());
        // With a limit on the iterations, it must show while there are some left.
        let factor = context
            .options
            .max_iterations
            .map_or(FILL_LEVEL_FACTOR, |_| 2);
        let is_due = self.fill_levels.as_ref().is_none_or(|&(at, _)| {
            at < iteration && (context.is_for_verdict || at.saturating_mul(factor) <= iteration)
        });
        let of_owners = |heap: &HeapState| {
            let roles = sampler.roles_of_owners(heap).into_iter();
            roles.map(|role| sampler.is_exclusive(role)).collect()
        };
        if is_due
            && !self.is_filling
            && let Ok(levels) = crate::snapshot::fill_levels(of_owners)
        {
            let earlier = self.fill_levels.as_ref();
            self.is_filling =
                earlier.is_some_and(|(_, earlier)| levels.have_changed_since(earlier));
            self.fill_levels = Some((iteration, levels));
        }
        self.is_filling
    }

    /// A collection seems to fill up, and there is no earlier census to compare its length with.
    pub(super) fn needs_second_census(&self) -> bool {
        self.is_filling && self.censuses.earlier().is_none()
    }

    /// Returns the snapshot of the new census, and what was lost after the first iteration.
    pub(super) fn take(
        &mut self,
        context: Context,
        all: &[SiteChanges],
        labels: &Labels,
    ) -> Result<(WorkSnapshot, Vec<FindingData>), Error> {
        let start = Instant::now();
        self.unproven = None;
        let snapshot = self.capture_with_lengths(context)?;
        let search = |snapshot: WorkSnapshot, may_need_stop: bool| Search {
            process: snapshot.dated.heap.clone(),
            unreachable: snapshot.unreachable(|site| {
                !labels.is_suppressed(site.stack) && is_loss_of_work(context, &snapshot, all, site)
            }),
            needs_stop: may_need_stop && !snapshot.dated.heap.proves_loss(),
            details: snapshot,
        };
        let (mut found, mut lost) = (search(snapshot, !self.must_stop_threads), Vec::new());
        let address = |&at: &u32| found.details.block(at).address;
        let mut addresses = found.unreachable.iter().map(address);
        if addresses.any(|address| !self.lost_addresses.contains(&address)) {
            let needed_stop = found.needs_stop;
            let is_proven;
            // Otherwise the next census is the retry.
            let delays = if context.is_for_verdict {
                &RETRY_DELAYS[..]
            } else {
                &[]
            };
            (found, is_proven) = found.prove(delays, || {
                Ok(search(self.capture(context, Threads::Stopped)?, false))
            })?;
            self.must_stop_threads |= needed_stop && found.unreachable.is_empty();
            self.doubt = found.process.doubts().into_iter().next();
            if is_proven && !found.unreachable.is_empty() {
                lost = self.split_off_lost_once(&found.details, &found.unreachable);
            } else if !found.process.proves_loss() {
                let (snapshot, mut blocks) = (&found.details, found.unreachable.clone());
                blocks.retain(|&at| {
                    snapshot.dated.round_of(snapshot.block(at)) >= FIRST_ROUND_OF_WORK
                });
                self.unproven =
                    (!blocks.is_empty()).then(|| found.process.part(Coverage::default(), blocks));
            }
        }
        let snapshot = found.details;
        self.censuses
            .push(snapshot.census(context.sampler, labels, &mut self.numbering));
        self.cost = match self.worked_by_latest.replace(context.worked) {
            Some(_) => start.elapsed(),
            None => start.elapsed() / FIRST_CENSUS_FACTOR,
        };
        Ok((snapshot, lost))
    }

    /// Stops the other threads only if that has been needed, or to type a worker's local variable.
    fn capture_with_lengths(&mut self, context: Context) -> Result<WorkSnapshot, Error> {
        if !self.must_stop_threads {
            let snapshot = self.capture(context, Threads::Running)?;
            let round = snapshot.round_of_a_workers_local(context.sampler);
            if !round.is_some_and(|round| round >= FIRST_ROUND_OF_WORK || self.is_filling(context))
            {
                return Ok(snapshot);
            }
            self.must_stop_threads = true;
            // The earlier censuses lack the variable's length.
            self.censuses = Censuses::default();
        }
        self.capture(context, Threads::Stopped)
    }

    /// Without references if they cannot be had.
    fn capture(&mut self, context: Context, threads: Threads) -> Result<WorkSnapshot, Error> {
        WorkSnapshot::take(context, Some(threads)).or_else(|error| {
            if error.is_untrusted() {
                return Err(error);
            } else if !error.is_unavailable() {
                self.doubt = Some(error.to_string());
            }
            WorkSnapshot::take(context, None)
        })
    }

    /// Keeps what only the first iteration lost, and returns the findings of the rest.
    fn split_off_lost_once(&mut self, snapshot: &WorkSnapshot, blocks: &[u32]) -> Vec<FindingData> {
        let mut leaks = Vec::new();
        self.lost_once.clear();
        for mut group in findings::lost(&snapshot.dated.heap, blocks) {
            if add_rate_of_loss(&snapshot.dated, &mut group) > 0 {
                leaks.push(group.found);
            } else {
                let addresses = group.blocks.iter().map(|&at| snapshot.block(at).address);
                self.lost_addresses.extend(addresses);
                self.lost_once.push(group.found);
            }
        }
        leaks
    }
}

/// Whether what is lost at a site is the work's doing, and not a parallel test's.
pub(super) fn is_loss_of_work(
    context: Context,
    snapshot: &WorkSnapshot,
    all: &[SiteChanges],
    site: SiteKey,
) -> bool {
    let sampler = context.sampler;
    if !sampler.is_shared(site) {
        return true;
    }
    let series = all.iter().find(|series| series.site == site);
    match series.and_then(|series| sampler.attribution(series)) {
        Some(Attribution::Follows(_) | Attribution::Followed) => true,
        // The losses are too rare to be sure from their timing, so there must be no other cause.
        Some(Attribution::Likely) => {
            names_running_test(snapshot, site.stack)
                || context.is_for_verdict
                    && !sampler.has_seen_other_tests
                    && !snapshot.has_loss_from_before(site.stack)
        }
        Some(Attribution::Unclear | Attribution::Unrelated) | None => false,
    }
}

fn names_running_test(snapshot: &WorkSnapshot, stack: StackId) -> bool {
    evidence::running_test().is_some_and(|test| {
        let (heap, mut tests) = (&snapshot.dated.heap, vec![&*test]);
        tests.extend(test_threads::names_of_tests(heap.state()));
        test_threads::test_on_stack(heap.name(&[stack]).frames(stack), &tests) == Some(0)
    })
}
