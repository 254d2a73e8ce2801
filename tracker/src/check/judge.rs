//! What the samples so far show. Names and the heap graph are read only for what is growing.

use std::collections::{HashMap, HashSet};

use super::Options;
use super::holders::{Graph, Holders, Rounds};
use super::judgement::{Case, Judgement, judge_counters, judge_declared};
use super::labels::{Label, Labels};
use super::sampler::Sampler;
use crate::analysis::trend::attribution::{Attribution, attribute};
use crate::analysis::trend::curve;
use crate::analysis::trend::history::{Series, Site};
use crate::analysis::trend::sites::{self, Suspect};
use crate::analysis::usage::Usage;
use crate::model::collect::CollectVec;
use crate::model::outcome::Found;
use crate::model::stacks::StackId;
use crate::{Resource, Verdict};

/// What earlier judgements have learnt.
#[derive(Default)]
pub(super) struct Judge {
    labels: Labels,
    holders: HashMap<StackId, Holders>,
    /// Stacks that were searched for lost blocks, in vain.
    searched: HashSet<StackId>,
    /// The graph is taken at most once for each doubling of the iterations.
    next_search: u64,
    /// Why the graph could not be taken, or could not prove a loss.
    pub doubts: Vec<String>,
    /// Other threads were seen to work off much of the growth. Their queue keeps its capacity.
    pub had_backlog: bool,
}

impl Judge {
    pub fn judge(&mut self, sampler: &Sampler, options: &Options) -> Result<Judgement, String> {
        let case = Case {
            history: &sampler.history,
            options,
            watched: &sampler.watched,
            rounds: sampler.rounds(),
            threads: sampler
                .has_met_workers
                .then_some(sampler.gauges.process.threads.unwrap_or(1)),
            heaps: &sampler.heaps,
            is_shared: &|site| sampler.is_shared(site),
        };
        let mut judgement = Judgement::default();
        judge_counters(case, &mut judgement);
        if case.watched.contains(&Resource::Heap) {
            self.judge_heap(case, &mut judgement)?;
        }
        Ok(judgement)
    }

    /// Adds types and holders to what has failed the check.
    pub fn explain(&mut self, rounds: Rounds, judgement: &mut Judgement) {
        let has_stacks = judgement.growing.iter().any(|it| !it.1.is_empty());
        if judgement.heap.is_none()
            && has_stacks
            && let Some(graph) = self.graph(rounds, true)
        {
            describe(&graph, judgement);
        }
    }

    fn judge_heap(&mut self, case: Case, judgement: &mut Judgement) -> Result<(), String> {
        let (history, options) = (case.history, case.options);
        let series = history.series();
        let of_counters = judgement.clone();
        let mut suspects = self.suspects(case, &series, judgement);
        let has_patterns =
            !options.caches.is_empty() || options.suppressions.counts().next().is_some();
        if (has_patterns || !suspects.is_empty())
            && self
                .labels
                .learn(&series, options)
                .map_err(|error| error.to_string())?
        {
            *judgement = of_counters;
            suspects = self.suspects(case, &series, judgement);
        }

        let donors = match suspects.is_empty() {
            true => Vec::new(),
            false => {
                // A pool that is drained by a leak is not being replaced.
                let is_live = |it: &&Series| case.heaps.cached_by(it.site.stack).is_none();
                sites::donors(history, &series.iter().filter(is_live).collect_vec())
            }
        };
        // A graph of many threads is slow, and the one that explains their leak is enough.
        let graph = match judgement.blames(Resource::Threads) {
            true => None,
            false => self.search(case, &suspects, &donors),
        };
        let mut lost = Vec::new();
        if let Some(graph) = &graph {
            let blocks = graph.blocks(&suspects.iter().map(stacks_of).collect_vec());
            let mut is_lost = blocks.iter().map(|it| it.is_lost_in_every_round());
            lost.extend(suspects.extract_if(.., |_| is_lost.next() == Some(true)));
        }
        let replacing =
            sites::split_off_replacements(history, &mut suspects, &donors, |new, old| {
                let holders = self.holders.get(&new).zip(self.holders.get(&old));
                let by_graph = holders.and_then(|(new, old)| new.are_shared_with(old));
                by_graph.or(self.labels.have_one_origin(new, old).then_some(true))
            });
        judgement.replacing_stacks = replacing.len() as u64;
        judgement.is_open |= !suspects.is_empty();

        let judged = lost.iter().chain(&suspects).chain(&replacing);
        let judged = HashSet::from_iter(judged.flat_map(|it| &it.sites).map(|it| it.site));
        self.judge_the_rest(case, &series, &judged, judgement);
        for (at, &(_, limit)) in options.caches.iter().enumerate() {
            let sites = self.labelled(&series, Label::Declared(at));
            judge_declared(case, sites, limit, judgement);
        }
        suspects.retain(|suspect| self.labels.of(suspect.stack()) == Label::Plain);
        let blamed = lost.iter().chain(&suspects);
        judgement
            .growing
            .extend(blamed.map(|it| (found_in_heap(it), stacks_of(it))));
        if let Some(graph) = graph.filter(|_| !lost.is_empty()) {
            describe(&graph, judgement);
        }
        Ok(())
    }

