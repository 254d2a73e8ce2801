//! The peak as text.

use super::style::{HEADING, Style};
use super::table::Table;
use super::wording::{Figures, coverage_of_stacks};
use super::{sections, text};
use crate::snapshot::{SiteList, SnapshotData};

pub(super) const TOP_SITES: usize = 3;
pub(super) const TOP_STACK_LINES: usize = 2;

/// `peak: 49.0 MB in 193 blocks`
pub fn title(peak: &SnapshotData) -> String {
    format!("peak: {} live", peak.tally().total.phrase())
}

/// `peak` is what `SnapshotData::peak` gives.
pub fn view(peak: &SnapshotData, style: &Style) -> String {
    let covers = coverage_of_stacks(peak);
    let seconds = peak.state().moment.uptime.as_secs_f64();
    let mut lines = vec![
        style.paint(HEADING, title(peak)),
        format!("covers {covers}; {seconds:.1} s into the run"),
    ];
    let advice = peak.frames(SiteList::Live).advice.as_deref();
    lines.extend(text::caveats(&[], peak.state().gaps, advice, style));
    lines.extend(sections::types_and_sites(peak, style));
    lines.join("\n")
}

/// The few largest sites, for a screen that has more to say.
pub fn top(peak: &SnapshotData, heading: &str, style: &Style) -> Vec<String> {
    let table = Table::new(heading, "site", TOP_SITES, style);
    sections::sites(peak, table, TOP_STACK_LINES, style)
}
