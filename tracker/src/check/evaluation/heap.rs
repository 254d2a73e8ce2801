//! What the samples and the censuses so far show of the heap.

use std::collections::HashSet;

use heaplens_analysis::growth::Collections;
use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::trend::attribution::{Attribution, attribute, attribute_at_last};
use heaplens_analysis::trend::curve;
use heaplens_analysis::trend::history::{SiteChanges, SiteKey, ThreadRole};
use heaplens_analysis::trend::leaks::{self, Assessment, Leak};
use heaplens_analysis::trend::parts::{DraftFinding, sum_of_suspects};
use heaplens_analysis::trend::sites::{self, GrowingSite};
use heaplens_analysis::usage::Usage;

use super::censuses::CensusTaker;
use super::labels::{Label, Labels};
use super::{Context, Evaluation, counters, last_level};
use crate::check::sampling::Sampler;
use crate::snapshot::references_available;
use crate::{Error, Resource, Verdict};

/// Makes the evaluations of one check, and keeps what they have learnt.
#[derive(Default)]
pub(in crate::check) struct Evaluator {
    pub(super) labels: Labels,
    pub census_taker: CensusTaker,
    /// The sample at which the latest census was taken.
    census_sample: Option<usize>,
    /// As of the latest evaluation.
    pub has_rising_length: bool,
    has_leaks: bool,
    /// Other threads were seen to work off much of the growth. Their queue keeps its capacity.
    pub had_backlog: bool,
}

impl Evaluator {
    pub fn evaluate(&mut self, context: Context) -> Result<Evaluation, Error> {
        let mut evaluation = Evaluation {
            is_final: context.is_for_verdict,
            ..Evaluation::default()
        };
        counters::evaluate(context.sampler, &mut evaluation);
        if context.sampler.watched.contains(&Resource::Heap) {
            self.evaluate_heap(context, &mut evaluation)?;
        }
        Ok(evaluation)
    }

    pub fn has_census(&self) -> bool {
        self.census_sample.is_some()
    }

    /// How many elements the fastest growing collection will have gained by this iteration.
    pub fn elements_by(&self, iteration: u64) -> u64 {
        if self.has_rising_length || self.has_leaks {
            self.census_taker.censuses.elements_by(iteration)
        } else {
            0
        }
    }

    fn evaluate_heap(
        &mut self,
        context: Context,
        evaluation: &mut Evaluation,
    ) -> Result<(), Error> {
        let Context {
            sampler, options, ..
        } = context;
        let (history, all) = (&sampler.history, sampler.history.series());
        let has_graph = references_available().is_ok();
        let has_patterns =
            !options.caches.is_empty() || options.suppressions.counts().next().is_some();
        // The built-in suppression needs names too, but only of what could fail the check.
        let could_fail = |series: &SiteChanges| {
            has_graph && has_left_blocks(sampler, series)
                || curve::is_rising(&history.curve(&history.levels([series]).bytes))
        };
        if has_patterns || all.iter().any(could_fail) {
            self.labels.add_new(&all, options)?;
        }

        let mut snapshot = None;
        // A graph of many threads is slow, and only the last is needed to explain their leak.
        let is_deferred = evaluation.is_growing(Resource::Threads) && !context.is_for_verdict;
        if !is_deferred && self.wants_census(context, &all) {
            let (taken, lost) = self.census_taker.take(context, &all, &self.labels)?;
            self.census_sample = Some(history.samples().len() - 1);
            // A shared thread's rare loss is found only by the census for the verdict.
            evaluation.is_final |= !lost.is_empty()
                || self.census_taker.unproven.is_none() && !all.iter().any(is_on_shared_thread);
            (snapshot, evaluation.lost) = (Some(taken), lost);
        }

        let mut suspects = self.suspects(context, &all, has_graph, evaluation);
        let mut replacing = Vec::new();
        if !has_graph && !suspects.is_empty() {
            replacing = self.split_off_replacements(sampler, &all, &mut suspects);
        }
        let assessed = sites_of(suspects.iter().chain(&replacing));
        let censuses = &self.census_taker.censuses;
        let mut assessment = leaks::assess(censuses, suspects);
        if context.is_for_verdict {
            assessment.decide_by_samples(censuses);
        }
        let is_replaced = |leak: &Leak| {
            replacing
                .iter()
                .any(|suspect| leak.holder == Some(suspect.stack().0))
        };
        assessment.leaks.retain(|leak| !is_replaced(leak));
        assessment.replacing.append(&mut replacing);
        self.has_leaks = !assessment.leaks.is_empty();
        self.has_rising_length =
            assessment.has_rising_length || assessment.leaks.iter().any(|leak| leak.is_by_length);
        evaluation.replacing_stacks = assessment.replacing.len() as u64;
        evaluation.is_open |=
            self.has_rising_length || self.has_leaks || self.census_taker.needs_second_census();

        let blamed = assessment.leaks.iter().flat_map(|leak| &leak.suspects);
        let decided = sites_of(blamed.chain(&assessment.replacing));
        let rest = all.iter().filter(|series| !decided.contains(&series.site));
        let plain = self.sort_out_rest(sampler, rest, &assessed, &assessment, evaluation);
        self.add_caches(sampler, &plain, evaluation);
        for (at, &(_, limit)) in options.caches.iter().enumerate() {
            let sites = self.labels.select(&all, Label::Declared(at));
            evaluation
                .settled
                .extend(declared_cache(sampler, sites, limit));
        }
        let draft = |leak| DraftFinding::of(leak, censuses);
        let drafts: Vec<_> = assessment.leaks.iter().map(draft).collect();
        let growing = drafts.iter().map(|draft| draft.found.clone());
        evaluation.growing.extend(growing);
        evaluation.ungrouped = snapshot.map(|snapshot| (snapshot, drafts));
        Ok(())
    }