    fn labelled<'a>(&self, series: &'a [Series], label: Label) -> Vec<&'a Series> {
        let has_label = |series: &&Series| self.labels.of(series.site.stack) == label;
        series.iter().filter(has_label).collect_vec()
    }

    /// The growth that is the work's. The rest is listed as unattributed.
    fn suspects<'a>(
        &self,
        case: Case,
        series: &'a [Series],
        judgement: &mut Judgement,
    ) -> Vec<Suspect<'a>> {
        let declared = (0..case.options.caches.len()).map(Label::Declared);
        let groups = declared
            .chain([Label::Plain])
            .map(|label| self.labelled(series, label));
        let mut suspects = groups
            .flat_map(|it| sites::suspects(case.history, &it))
            .collect_vec();
        suspects.retain_mut(|suspect| {
            if self.had_backlog && suspect.blocks_per_iteration == 0.0 {
                judgement.unattributed.push(found_in_heap(suspect));
                return false;
            }
            if !suspect.sites.iter().any(|it| (case.is_shared)(it.site)) {
                return true;
            }
            match attribute(case.history, &suspect.levels.bytes) {
                Attribution::Follows(growth) => {
                    judgement.note_doubt(Attribution::Follows(growth));
                    suspect.blocks_per_iteration *=
                        growth.per_iteration / suspect.growth.per_iteration;
                    suspect.growth = growth;
                    true
                }
                other => {
                    judgement.note_doubt(other);
                    judgement.unattributed.push(found_in_heap(suspect));
                    false
                }
            }
        });
        suspects
    }

    /// Looks at new suspects without a signal, and returns a full graph if blocks may be lost.
    fn search(&mut self, case: Case, suspects: &[Suspect], donors: &[&Series]) -> Option<Graph> {
        let iteration = case.history.samples().last()?.iteration;
        let is_new = |suspect: &Suspect| !self.searched.contains(&suspect.stack());
        if iteration < self.next_search || !suspects.iter().any(is_new) {
            return None;
        }
        self.next_search = iteration * 2;
        let groups = suspects.iter().map(stacks_of).collect_vec();
        self.searched.extend(suspects.iter().map(Suspect::stack));
        let quiet = self.graph(case.rounds, false)?;
        if !donors.is_empty() {
            let stacks = suspects.iter().map(Suspect::stack);
            let stacks = stacks.chain(donors.iter().map(|donor| donor.site.stack));
            let stacks = stacks.map(|stack| vec![stack]).collect_vec();
            for (stack, blocks) in stacks.iter().zip(quiet.blocks(&stacks)) {
                self.holders.insert(stack[0], blocks.holders());
            }
        }
        if !quiet.blocks(&groups).iter().any(|it| it.may_be_lost()) {
            return None;
        }
        drop(quiet);
        let graph = self.graph(case.rounds, true)?;
        for (suspect, blocks) in suspects.iter().zip(graph.blocks(&groups)) {
            if blocks.has_lost() {
                self.searched.remove(&suspect.stack());
            }
        }
        Some(graph)
    }

    fn graph(&mut self, rounds: Rounds, may_signal: bool) -> Option<Graph> {
        let graph = Graph::take(rounds, may_signal);
        match &graph {
            Ok(Some(graph)) if may_signal => self.doubts = graph.heap.doubts(),
            Ok(_) => {}
            Err(why) => self.doubts = vec![why.clone()],
        }
        graph.ok()?
    }

    /// The sites that are not growing, or are suppressed.
    fn judge_the_rest(
        &self,
        case: Case,
        series: &[Series],
        judged: &HashSet<Site>,
        judgement: &mut Judgement,
    ) {
        let history = case.history;
        let quarter = sites::sample_at(history, 4);
        let mut plain = Vec::new();
        for series in series.iter().filter(|it| !judged.contains(&it.site)) {
            let label = self.labels.of(series.site.stack);
            if let Label::Suppressed(pattern) = label {
                let net = series.net();
                let [bytes, blocks] = [net.bytes, net.blocks].map(|it| it.max(0) as u64);
                judgement
                    .suppressed
                    .push((pattern, Usage { bytes, blocks }));
                continue;
            }
            let mut is_the_works = true;
            if series.changed_since(quarter) {
                let bytes = history.levels([series]).bytes;
                let is_shared = (case.is_shared)(series.site);
                let attribution = is_shared.then(|| attribute(history, &bytes));
                if !curve::is_quiet(&history.curve(&bytes)) {
                    judgement.note_doubt(attribution.unwrap_or(Attribution::Unclear));
                    let net = series.net();
                    let is_listed = |it: &Found| it.stack == Some(series.site.stack);
                    if attribution == Some(Attribution::Unrelated)
                        && net.bytes > 0
                        && !judgement.unattributed.iter().any(is_listed)
                    {
                        judgement.unattributed.push(Found {
                            amount: net.bytes as u64,
                            blocks: net.blocks.max(0) as u64,
                            stack: Some(series.site.stack),
                            ..Found::default()
                        });
                    }
                }
                is_the_works = matches!(attribution, None | Some(Attribution::Followed));
            }
            if label == Label::Plain && is_the_works {
                plain.push(series);
            }
        }
        let remainder = sites::remainder(history, &plain);
        judgement.one_time_blocks = remainder.one_time_blocks;
        judgement.replacing_stacks += remainder.replacing as u64;
        judgement
            .settled
            .extend(remainder.caches.iter().map(|(series, plateau)| Found {
                verdict: Verdict::Bounded,
                amount: plateau.level as u64,
                blocks: series.net().blocks.max(0) as u64,
                levelled_off_at: Some(plateau.iteration),
                stack: Some(series.site.stack),
                ..Found::default()
            }));
    }
}

fn stacks_of(suspect: &Suspect) -> Vec<StackId> {
    suspect.sites.iter().map(|it| it.site.stack).collect_vec()
}

fn found_in_heap(suspect: &Suspect) -> Found {
    Found {
        per_iteration: Some(suspect.growth.per_iteration),
        blocks_per_iteration: Some(suspect.blocks_per_iteration),
        amount: suspect.gain().bytes as u64,
        blocks: suspect.gain().blocks as u64,
        stack: Some(suspect.stack()),
        other_stacks: suspect.sites.len() - 1,
        ..Found::default()
    }
}

fn describe(graph: &Graph, judgement: &mut Judgement) {
    let groups = judgement
        .growing
        .iter()
        .map(|it| it.1.clone())
        .collect_vec();
    for ((found, stacks), blocks) in judgement.growing.iter_mut().zip(graph.blocks(&groups)) {
        if !stacks.is_empty() {
            blocks.describe(found);
        }
    }
    judgement.heap = Some(graph.heap.clone());
}
