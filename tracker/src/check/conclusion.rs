//! From the last judgement to the report, and the evidence of a failure.

use std::cmp::Reverse;
use std::panic::Location;

use heaplens_analysis::export::shortened;
use heaplens_analysis::model::coverage::Coverage;
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::model::outcome::{Ending, FindingData, Outcome, Suppressed};
use heaplens_analysis::snapshot::SnapshotData;

use super::Options;
use super::judgement::Judgement;
use super::sampler::Sampler;
use crate::evidence::Evidence;
use crate::{Capture, Report, Resource, Verdict};

/// When time runs out sooner, a counter that follows the work may still be a pool that is filling.
const ITERATIONS_FOR_COUNTERS: u64 = 1_000;

pub(super) fn cannot_know(why: String, iterations: u64) -> Report {
    let outcome = Outcome {
        ending: Ending::CannotKnow(why),
        iterations,
        ..Outcome::of(Verdict::Undecided)
    };
    Report::new(outcome, None)
}

pub(super) struct Ended<'a> {
    pub ending: Ending,
    pub iterations: u64,
    /// Time ran out before there were enough of them.
    pub is_cut_short: bool,
    pub sampler: &'a Sampler,
    pub doubts: &'a [String],
    pub options: &'a Options,
    pub caller: &'a Location<'a>,
}