    fn wants_census(&mut self, context: Context, all: &[SiteChanges]) -> bool {
        let (is_for_verdict, taker) = (context.is_for_verdict, &mut self.census_taker);
        let since = self.census_sample.filter(|_| !is_for_verdict);
        let has_new_blocks = all.iter().any(|series| {
            !self.labels.is_suppressed(series.site.stack)
                && has_left_blocks(context.sampler, series)
                && since.is_none_or(|sample| series.changed_since(sample))
        });
        // It takes two censuses to compare lengths.
        let cannot_compare = taker.censuses.earlier().is_none();
        // With a limit on the iterations, there will be no later time for the censuses that are needed.
        let is_last_chance = context.options.max_iterations.is_some_and(|max| {
            let is_judged = context.sampler.iteration() >= max / curve::JUDGED;
            cannot_compare || is_judged && taker.censuses.has_swinging_length()
        });
        let is_wanted = has_new_blocks
            || self.has_rising_length
            || self.has_leaks
            || match self.census_sample {
                Some(_) => is_for_verdict || cannot_compare || is_last_chance,
                None => taker.is_filling(context),
            };
        let is_urgent = self.has_rising_length || taker.needs_second_census() || is_last_chance;
        is_wanted && (is_for_verdict || taker.is_affordable(context, is_urgent))
    }

