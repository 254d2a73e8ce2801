//! When to read the heap itself, and what the readings so far have shown.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use heaplens_analysis::graph::groups::Numbering;
use heaplens_analysis::growth::add_rate_of_loss;
use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::trend::attribution::{Attribution, attribute};
use heaplens_analysis::trend::census::{Censuses, FIRST_ROUND_OF_WORK};
use heaplens_analysis::trend::history::{Series, SiteKey};
use heaplens_analysis::{culprit, findings};
use heaplens_inspect::capture::Threads;
use heaplens_inspect::debuginfo::FillLevels;

use super::judgement::Case;
use super::labels::{Label, Labels};
use super::look::Sight;
use crate::{Error, evidence, snapshot};

/// While a length is in doubt, a look that takes no longer than this is made at each judgement.
pub(super) const CHEAP_LOOK: Duration = Duration::from_millis(200);
/// The first look also reads the debug info. The second is guessed to take this part of its time.
const FIRST_LOOK_FACTOR: u32 = 4;
/// Fill levels are read again after so many times the iterations, and for the verdict.
const BETWEEN_FILL_LEVELS: u64 = 16;

#[derive(Default)]
pub(super) struct Looks {
    pub censuses: Censuses,
    pub numbering: Numbering,
    /// Why the graph could not be taken, or could not prove a loss.
    pub doubts: Vec<String>,
    /// What was lost in the first iteration, as of the latest proof.
    pub lost_once: Vec<FindingData>,
    /// Those blocks' addresses.
    lost_addresses: HashSet<u64>,
    /// How long the work had run by the latest look, and how long that took.
    latest: Option<(Duration, Duration)>,
    /// A look without signals has missed what a running thread holds.
    needs_signals: bool,
    /// The cheap sign of a growing length, and the iteration at which it was read.
    fill_levels: Option<(u64, FillLevels)>,
    is_filling: bool,
}

impl Looks {
    /// Looks take no longer than the work does, unless a length needs them.
    pub fn is_affordable(&self, case: Case, is_length_in_doubt: bool) -> bool {
        let is_needed = self.censuses.are_too_few(case.sampler.iteration());
        self.latest.is_none_or(|(worked, cost)| {
            case.worked >= worked + cost || is_length_in_doubt && (is_needed || cost <= CHEAP_LOOK)
        })
    }

    /// How long the next look will take, at least.
    pub fn cost(&self) -> Duration {
        self.latest.map_or(Duration::ZERO, |it| it.1)
    }

    /// Whether a collection seems to fill up, so that lengths must be read from now on. It needs
    /// no debug info, which work that leaves no block is spared.
    pub fn is_filling(&mut self, case: Case, is_for_verdict: bool) -> bool {
        let iteration = case.sampler.iteration();
        // With a limit on the iterations, it must show while there are some left.
        let between = match case.options.max_iterations {
            Some(_) => 2,
            None => BETWEEN_FILL_LEVELS,
        };
        let is_due = self.fill_levels.as_ref().is_none_or(|&(at, _)| {
            at < iteration && (is_for_verdict || at.saturating_mul(between) <= iteration)
        });
        let of_owners = |heap: &HeapState| {
            let role = case.sampler.kin_of_owners(heap).into_iter();
            role.map(|it| case.sampler.is_the_works_alone(it))
                .collect::<Vec<_>>()
        };
        if is_due
            && !self.is_filling
            && let Ok(levels) = snapshot::fill_levels(&of_owners)
        {
            let earlier = self.fill_levels.as_ref();
            self.is_filling = earlier.is_some_and(|it| levels.have_risen_since(&it.1));
            self.fill_levels = Some((iteration, levels));
        }
        self.is_filling
    }

    /// The sign has been seen, and there is no earlier look to compare lengths with.
    pub fn is_first_look_at_a_sign(&self) -> bool {
        self.is_filling && self.censuses.earlier().is_none()
    }

