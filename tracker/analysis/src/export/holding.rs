//! The parts of a text report about holders, types and generations.

use super::escape::shortened;
use super::listing::Listing;
use super::text::{Style, Table};
use super::wording::{self, Figures};
use super::{GrowthHolding, Holding};
use crate::figures::span;
use crate::frames::FrameTable;
use crate::generations::{Generation, LARGE_BYTES, Thresholds};
use crate::graph::lost::Group;
use crate::graph::suspects::Suspect;
use crate::types::{TypeDelta, TypeUsage};
use crate::usage::{Delta, Usage};

const ROWS: usize = 5;
pub const TYPE_CHARS: usize = 120;
pub const PATH_CHARS: usize = 600;

pub(super) fn suspects(holding: Holding, style: &Style) -> Vec<String> {
    let table = Table::new("suspects:", "suspect", ROWS, style);
    table.lines(holding.suspects, |it| it.held, suspect)
}

pub(super) fn grown_suspects(holding: GrowthHolding, style: &Style) -> Vec<String> {
    let table = Table::new("suspects:", "suspect", ROWS, style);
    let mut lines = table.lines(
        holding.suspects,
        |it| it.growth.unwrap_or_default(),
        suspect,
    );
    if holding.unreachable != Delta::ZERO {
        let (state, change) = (state(holding.proves_loss), holding.unreachable.phrase());
        lines.extend([String::new(), format!("{state}: {change}")]);
    }
    lines
}

fn suspect(suspect: &Suspect) -> Vec<String> {
    let mut lines = vec![
        format!(
            "piling up in {}",
            shortened(&suspect.collection, TYPE_CHARS)
        ),
        shortened(&suspect.path.text, PATH_CHARS),
    ];
    let [held, retained] = [suspect.held.bytes, suspect.retained_bytes].map(wording::size);
    if held != retained {
        lines.push(format!(
            "(retains {retained} of its {held} alone; others hold the rest too)"
        ));
    }
    lines
}

fn state(proves_loss: bool) -> &'static str {
    if proves_loss {
        "lost"
    } else {
        "no holder found, but not known to be lost"
    }
}

pub(super) fn unheld(holding: Holding, frames: &FrameTable, style: &Style) -> Vec<String> {
    let unheld = holding.unheld;
    let heading = format!(
        "{}: {}",
        state(holding.proves_loss),
        unheld.unreachable().phrase()
    );
    let describe = |group: &Group| {
        let how = if group.is_direct {
            "directly"
        } else {
            "indirectly"
        };
        let site =
            Listing::new(frames.frames(group.stack).collect::<Vec<_>>(), style).headline(style);
        vec![
            format!("{}, {how}", shortened(&group.name, TYPE_CHARS)),
            format!("from {site}"),
        ]
    };
    let table = Table::new(&heading, "site", ROWS, style);
    let mut lines = table.lines(&unheld.groups, |group| group.usage, describe);
    let cycles = holding.cycles.iter().filter(|cycle| !cycle.is_reachable);
    lines.extend(cycles.take(style.sites.unwrap_or(ROWS)).map(|cycle| {
        format!(
            "  {} in {}: {}",
            wording::size(cycle.bytes),
            wording::counted(cycle.count, "cycle"),
            shortened(&cycle.ring, PATH_CHARS),
        )
    }));
    if unheld.by_stack_words.blocks > 0 {
        let held = unheld.by_stack_words.phrase();
        lines.extend([
            String::new(),
            format!("held only by a stack word, which may be stale: {held}"),
        ]);
    }
    lines
}

/// Empty if no type is known, since it would then repeat the sites.
pub(super) fn types(types: &[TypeUsage], style: &Style) -> Vec<String> {
    if !types.iter().any(|it| it.is_known) {
        return Vec::new();
    }
    let describe = |it: &TypeUsage| vec![type_name(&it.name, it.guessed_blocks > 0)];
    Table::new("types:", "type", ROWS, style).lines(types, |it| it.tally.total, describe)
}

pub(super) fn grown_types(types: &[TypeDelta], style: &Style) -> Vec<String> {
    let grown = &types[..types.partition_point(|it| it.delta() > Delta::ZERO)];
    if !grown.iter().any(|it| it.is_known) {
        return Vec::new();
    }
    let describe = |it: &TypeDelta| vec![type_name(&it.name, it.has_guesses)];
    Table::new("types that grew:", "type", ROWS, style).lines(grown, TypeDelta::delta, describe)
}

pub fn type_name(name: &str, is_guess: bool) -> String {
    shortened(name, TYPE_CHARS) + if is_guess { "?" } else { "" }
}

pub fn generations(types: [&[TypeUsage]; 4], thresholds: Thresholds) -> Vec<String> {
    let describe = |&generation: &Generation| {
        let ages = thresholds.ages(generation);
        let (from, to) = (span(ages.start.as_secs_f64()), span(ages.end.as_secs_f64()));
        let bounds = match generation {
            Generation::Young => format!("under {to}"),
            Generation::MiddleAged => format!("{from} to {to}"),
            Generation::Old => format!("{from} or more"),
            Generation::Large => format!("{} B or more", wording::count(LARGE_BYTES)),
        };
        let largest = types[generation as usize].first();
        let largest = largest.map(|it| type_name(&it.name, it.guessed_blocks > 0));
        let largest = largest.map_or(String::new(), |name| format!("; largest: {name}"));
        vec![format!("{} ({bounds}){largest}", generation.name())]
    };
    let total = |&generation: &Generation| total(types[generation as usize]);
    Table::new("generations:", "generation", 4, &Style::default()).lines(
        &Generation::ALL,
        total,
        describe,
    )
}

pub(super) fn total(types: &[TypeUsage]) -> Usage {
    let mut sum = Usage::default();
    types.iter().for_each(|it| sum += it.tally.total);
    sum
}
