//! What the samples and the looks so far show of the heap.

use std::collections::HashSet;

use heaplens_analysis::growth::Places;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::trend::attribution::{Attribution, attribute};
use heaplens_analysis::trend::curve;
use heaplens_analysis::trend::history::{Series, SiteKey, ThreadRole};
use heaplens_analysis::trend::leaks::{self, Assessment, Leak};
use heaplens_analysis::trend::parts::{Part, found_at};
use heaplens_analysis::trend::sites::{self, Suspect};
use heaplens_analysis::usage::Usage;

use super::judgement::{Case, Judgement, Undescribed, judge_counters, judge_declared};
use super::labels::{Label, Labels};
use super::looks::Looks;
use crate::snapshot::references_available;
use crate::{Resource, Verdict};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Looking {
    /// If there is something new to see, and the time to.
    IfDue,
    /// If the work has left anything, or a collection seems to fill up.
    ForVerdict,
}

/// What earlier judgements have learnt.
#[derive(Default)]
pub(super) struct Judge {
    labels: Labels,
    pub looks: Looks,
    /// The sample at which the latest look was taken.
    looked_at: Option<usize>,
    /// As of the latest judgement.
    pub has_rising_length: bool,
    has_leaks: bool,
    /// Other threads were seen to work off much of the growth. Their queue keeps its capacity.
    pub had_backlog: bool,
}

impl Judge {
    pub fn judge(&mut self, case: Case, looking: Looking) -> Result<Judgement, String> {
        let mut judgement = Judgement {
            is_final: looking == Looking::ForVerdict,
            ..Judgement::default()
        };
        judge_counters(case, &mut judgement);
        if case.sampler.watched.contains(&Resource::Heap) {
            let judged = self.judge_heap(case, looking, &mut judgement);
            judged.map_err(|error| error.to_string())?;
        }
        Ok(judgement)
    }

    /// How many elements the fastest growing collection will have gained by this iteration.
    pub fn elements_by(&self, iteration: u64) -> u64 {
        if self.has_rising_length || self.has_leaks {
            self.looks.censuses.elements_by(iteration)
        } else {
            0
        }
    }

    fn judge_heap(
        &mut self,
        case: Case,
        looking: Looking,
        judgement: &mut Judgement,
    ) -> Result<(), crate::Error> {
        let (history, options) = (&case.sampler.history, case.options);
        let series = history.series();
        let has_graph = references_available().is_ok();
        let has_patterns =
            !options.caches.is_empty() || options.suppressions.counts().next().is_some();
        // The built-in suppression needs names too, but only of what could fail the check.
        let is_rising = |it: &Series| curve::is_rising(&history.curve(&history.levels([it]).bytes));
        if has_patterns
            || series
                .iter()
                .any(|it| has_graph && is_left(case, it) || is_rising(it))
        {
            self.labels.learn(&series, options)?;
        }

        let mut sight = None;
        // A graph of many threads is slow, and only the last is needed to explain their leak.
        let is_deferred = judgement.blames(Resource::Threads) && looking == Looking::IfDue;
        if !is_deferred && self.wants_look(case, &series, looking) {
            let is_for_verdict = looking == Looking::ForVerdict;
            let (taken, lost) = self
                .looks
                .take(case, &series, &self.labels, is_for_verdict)?;
            self.looked_at = Some(history.samples().len() - 1);
            // Only a shared thread's rare loss waits for the look that is meant to be the last.
            judgement.is_final |=
                !lost.is_empty() || !series.iter().any(|it| it.site.role == ThreadRole::Shared);
            judgement.lost = lost;
            sight = Some(taken);
        }

        let mut suspects = self.suspects(case, &series, judgement);
        let mut replacing = Vec::new();
        if !has_graph && !suspects.is_empty() {
            // A pool that is drained by a leak is not being replaced.
            let is_live = |it: &&Series| case.sampler.heaps.cached_by(it.site.stack).is_none();
            // What falls on a shared thread may be a neighbour's, which has only ended.
            let is_shared = |it: &Series| it.site.role == ThreadRole::Shared;
            let is_on_a_pool = suspects
                .iter()
                .flat_map(|it| &it.sites)
                .any(|it| is_shared(it));
            let donors = series.iter().filter(|it| is_on_a_pool || !is_shared(it));
            let donors = sites::donors(history, &donors.filter(is_live).collect::<Vec<_>>());
            let is_related = |new, old| self.labels.have_one_origin(new, old).then_some(true);
            replacing = sites::split_off_replacements(history, &mut suspects, &donors, is_related);
        }
        let judged = suspects.iter().chain(&replacing).flat_map(|it| &it.sites);
        let judged: HashSet<SiteKey> = judged.map(|it| it.site).collect();
        let mut assessment = leaks::assess(&self.looks.censuses, suspects);
        let is_replaced =
            |leak: &Leak| replacing.iter().any(|it| leak.holder == Some(it.stack().0));
        assessment.leaks.retain(|leak| !is_replaced(leak));
        assessment.replacing.append(&mut replacing);
        self.note(&assessment, judgement);

        let blamed = assessment.leaks.iter().flat_map(|it| &it.suspects);
        let decided = blamed.chain(&assessment.replacing).flat_map(|it| &it.sites);
        let decided: HashSet<SiteKey> = decided.map(|it| it.site).collect();
        let rest = series.iter().filter(|it| !decided.contains(&it.site));
        judgement.caches = self.judge_the_rest(
            case,
            &rest.collect::<Vec<_>>(),
            &judged,
            &assessment,
            judgement,
        );
        for (at, &(_, limit)) in options.caches.iter().enumerate() {
            let sites = self.labelled(&series, Label::Declared(at));
            judge_declared(case, sites, limit, judgement);
        }
        let growing = assessment
            .leaks
            .iter()
            .map(|it| Part::of(it, &self.looks.censuses));
        let growing: Vec<_> = growing.collect();
        judgement
            .growing
            .extend(growing.iter().map(|it| it.found.clone()));
        judgement.undescribed = sight.map(|sight| Undescribed { sight, growing });
        Ok(())
    }

