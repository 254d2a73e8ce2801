//! The parts of the JSON about types, generations and holders.

use std::collections::HashMap;
use std::time::Duration;

use super::holding::total;
use super::{GrowthHolding, Holding, Insight, Overview};
use crate::generations::{Generation, Thresholds};
use crate::graph::suspects::Suspect;
use crate::model::json::{Access, Value, array, json};
use crate::types::{TypeDelta, TypeUsage};
use crate::usage::Usage;

pub(super) fn types<'a>(
    overview: Overview,
    types: &'a [TypeUsage],
    retained_by_kind: Option<&'a [u64]>,
) -> impl Iterator<Item = Value> + use<'a> {
    let site_index: HashMap<_, usize> = overview.tally.stacks().zip(0..).collect();
    types.iter().map(move |it| {
        let sites = it.tally.sites.iter().map(|site| {
            json!({"site": site_index.get(&site.stack), "bytes": site.live.bytes, "blocks": site.live.blocks})
        });
        let mut object = type_totals(it);
        object.set("retained_bytes", retained_by_kind.map(|all| all[it.kind as usize]));
        object.set("sites", array(sites));
        object
    })
}

fn type_totals(it: &TypeUsage) -> Value {
    let mut object = usage(it.tally.total);
    object.set("name", &it.name);
    object.set("known", it.is_known);
    object.set("guessed_blocks", it.guessed_blocks);
    object
}

pub(super) fn type_change(it: &TypeDelta) -> Value {
    json!({"name": &*it.name, "known": it.is_known, "certain": it.is_known && !it.has_guesses,
           "bytes": it.delta().bytes, "blocks": it.delta().blocks})
}

pub(super) fn generations(overview: Overview, insight: Insight) -> impl Iterator<Item = Value> {
    let thresholds = Thresholds::at(overview.heap.moment);
    Generation::ALL.into_iter().map(move |generation| {
        let (ages, types) = (
            thresholds.ages(generation),
            insight.generations[generation as usize],
        );
        let mut object = usage(total(types));
        object.set("name", generation.name());
        object.set("from_seconds", ages.start.as_secs_f64());
        object.set(
            "to_seconds",
            (ages.end != Duration::MAX).then_some(ages.end.as_secs_f64()),
        );
        object.set("types", array(types.iter().map(type_totals)));
        object
    })
}

pub(super) fn references(holding: Holding) -> Value {
    let cycles = holding.cycles.iter().map(|cycle| {
        let is_lost = !cycle.is_reachable;
        json!({"ring": &*cycle.ring, "count": cycle.count, "bytes": cycle.bytes,
               "lost": (!is_lost || holding.proves_loss).then_some(is_lost)})
    });
    let lost = |sum| holding.proves_loss.then(|| usage(sum));
    json!({
        "incomplete": array(holding.incomplete),
        "suspects": array(holding.suspects.iter().map(suspect)),
        "unreachable": usage(holding.unheld.unreachable()),
        "lost_directly": lost(holding.unheld.direct),
        "lost_indirectly": lost(holding.unheld.indirect),
        "held_by_stack_words": usage(holding.unheld.by_stack_words),
        "cycles": array(cycles),
    })
}

pub(super) fn growth(holding: GrowthHolding) -> Value {
    let change = json!({"bytes": holding.unreachable.bytes, "blocks": holding.unreachable.blocks});
    json!({
        "suspects": array(holding.suspects.iter().map(suspect)),
        "lost": holding.proves_loss.then_some(&change),
        "unreachable": change,
    })
}

fn suspect(it: &Suspect) -> Value {
    json!({"bytes": it.held.bytes, "blocks": it.held.blocks, "retained_bytes": it.retained_bytes,
           "growth": it.growth.map(|growth| growth.bytes), "collection": &*it.collection,
           "path_to_root": &*it.path.text, "guess": it.path.is_guess})
}

fn usage(usage: Usage) -> Value {
    json!({"bytes": usage.bytes, "blocks": usage.blocks})
}
