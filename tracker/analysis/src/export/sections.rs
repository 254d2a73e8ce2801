//! The parts of a text report about holders, types, sites and generations.

use std::cmp::Reverse;

use super::escape::shortened;
use super::listing::{Listing, merged};
use super::style::{DETAIL, Style};
use super::table::Table;
use super::wording::Figures;
use crate::figures::{count, counted, size, span};
use crate::generations::{Generation, LARGE_BYTES, Thresholds};
use crate::graph::lost::{Losses, LostBlocks};
use crate::graph::suspects::Suspect;
use crate::snapshot::{DiffData, SiteList, SnapshotData};
use crate::types::{TypeDelta, TypeUsage};
use crate::usage::{Delta, Usage};

const MAX_ROWS: usize = 5;
pub(super) const MAX_SITES: usize = 10;
pub const MAX_TYPE_CHARS: usize = 120;
pub const MAX_PATH_CHARS: usize = 600;

pub(super) fn suspects(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let table = Table::new("suspects:", "suspect", MAX_ROWS, style);
    table.lines(snapshot.suspect_list(), |suspect| suspect.held, suspect)
}

pub(super) fn grown_suspects(diff: &DiffData, unreachable: Delta, style: &Style) -> Vec<String> {
    let table = Table::new("suspects:", "suspect", MAX_ROWS, style);
    let growth = |suspect: &Suspect| suspect.growth.unwrap_or_default();
    let mut lines = table.lines(diff.suspect_list(), growth, suspect);
    if unreachable != Delta::ZERO {
        let (state, change) = (state(diff.proves_loss()), unreachable.phrase());
        lines.extend([String::new(), format!("{state}: {change}")]);
    }
    lines
}

fn suspect(suspect: &Suspect) -> Vec<String> {
    let collection = shortened(&suspect.collection, MAX_TYPE_CHARS);
    let mut lines = vec![
        format!("piling up in {collection}"),
        shortened(&suspect.path.to_string(), MAX_PATH_CHARS),
    ];
    let [held, retained] = [suspect.held.bytes, suspect.retained_bytes].map(size);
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

pub(super) fn losses(snapshot: &SnapshotData, losses: &Losses, style: &Style) -> Vec<String> {
    let frames = snapshot.frames(SiteList::Live);
    let total = losses.unreachable().phrase();
    let heading = format!("{}: {total}", state(snapshot.proves_loss()));
    let describe = |group: &LostBlocks| {
        let prefix = if group.is_direct { "" } else { "in" };
        let name = shortened(&group.name, MAX_TYPE_CHARS);
        let site = Listing::of(frames, group.stack, style).headline();
        let site = style.paint(DETAIL, format!("from {site}"));
        vec![format!("{name}, {prefix}directly"), site]
    };
    let table = Table::new(&heading, "site", MAX_ROWS, style);
    let mut lines = table.lines(&losses.groups, |group| group.usage, describe);
    let cycles = snapshot.cycle_list().iter();
    let unreachable = cycles.filter(|cycle| !cycle.is_reachable);
    for cycle in unreachable.take(style.sites.unwrap_or(MAX_ROWS)) {
        let (size, count) = (size(cycle.bytes), counted(cycle.count, "cycle"));
        let ring = shortened(&cycle.ring, MAX_PATH_CHARS);
        lines.push(format!("  {size} in {count}: {ring}"));
    }
    if losses.by_stack_words.blocks > 0 {
        let held = losses.by_stack_words.phrase();
        let line = format!("held only by a stack word, which may be stale: {held}");
        lines.extend([String::new(), line]);
    }
    lines
}

pub(super) fn types_and_sites(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let mut lines = types(snapshot.by_type(None), style);
    let follows_other_lists = snapshot.has_references() || !lines.is_empty();
    let heading = if follows_other_lists { "sites:" } else { "" };
    let table = Table::new(heading, "site", MAX_SITES, style);
    lines.extend(sites(snapshot, table, usize::MAX, style));
    lines
}

/// The largest sites, each with at most `details` lines of its stack.
pub(super) fn sites(of: &SnapshotData, table: Table, details: usize, style: &Style) -> Vec<String> {
    let amounts = of.tally().sites.iter().map(|site| (site.stack, site.live));
    let mut sites = merged(of.frames(SiteList::Live), amounts, style);
    sites.sort_by_key(|&(_, live)| Reverse(live));
    let describe = |(listing, _): &(Listing, Usage)| listing.first_lines(details);
    table.lines(&sites, |&(_, live)| live, describe)
}

/// Empty if no type is known, since it would then repeat the sites.
fn types(types: &[TypeUsage], style: &Style) -> Vec<String> {
    if !types.iter().any(|usage| usage.is_known) {
        return Vec::new();
    }
    let describe = |usage: &TypeUsage| vec![type_name(&usage.name, usage.guessed_blocks > 0)];
    Table::new("types:", "type", MAX_ROWS, style).lines(types, |usage| usage.tally.total, describe)
}

pub(super) fn grown_types(types: &[TypeDelta], style: &Style) -> Vec<String> {
    let grown = &types[..types.partition_point(|change| change.delta() > Delta::ZERO)];
    if !grown.iter().any(|change| change.is_known) {
        return Vec::new();
    }
    let describe = |change: &TypeDelta| vec![type_name(&change.name, change.has_guesses)];
    Table::new("types that grew:", "type", MAX_ROWS, style).lines(grown, TypeDelta::delta, describe)
}

pub fn type_name(name: &str, is_guess: bool) -> String {
    shortened(name, MAX_TYPE_CHARS) + if is_guess { "?" } else { "" }
}

pub fn generations(snapshot: &SnapshotData, style: &Style) -> Vec<String> {
    let thresholds = Thresholds::at(snapshot.state().moment);
    let describe = |&generation: &Generation| {
        let ages = thresholds.ages(generation);
        let (from, to) = (span(ages.start.as_secs_f64()), span(ages.end.as_secs_f64()));
        let bounds = match generation {
            Generation::Young => format!("under {to}"),
            Generation::MiddleAged => format!("{from} to {to}"),
            Generation::Old => format!("{from} or more"),
            Generation::Large => format!("{} B or more", count(LARGE_BYTES)),
        };
        let largest = snapshot.by_type(Some(generation)).first();
        let largest = largest.map(|usage| type_name(&usage.name, usage.guessed_blocks > 0));
        let largest = largest.map_or(String::new(), |name| format!("; largest: {name}"));
        vec![format!("{} ({bounds}){largest}", generation.name())]
    };
    let total = |&generation: &Generation| total(snapshot.by_type(Some(generation)));
    let mut table = Table::new("generations:", "generation", 0, style);
    // All are listed, however few sites the style asks for.
    table.max_rows = Generation::ALL.len();
    table.lines(&Generation::ALL, total, describe)
}

pub(super) fn total(types: &[TypeUsage]) -> Usage {
    types.iter().map(|usage| usage.tally.total).sum()
}