    fn wants_look(&mut self, case: Case, series: &[Series], looking: Looking) -> bool {
        let is_for_verdict = looking == Looking::ForVerdict;
        let is_searched =
            |it: &&Series| !matches!(self.labels.of(it.site.stack), Label::Suppressed(_));
        let mut left = series
            .iter()
            .filter(is_searched)
            .filter(|it| is_left(case, it));
        let has_news = match self.looked_at.filter(|_| !is_for_verdict) {
            Some(sample) => left.any(|it| it.changed_since(sample)),
            None => left.next().is_some(),
        };
        let is_wanted = has_news
            || self.has_rising_length
            || self.has_leaks
            || match self.looked_at {
                // Lengths take two looks to compare.
                Some(_) => is_for_verdict || self.looks.censuses.earlier().is_none(),
                None => self.looks.is_filling(case, is_for_verdict),
            };
        // With few iterations to go, there will be no later time for a second look.
        let is_hurried = self.has_rising_length
            || self.looks.is_first_look_at_a_sign()
            || case.options.max_iterations.is_some() && self.looks.censuses.earlier().is_none();
        is_wanted && (is_for_verdict || self.looks.is_affordable(case, is_hurried))
    }

    fn note(&mut self, assessment: &Assessment, judgement: &mut Judgement) {
        let is_by_length = assessment.leaks.iter().any(|it| it.is_by_length);
        self.has_rising_length = assessment.has_rising_length || is_by_length;
        judgement.replacing_stacks = assessment.replacing.len() as u64;
        self.has_leaks = !assessment.leaks.is_empty();
        judgement.is_open |=
            self.has_rising_length || self.has_leaks || self.looks.is_first_look_at_a_sign();
    }