    /// The growth that is the work's. The rest is listed as unattributed.
    fn suspects<'a>(
        &self,
        context: Context,
        all: &'a [SiteChanges],
        has_graph: bool,
        evaluation: &mut Evaluation,
    ) -> Vec<GrowingSite<'a>> {
        let (sampler, history) = (context.sampler, &context.sampler.history);
        let census = self.census_taker.censuses.latest().filter(|_| has_graph);
        let mut suspects = sites::suspects(history, &self.labels.select(all, Label::Plain), census);
        suspects.retain_mut(|suspect| {
            let is_shared = |series: &&SiteChanges| sampler.is_shared(series.site);
            let attribution = if self.had_backlog && suspect.block_rate == 0.0 {
                // A buffer that grows in size is then taken for the queue of the backlog.
                Attribution::Unrelated
            } else if !suspect.sites.iter().any(is_shared) {
                return true;
            } else if context.is_for_verdict && !sampler.has_seen_other_tests {
                attribute_at_last(history, &suspect.levels.bytes)
            } else {
                attribute(history, &suspect.levels.bytes)
            };
            evaluation.note_doubt_at(suspect.sites[0].site, attribution);
            let Attribution::Follows(growth) = attribution else {
                evaluation
                    .unattributed
                    .push(sum_of_suspects(std::slice::from_ref(suspect)));
                return false;
            };
            suspect.block_rate *= growth.rate / suspect.growth.rate;
            suspect.growth = growth;
            true
        });
        suspects
    }

    /// Without the heap graph: takes out the suspects whose blocks only replace another site's.
    fn split_off_replacements<'a>(
        &self,
        sampler: &Sampler,
        all: &'a [SiteChanges],
        suspects: &mut Vec<GrowingSite<'a>>,
    ) -> Vec<GrowingSite<'a>> {
        let mut growing = suspects.iter().flat_map(|suspect| &suspect.sites);
        let is_on_a_pool = growing.any(|series| is_on_shared_thread(series));
        // What falls on a shared thread may be that of a parallel test which has ended, and a heap's
        // cache falls because a leak drains it.
        let may_be_replaced = |series: &&SiteChanges| {
            (is_on_a_pool || !is_on_shared_thread(series))
                && sampler.heaps.cached_by(series.site.stack).is_none()
        };
        let candidates: Vec<_> = all.iter().filter(may_be_replaced).collect();
        let shrinking = sites::shrinking_sites(&sampler.history, &candidates);
        let is_related = |new, old| self.labels.have_one_origin(new, old).then_some(true);
        sites::split_off_replacements(&sampler.history, suspects, &shrinking, is_related)
    }

    /// Goes through the sites that are not growing, and returns those that are the work's and have no
    /// label. `assessed` are those that have been compared with the censuses.
    fn sort_out_rest<'a>(
        &self,
        sampler: &Sampler,
        rest: impl Iterator<Item = &'a SiteChanges>,
        assessed: &HashSet<SiteKey>,
        assessment: &Assessment,
        evaluation: &mut Evaluation,
    ) -> Vec<&'a SiteChanges> {
        let (history, censuses) = (&sampler.history, &self.census_taker.censuses);
        let quarter = sites::sample_at(history, 4);
        let mut plain = Vec::new();
        for series in rest {
            let (site, net) = (series.site, series.net());
            let [bytes, blocks] = [net.bytes, net.blocks].map(|change| change.max(0) as u64);
            let label = self.labels.of(site.stack);
            if let Label::Suppressed(rule) = label {
                evaluation.suppressed.push((rule, Usage { bytes, blocks }));
                continue;
            }
            let mut is_of_work = !is_on_shared_thread(series);
            if series.changed_since(quarter) && !assessed.contains(&site) {
                let attribution = sampler.attribution(series);
                if sites::is_in_doubt(history, censuses, series) {
                    evaluation.note_doubt_at(site, attribution.unwrap_or(Attribution::Unclear));
                    let is_listed = |found: &FindingData| found.stack == Some(site.stack);
                    if attribution == Some(Attribution::Unrelated)
                        && !evaluation.unattributed.iter().any(is_listed)
                    {
                        evaluation.unattributed.push(FindingData {
                            amount: bytes,
                            blocks,
                            stack: Some(site.stack),
                            ..FindingData::default()
                        });
                    }
                }
                is_of_work = matches!(attribution, None | Some(Attribution::Followed));
            }
            let holder = censuses
                .latest()
                .and_then(|census| census.of_stack.get(&site.stack).copied());
            let is_leaking =
                holder.is_some() && assessment.leaks.iter().any(|leak| leak.holder == holder);
            if label == Label::Plain && is_of_work && !is_leaking {
                plain.push(series);
            }
        }
        plain
    }

    /// Divides sites that do not grow into caches and what was allocated once.
    fn add_caches(&self, sampler: &Sampler, plain: &[&SiteChanges], evaluation: &mut Evaluation) {
        let remainder = sites::remainder(&sampler.history, plain);
        evaluation.one_time = remainder.one_time;
        let is_one_time = |lost: &&FindingData| {
            let is_site = |series: &&SiteChanges| Some(series.site.stack) == lost.stack;
            plain.iter().any(is_site) && !remainder.caches.iter().any(|(site, _)| is_site(site))
        };
        let lost = evaluation.lost.iter().filter(is_one_time);
        for lost in lost.chain(&self.census_taker.lost_once) {
            evaluation.one_time.bytes = evaluation.one_time.bytes.saturating_sub(lost.amount);
            evaluation.one_time.blocks = evaluation.one_time.blocks.saturating_sub(lost.blocks);
        }
        evaluation.replacing_stacks += remainder.replacing as u64;
        let cache = |(series, plateau): &(&SiteChanges, curve::Point)| FindingData {
            verdict: Verdict::Bounded,
            amount: plateau.level as u64,
            blocks: series.net().blocks.max(0) as u64,
            levelled_off_at: Some(plateau.at),
            stack: Some(series.site.stack),
            ..FindingData::default()
        };
        evaluation.caches = remainder.caches.iter().map(cache).collect();
    }

    /// Merges the findings of the last evaluation that have one holder.
    pub fn group_by_holder(&mut self, evaluation: &mut Evaluation) {
        let Evaluation {
            lost,
            growing,
            settled,
            caches,
            ..
        } = evaluation;
        let Some((snapshot, drafts)) = evaluation.ungrouped.take() else {
            return settled.append(caches);
        };
        let taker = &mut self.census_taker;
        settled.append(&mut taker.lost_once);
        // What a declared cache has lost is no cache.
        let is_lost = |found: &FindingData| lost.iter().any(|lost| lost.stack == found.stack);
        settled.retain(|found| found.declared.is_none() || !is_lost(found));
        growing.truncate(growing.len() - drafts.len());
        if !drafts.is_empty() || !caches.is_empty() {
            let places = Collections::new(&snapshot.dated, &taker.censuses, &mut taker.numbering);
            let census = taker.censuses.latest().expect("one has just been taken");
            let caches = caches.drain(..).map(|found| DraftFinding {
                holder: found
                    .stack
                    .and_then(|stack| census.of_stack.get(&stack).copied()),
                found,
                is_reserved: false,
            });
            // A holder that nothing reaches has been reported as lost.
            let is_held = |found: &FindingData| found.lost.is_some() || lost.is_empty();
            growing.extend(places.merge(drafts).into_iter().filter(is_held));
            settled.extend(places.merge(caches.collect()).into_iter().filter(is_held));
        }
        evaluation.heap = Some(snapshot.dated.heap);
    }
}

