//! Where a test that exceeded a limit allocated.

use std::cmp::Reverse;

use super::listing::merged;
use super::style::Style;
use super::wording::Figures;
use crate::frames::FrameTable;
use crate::usage::Tally;

const MAX_SITES: usize = 3;
const MAX_STACK_LINES: usize = 2;

/// The sites with the most bytes, or blocks. `tally` has what each allocated, freed or not.
pub fn text(table: &FrameTable, tally: &Tally, by_blocks: bool) -> Vec<String> {
    let style = Style::plain();
    let mut rows = merged(table, tally, &style);
    rows.sort_by_key(|(_, sum)| Reverse((by_blocks.then_some(sum.blocks), *sum)));

    let mut lines = Vec::new();
    for (listing, sum) in rows.iter().take(MAX_SITES) {
        lines.push(format!("  {}: {}", sum.phrase(), listing.headline()));
        let details = listing.details().into_iter().take(MAX_STACK_LINES);
        lines.extend(details.map(|detail| format!("      {detail}")));
    }
    lines
}