    fn labelled<'a>(&self, series: &'a [Series], label: Label) -> Vec<&'a Series> {
        let has_label = |series: &&Series| self.labels.of(series.site.stack) == label;
        series.iter().filter(has_label).collect()
    }

    /// The growth that is the work's. The rest is listed as unattributed.
    fn suspects<'a>(
        &self,
        case: Case,
        series: &'a [Series],
        judgement: &mut Judgement,
    ) -> Vec<Suspect<'a>> {
        let history = &case.sampler.history;
        let look = self
            .looks
            .censuses
            .latest()
            .filter(|_| references_available().is_ok());
        let mut suspects = sites::suspects(history, &self.labelled(series, Label::Plain), look);
        suspects.retain_mut(|suspect| {
            let is_queue = self.had_backlog && suspect.block_rate == 0.0;
            if !is_queue
                && !suspect
                    .sites
                    .iter()
                    .any(|it| case.sampler.is_shared(it.site))
            {
                return true;
            }
            let attribution = (!is_queue).then(|| attribute(history, &suspect.levels.bytes));
            judgement.note_doubt_at(
                suspect.sites[0].site,
                attribution.unwrap_or(Attribution::Unrelated),
            );
            let Some(Attribution::Follows(growth)) = attribution else {
                judgement
                    .unattributed
                    .push(found_at(std::slice::from_ref(suspect)));
                return false;
            };
            suspect.block_rate *= growth.rate / suspect.growth.rate;
            suspect.growth = growth;
            true
        });
        suspects
    }

    /// Puts the findings of the last judgement together by holder.
    pub fn describe(&mut self, judgement: &mut Judgement) {
        let Some(Undescribed { sight, growing }) = judgement.undescribed.take() else {
            return judgement.settled.append(&mut judgement.caches);
        };
        let Looks {
            censuses,
            numbering,
            lost_once,
            ..
        } = &mut self.looks;
        judgement.settled.append(lost_once);
        // What a declared cache has lost is no cache.
        let is_lost = |it: &FindingData| judgement.lost.iter().any(|lost| lost.stack == it.stack);
        judgement
            .settled
            .retain(|it| it.declared.is_none() || !is_lost(it));
        judgement
            .growing
            .truncate(judgement.growing.len() - growing.len());
        if !growing.is_empty() || !judgement.caches.is_empty() {
            let places = Places::new(&sight.dated, censuses, numbering);
            let look = censuses.latest().expect("a look has just been taken");
            let caches = judgement.caches.drain(..).map(|found| Part {
                holder: found.stack.and_then(|it| look.of_stack.get(&it).copied()),
                found,
                is_reserved: false,
            });
            let [growing, caches] =
                [growing, caches.collect::<Vec<_>>()].map(|it| places.merge(it));
            // A holder that nothing reaches has been reported as lost.
            let is_held = |it: &FindingData| it.lost.is_some() || judgement.lost.is_empty();
            judgement
                .growing
                .extend(growing.into_iter().filter(is_held));
            judgement.settled.extend(caches.into_iter().filter(is_held));
        }
        judgement.heap = Some(sight.dated.heap);
    }

    /// The sites that are not growing, or are suppressed. Returns the caches among them. `judged`
    /// are those that the looks have had their say on.
    fn judge_the_rest(
        &self,
        case: Case,
        series: &[&Series],
        judged: &HashSet<SiteKey>,
        assessment: &Assessment,
        judgement: &mut Judgement,
    ) -> Vec<FindingData> {
        let (history, look) = (&case.sampler.history, self.looks.censuses.latest());
        let quarter = sites::sample_at(history, 4);
        let mut plain = Vec::new();
        for &series in series {
            let (label, net) = (self.labels.of(series.site.stack), series.net());
            let [bytes, blocks] = [net.bytes, net.blocks].map(|it| it.max(0) as u64);
            if let Label::Suppressed(pattern) = label {
                judgement
                    .suppressed
                    .push((pattern, Usage { bytes, blocks }));
                continue;
            }
            let holder = look.and_then(|it| it.of_stack.get(&series.site.stack).copied());
            let mut is_the_works = series.site.role != ThreadRole::Shared;
            if series.changed_since(quarter) && !judged.contains(&series.site) {
                let is_shared = case.sampler.is_shared(series.site);
                let attribution =
                    is_shared.then(|| attribute(history, &history.levels([series]).bytes));
                if sites::is_in_doubt(history, &self.looks.censuses, series) {
                    judgement
                        .note_doubt_at(series.site, attribution.unwrap_or(Attribution::Unclear));
                    let is_listed = |it: &FindingData| it.stack == Some(series.site.stack);
                    if attribution == Some(Attribution::Unrelated)
                        && !judgement.unattributed.iter().any(is_listed)
                    {
                        judgement.unattributed.push(FindingData {
                            amount: bytes,
                            blocks,
                            stack: Some(series.site.stack),
                            ..FindingData::default()
                        });
                    }
                }
                is_the_works = matches!(attribution, None | Some(Attribution::Followed));
            }
            let is_leaking =
                holder.is_some() && assessment.leaks.iter().any(|it| it.holder == holder);
            if label == Label::Plain && is_the_works && !is_leaking {
                plain.push(series);
            }
        }
        let remainder = sites::remainder(history, &plain);
        let lost_once = self.looks.lost_once.iter();
        judgement.one_time = Usage {
            bytes: (remainder.one_time.bytes)
                .saturating_sub(lost_once.clone().map(|it| it.amount).sum()),
            blocks: (remainder.one_time.blocks).saturating_sub(lost_once.map(|it| it.blocks).sum()),
        };
        judgement.replacing_stacks += remainder.replacing as u64;
        let cache = |(series, plateau): &(&Series, curve::Point)| FindingData {
            verdict: Verdict::Bounded,
            amount: plateau.level as u64,
            blocks: series.net().blocks.max(0) as u64,
            levelled_off_at: Some(plateau.at),
            stack: Some(series.site.stack),
            ..FindingData::default()
        };
        remainder.caches.iter().map(cache).collect()
    }
}

/// Whether blocks that the work allocated at a site may still be live. A site that has older blocks
/// can lose a new one and free an old one.
fn is_left(case: Case, series: &Series) -> bool {
    let history = &case.sampler.history;
    let is_others = || {
        let attribution = attribute(history, &history.levels([series]).bytes);
        matches!(attribution, Attribution::Unclear | Attribution::Unrelated)
    };
    series.is_occupied
        && series.changes().any(|it| it.blocks > 0 || it.bytes > 0)
        && !(case.sampler.is_shared(series.site) && is_others())
}
