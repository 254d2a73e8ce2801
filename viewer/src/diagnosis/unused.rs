//! Unused memory, which explains a heap that is large and does not grow.

use heaplens_analysis::export::style::{HEADING, Style};
use heaplens_analysis::figures::size;
use heaplens_analysis::model::waste::WasteGroup;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_analysis::waste::is_notable;
use serde_json::{Value, json};

use crate::views::waste;

const MAX_HOLDERS: usize = 3;

#[derive(Clone, Debug)]
pub struct UnusedHeap {
    bytes: u64,
    live_bytes: u64,
    /// The largest, and no more than it takes to account for nine tenths.
    holders: Vec<WasteGroup>,
}

impl UnusedHeap {
    /// `None` unless it is over a quarter of the heap.
    pub(super) fn of(heap: &SnapshotData) -> Option<Self> {
        let groups = heap.waste_groups().iter();
        let groups = groups.filter(|group| group.cause.kind.is_unused());
        let bytes: u64 = groups.clone().map(|group| group.amount.bytes).sum();
        let (live_bytes, mut left) = (heap.tally().total.bytes, bytes);
        let is_needed = |group: &&WasteGroup| {
            left -= group.amount.bytes;
            left + group.amount.bytes > bytes / 10
        };
        let holders = groups.take(MAX_HOLDERS).take_while(is_needed);
        is_notable(bytes, live_bytes).then(|| Self {
            bytes,
            live_bytes,
            holders: holders.cloned().collect(),
        })
    }

    /// Whether its snapshot tells of a heap of this size, and not of one from before a burst.
    pub(super) fn is_about(&self, heap_bytes: u64) -> bool {
        (heap_bytes / 2..=heap_bytes.saturating_mul(2)).contains(&self.live_bytes)
    }

    pub(super) fn lines(&self, style: &Style) -> Vec<String> {
        let (bytes, live) = (size(self.bytes), size(self.live_bytes));
        let mut lines = vec![style.paint(HEADING, format!("unused: {bytes} of the heap's {live}"))];
        for group in &self.holders {
            let bytes = size(group.amount.bytes);
            lines.push(format!("  {bytes:<9}  {}", waste::title(group)));
            lines.push(format!("  {:<9}  {}", "", waste::facts(group)));
            lines.push(format!("  {:<9}  to save it, {}", "", group.cause.remedy()));
        }
        lines
    }

    pub(super) fn json(&self) -> Value {
        let rows: Value = self.holders.iter().map(waste::row_json).collect();
        json!({"bytes": self.bytes, "live_bytes": self.live_bytes, "rows": rows})
    }
}
