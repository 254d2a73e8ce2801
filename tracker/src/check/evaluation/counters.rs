//! What the samples show of the resources that belong to the whole process.

use heaplens_analysis::model::outcome::FindingData;
use heaplens_analysis::trend::attribution::{Attribution, attribute};
use heaplens_analysis::trend::curve;
use heaplens_analysis::trend::history::COUNTERS;

use super::{Evaluation, last_level};
use crate::check::sampling::Sampler;
use crate::check::sampling::thread_caches::{self, Explained};
use crate::{Resource, Verdict};

/// What the C library may take for each new thread: its cache and arena, and its stack.
const MAX_NATIVE_PER_THREAD: i64 = 64 << 10;
const MAX_MAPPED_PER_THREAD: i64 = 128 << 20;
/// What `malloc` takes for Rust's blocks is known to one part in this many, since an aligned block
/// leaves a gap that a thread's cache may keep.
const ESTIMATE_DIVISOR: i64 = 1000;

pub(super) fn evaluate(sampler: &Sampler, evaluation: &mut Evaluation) {
    for (index, resource) in COUNTERS.into_iter().enumerate() {
        if sampler.watched.contains(&resource) {
            let levels = sampler.history.counter(index);
            match explain(sampler, resource, &levels) {
                Explained::Yes => {}
                Explained::SoFar => evaluation.is_open = true,
                Explained::No => evaluate_counter(sampler, resource, &levels, evaluation),
            }
        }
    }
}

/// Whether growth is only a side effect: of new threads, of Rust's heap, or of `malloc`'s caches.
fn explain(sampler: &Sampler, resource: Resource, levels: &[i64]) -> Explained {
    let max_per_thread = match resource {
        Resource::Native => MAX_NATIVE_PER_THREAD,
        Resource::Mappings => MAX_MAPPED_PER_THREAD,
        _ => return Explained::No,
    };
    let history = &sampler.history;
    let recent_gain = |levels: &[i64]| curve::recent_change(&history.curve(levels)).0;
    let threads = history.counter(0);
    let new_threads = match attribute(history, &threads) {
        Attribution::Unrelated | Attribution::Unclear => 0,
        _ => recent_gain(&threads),
    };
    let (gain, level) = (recent_gain(levels), levels.last().copied().unwrap_or(0));
    if (1..=new_threads * max_per_thread).contains(&gain) {
        Explained::SoFar
    } else if resource != Resource::Native {
        Explained::No
    } else if (1..sampler.gain().bytes as i64 / ESTIMATE_DIVISOR).contains(&gain) {
        Explained::Yes
    } else if sampler.has_seen_workers || sampler.has_helpers() {
        thread_caches::explain(sampler.gauges.process.threads.unwrap_or(1), level, gain)
    } else if curve::is_rising(&history.curve(levels)) {
        sampler
            .first_native_rise
            .explain(sampler.iteration(), level)
    } else {
        Explained::No
    }
}

fn evaluate_counter(
    sampler: &Sampler,
    resource: Resource,
    levels: &[i64],
    evaluation: &mut Evaluation,
) {
    let curve = sampler.history.curve(levels);
    let attribution = attribute(&sampler.history, levels);
    if attribution == Attribution::Unrelated {
        evaluation.unrelated.push(resource);
    }
    let found = |rate| FindingData {
        resource,
        rate,
        amount: last_level(levels),
        ..FindingData::default()
    };
    match (curve::growth(&curve), attribution) {
        (Some(_), Attribution::Follows(growth)) => {
            evaluation.note_doubt(attribution);
            evaluation.growing.push(found(Some(growth.rate)));
        }
        // The rises are too few to be sure from their timing, but there is no other cause.
        (Some(growth), Attribution::Likely | Attribution::Followed) if sampler.is_alone() => {
            evaluation.is_open = true;
            evaluation.growing.push(found(Some(growth.rate)));
        }
        (Some(growth), _) => {
            evaluation.note_doubt(attribution);
            evaluation.unattributed.push(found(Some(growth.rate)));
        }
        (None, _) => {
            if curve::is_rising(&curve) {
                evaluation.note_doubt(attribution);
                if attribution == Attribution::Unrelated && last_level(levels) > 0 {
                    evaluation.unattributed.push(found(None));
                }
            }
            let is_of_work = attribution == Attribution::Followed
                || attribution == Attribution::Likely && sampler.is_alone();
            if is_of_work && let Some(plateau) = curve::plateau(&curve) {
                evaluation.settled.push(FindingData {
                    verdict: Verdict::Bounded,
                    amount: plateau.level as u64,
                    levelled_off_at: Some(plateau.at),
                    ..found(None)
                });
            }
        }
    }
}