    /// Takes a look. Also returns what was lost after the first iteration.
    pub fn take(
        &mut self,
        case: Case,
        series: &[Series],
        labels: &Labels,
        is_for_verdict: bool,
    ) -> Result<(Sight, Vec<FindingData>), Error> {
        let start = Instant::now();
        let threads = if self.needs_signals {
            Threads::Stopped
        } else {
            Threads::Running
        };
        let mut sight = self.sight(case, threads)?;
        if threads == Threads::Running
            && let Some(round) = sight.round_of_a_workers_local(case)
            && (round >= FIRST_ROUND_OF_WORK || self.is_filling(case, is_for_verdict))
        {
            drop(sight);
            sight = self.sight(case, Threads::Stopped)?;
            self.needs_signals = true;
            // The earlier looks lack its length.
            self.censuses = Censuses::default();
        }
        let unreachable = |sight: &Sight| {
            sight.unreachable(&mut |site| {
                !matches!(labels.of(site.stack), Label::Suppressed(_))
                    && (!case.sampler.is_shared(site)
                        || is_the_works(case, sight, series, site, is_for_verdict))
            })
        };
        let mut blocks = unreachable(&sight);
        let is_known = |&at: &u32| {
            self.lost_addresses
                .contains(&sight.dated.blocks()[at as usize].address)
        };
        let mut lost = Vec::new();
        if !blocks.iter().all(is_known) {
            if !sight.dated.heap.proves_loss() && sight.threads == Threads::Running {
                drop(sight);
                sight = self.sight(case, Threads::Stopped)?;
                blocks = unreachable(&sight);
                self.needs_signals |= blocks.is_empty();
            }
            self.doubts = sight.dated.heap.doubts();
            if !blocks.is_empty() && sight.proves_loss(&blocks) {
                lost = self.sort_out(&sight, blocks);
            }
        }
        self.censuses
            .push(sight.look(case, labels, &mut self.numbering));
        let factor = if self.latest.is_none() {
            FIRST_LOOK_FACTOR
        } else {
            1
        };
        self.latest = Some((case.worked, start.elapsed() / factor));
        Ok((sight, lost))
    }

    /// Without references if they cannot be had.
    fn sight(&mut self, case: Case, threads: Threads) -> Result<Sight, Error> {
        Sight::take(case, threads, true).or_else(|error| {
            if error.is_untrusted() {
                return Err(error);
            } else if !error.is_unavailable() {
                self.doubts = vec![error.to_string()];
            }
            Sight::take(case, threads, false)
        })
    }

    /// Keeps what the first iteration lost, and returns the findings of the rest.
    fn sort_out(&mut self, sight: &Sight, blocks: Vec<u32>) -> Vec<FindingData> {
        let (mut leaks, mut once) = (Vec::new(), Vec::new());
        for mut group in findings::lost(&sight.dated.heap, &blocks) {
            if add_rate_of_loss(&sight.dated, &mut group) > 0 {
                leaks.push(group.found);
                continue;
            }
            let address = |&at: &u32| sight.dated.blocks()[at as usize].address;
            self.lost_addresses.extend(group.blocks.iter().map(address));
            once.push(group.found);
        }
        self.lost_once = once;
        leaks
    }
}

/// Whether what a shared thread loses at a site is the work's doing.
fn is_the_works(
    case: Case,
    sight: &Sight,
    series: &[Series],
    site: SiteKey,
    is_for_verdict: bool,
) -> bool {
    let Some(series) = series.iter().find(|it| it.site == site) else {
        return false;
    };
    let history = &case.sampler.history;
    match attribute(history, &history.levels([series]).bytes) {
        Attribution::Follows(_) | Attribution::Followed => true,
        // Too rare to be sure from the clock, so there must be no one else that it could be.
        Attribution::Likely => {
            is_named(sight, site.stack)
                || is_for_verdict
                    && !case.sampler.has_met_tests
                    && !has_older_loss(sight, site.stack)
        }
        Attribution::Unclear | Attribution::Unrelated => false,
    }
}

fn is_named(sight: &Sight, stack: StackId) -> bool {
    evidence::running_test().is_some_and(|test| {
        let mut tests = vec![&*test];
        tests.extend(culprit::names_of_tests(sight.dated.heap.state()));
        culprit::named_by(sight.dated.heap.name(&[stack]).frames(stack), &tests) == Some(0)
    })
}

fn has_older_loss(sight: &Sight, stack: StackId) -> bool {
    let unreachable = sight
        .dated
        .heap
        .routes()
        .map_or(&[][..], |it| it.unreachable());
    let mut blocks = unreachable
        .iter()
        .map(|&at| &sight.dated.blocks()[at as usize]);
    blocks.any(|it| it.stack == stack && sight.dated.round_of(it) == 0)
}