impl Ended<'_> {
    pub fn report(self, judgement: Judgement) -> Report {
        let heaps = &self.sampler.heaps;
        if let Some(why) = self
            .options
            .heap
            .as_ref()
            .and_then(|it| heaps.complaint_about(it))
        {
            return cannot_know(why, self.iterations);
        }
        let mut findings = judgement.settled;
        findings.extend(judgement.growing.into_iter().map(|found| FindingData {
            verdict: self.verdict_of_growing(&found),
            ..found
        }));
        findings.extend(judgement.lost);
        findings.retain(|it| it.verdict > Verdict::Bounded || !is_noise(it));
        tell_heaps_apart(&mut findings, heaps);
        // A leaked thread or descriptor is the cause of the memory that comes with it.
        let is_memory =
            |it: &FindingData| !matches!(it.resource, Resource::Threads | Resource::Handles);
        findings.sort_by_key(|it| (Reverse(it.verdict), is_memory(it), Reverse(it.amount)));
        let least = match self.ending {
            Ending::Scarce(_) => Verdict::Undecided,
            _ => Verdict::Clean,
        };
        let mut suppressions = self.options.suppressions.clone();
        for (pattern, memory) in judgement.suppressed {
            suppressions.count(pattern, memory);
        }
        let counts = suppressions.counts().map(|(pattern, memory)| Suppressed {
            pattern: pattern.to_owned(),
            bytes: memory.bytes,
            blocks: memory.blocks,
        });
        let mut outcome = Outcome {
            verdict: findings
                .iter()
                .map(|it| it.verdict)
                .fold(least, Verdict::max),
            ending: self.ending.clone(),
            iterations: self.iterations,
            elapsed: self.sampler.elapsed(),
            findings,
            unattributed: judgement
                .unattributed
                .into_iter()
                .filter(|it| !is_noise(it))
                .collect::<Vec<_>>(),
            one_time_blocks: judgement.one_time.blocks,
            one_time_bytes: judgement.one_time.bytes,
            replacing_stacks: judgement.replacing_stacks,
            watched: self.sampler.watched.clone(),
            suppressions: counts.collect::<Vec<_>>(),
            footer: suppressions.summary(),
        };
        let has_failed = outcome.verdict > Verdict::Bounded;
        if !has_failed && outcome.stacks().is_empty() {
            return Report::new(outcome, None);
        }
        let heap = (judgement.heap.filter(|_| has_failed))
            .map_or_else(|| Capture::new().whole_process(true).take_data(), Ok);
        let heap = match heap {
            Ok(heap) => heap,
            Err(error) => return cannot_know(error.to_string(), self.iterations),
        };
        if !has_failed {
            // It is kept only for its stacks.
            return Report::new(outcome, Some(heap.subset(Coverage::default(), |_| false)));
        }
        outcome.footer.extend(self.notes());
        let evidence = self.save(&Report::new(outcome.clone(), Some(heap.clone())), &heap);
        outcome.footer.push(evidence.footer());
        Report::new(outcome, Some(heap))
    }

    fn verdict_of_growing(&self, found: &FindingData) -> Verdict {
        let is_counter = found.resource != Resource::Heap;
        let is_leak = match self.ending {
            Ending::Iterations | Ending::Growth | Ending::Scarce(_) => true,
            Ending::Backlog => false,
            Ending::Time => {
                !self.is_cut_short || is_counter && self.iterations >= ITERATIONS_FOR_COUNTERS
            }
            _ => is_counter,
        };
        if is_leak {
            Verdict::Leak
        } else {
            Verdict::Undecided
        }
    }

    fn notes(&self) -> Vec<String> {
        let doubt = self.doubts.first().map(|doubt| {
            format!(
                "note: lost blocks cannot be told from held ones: {}",
                shortened(doubt, 300)
            )
        });
        let pause = (self.sampler.before.state().gaps.pauses > 0).then(|| {
            "note: tracking was paused earlier; replacing a block from then looks like growth"
                .to_owned()
        });
        doubt.into_iter().chain(pause).collect()
    }

    fn save(&self, report: &Report, heap: &SnapshotData) -> Evidence {
        let [before, after] = [&self.sampler.before, heap].map(|heap| self.family_part(heap));
        let mut evidence = Evidence::of_running_test(self.caller);
        evidence.text("report.json", &report.to_json());
        evidence.snapshot("before", &before);
        evidence.snapshot("after", &after);
        #[cfg(feature = "flamegraph")]
        evidence.file("growth.svg", |path| {
            crate::render::file(path, || {
                heaplens_analysis::snapshot::DiffData::new(&before, &after).flamegraph()
            })
        });
        evidence.message(&report.to_string());
        evidence
    }

    fn family_part(&self, heap: &SnapshotData) -> SnapshotData {
        let (heads, state) = (&self.sampler.heads, heap.state());
        let role = self.sampler.kin_of_owners(state);
        let coverage = Coverage {
            family: heads.first().copied(),
            ..Coverage::default()
        };
        let is_live = |stack| state.stacks.heaps.cached_by(stack).is_none();
        let part = heap.subset(coverage, |it| {
            role[it.owner as usize].is_some() && is_live(it.stack)
        });
        self.options
            .heap
            .as_ref()
            .map_or(part.clone(), |name| part.heap(name))
    }
}

/// The C library's own buffers and caches come and go by this much.
fn is_noise(found: &FindingData) -> bool {
    const NOISE_BYTES: u64 = 16 << 10;
    let is_memory = matches!(found.resource, Resource::Native | Resource::Mappings);
    is_memory && found.stack.is_none() && found.amount < NOISE_BYTES
}

/// Gives native blocks their resource, and drops the cache of a heap whose blocks grow: that is
/// only the room which the heap keeps ahead of them.
fn tell_heaps_apart(findings: &mut Vec<FindingData>, heaps: &Heaps) {
    let cached_by = |found: &FindingData| Some(heaps.cached_by(found.stack?)?.id);
    let is_growing = |it: &&FindingData| it.verdict > Verdict::Bounded && cached_by(it).is_none();
    let stacks = findings.iter().filter(is_growing).filter_map(|it| it.stack);
    let growing: Vec<_> = stacks.map(|stack| heaps.id_of(stack)).collect();
    findings.retain(|found| cached_by(found).is_none_or(|heap| !growing.contains(&heap)));
    for found in findings {
        if found
            .stack
            .is_some_and(|stack| heaps.id_of(stack) == NATIVE)
        {
            found.resource = Resource::Native;
        }
    }
}