fn sites_of<'a>(suspects: impl Iterator<Item = &'a GrowingSite<'a>>) -> HashSet<SiteKey> {
    let all = suspects.flat_map(|suspect| &suspect.sites);
    all.map(|series| series.site).collect()
}

fn is_on_shared_thread(series: &SiteChanges) -> bool {
    series.site.role == ThreadRole::Shared
}

/// Whether blocks that the work allocated at a site may still be live. Its level need not have risen
/// in all: a site that has older blocks can lose a new one and free an old one.
fn has_left_blocks(sampler: &Sampler, series: &SiteChanges) -> bool {
    series.is_occupied
        && series
            .changes()
            .any(|change| change.blocks > 0 || change.bytes > 0)
        && !matches!(
            sampler.attribution(series),
            Some(Attribution::Unclear | Attribution::Unrelated)
        )
}

/// Compares the sites of one declared cache with its size. `None` if they have not grown.
fn declared_cache(
    sampler: &Sampler,
    mut sites: Vec<&SiteChanges>,
    limit: u64,
) -> Option<FindingData> {
    let history = &sampler.history;
    sites.retain(|series| sampler.attribution(series) != Some(Attribution::Unrelated));
    let levels = history.levels(sites.iter().copied());
    let amount = Some(last_level(&levels.bytes)).filter(|&bytes| bytes > 0)?;
    let bytes = history.curve(&levels.bytes);
    let growth = curve::growth(&bytes);
    let plateau = curve::plateau(&bytes).filter(|_| growth.is_none());
    let largest = sites.iter().max_by_key(|series| series.net());
    Some(FindingData {
        verdict: if amount > limit {
            Verdict::Leak
        } else {
            Verdict::Bounded
        },
        rate: growth.map(|growth| growth.rate),
        block_rate: curve::growth(&history.curve(&levels.blocks)).map(|growth| growth.rate),
        amount,
        blocks: last_level(&levels.blocks),
        levelled_off_at: plateau.map(|plateau| plateau.at),
        declared: Some(limit),
        stack: largest.map(|series| series.site.stack),
        other_stacks: sites.len() - 1,
        ..FindingData::default()
    })
}
