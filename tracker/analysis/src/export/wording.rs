//! Figures and phrases that several outputs share.

use std::ops::AddAssign;

use super::escape::shortened;
use super::style;
use crate::diff::Pair;
pub use crate::figures::{count, size};
use crate::figures::{counted, signed};
use crate::model::heap::Gaps;
use crate::snapshot::{DiffData, SnapshotData};
use crate::usage::{Delta, Usage};

const MAX_LABEL_CHARS: usize = 80;

/// An amount or a change, as bytes and as blocks.
pub trait Figures: Copy + Default + AddAssign {
    fn figures(self) -> [String; 2];

    fn emphasis(self) -> anstyle::Style {
        style::AMOUNT
    }

    /// `15.2 kB in 3 blocks`
    fn phrase(self) -> String {
        self.figures().join(" in ")
    }
}

impl Figures for Usage {
    fn figures(self) -> [String; 2] {
        [size(self.bytes), counted(self.blocks, "block")]
    }
}

impl Figures for Delta {
    fn figures(self) -> [String; 2] {
        let blocks = signed(self.blocks, |blocks| counted(blocks, "block"));
        [signed(self.bytes, size), blocks]
    }

    fn emphasis(self) -> anstyle::Style {
        style::of_change(self.bytes)
    }
}

/// `snapshot 2 "after login"`, counting from 1.
pub(super) fn title(snapshot: &SnapshotData) -> String {
    let number = u64::from(snapshot.state().moment.epoch) + 1;
    match &snapshot.state().label {
        Some(label) => format!(
            "snapshot {number} \"{}\"",
            shortened(label, MAX_LABEL_CHARS)
        ),
        None => format!("snapshot {number}"),
    }
}

/// `snapshot 2: 15.2 kB in 3 blocks live`
pub(super) fn title_and_total(snapshot: &SnapshotData) -> String {
    let total = snapshot.tally().total.phrase();
    format!("{}: {total} live", title(snapshot))
}

pub fn coverage(snapshot: &SnapshotData) -> String {
    let (heap, coverage, mut parts) = (snapshot.state(), snapshot.coverage(), Vec::new());
    if let Some(id) = coverage.scope {
        let scope = heap.scopes.iter().find(|scope| scope.id == id);
        parts.push(match scope.and_then(|scope| scope.name.as_deref()) {
            Some(name) => format!("of scope \"{}\"", shortened(name, MAX_LABEL_CHARS)),
            None => format!("of scope {id}"),
        });
    }
    if let Some(id) = coverage.family {
        parts.push(format!("from thread {id} and its descendants"));
    }
    if let Some(epoch) = coverage.born_after {
        parts.push(format!("allocated after snapshot {}", u64::from(epoch) + 1));
    }
    if let Some(choice) = coverage.heap {
        parts.push(match heap.stacks.heaps.name_of_choice(choice) {
            Some(name) => format!("of heap \"{}\"", shortened(name, MAX_LABEL_CHARS)),
            None => "of a heap that had not been used".to_owned(),
        });
    }
    let mut text = if parts.is_empty() {
        "the whole process".to_owned()
    } else {
        format!("only blocks {}", parts.join(", "))
    };
    if coverage.counts_cached {
        text += ", with what heaps have cached";
    }
    text
}

/// The same for its peak and its churn, which only a choice of heap or `measure` narrows.
pub fn coverage_of_stacks(snapshot: &SnapshotData) -> String {
    if snapshot.state().stacks.is_of_scope {
        return "the measured work, and the threads that it started".to_owned();
    }
    coverage(snapshot.peak().unwrap_or(snapshot))
}

pub(super) fn coverage_of_both(diff: &DiffData) -> String {
    let Pair { before, after } = diff.snapshots().map(coverage);
    if before == after {
        after
    } else {
        format!("{before} before, but {after} after")
    }
}

/// The gaps that bear on a diff: those of either snapshot.
pub fn gaps_of_both(diff: &DiffData) -> Gaps {
    let Pair { before, after } = diff.snapshots().map(|snapshot| snapshot.state().gaps);
    Gaps {
        paused: before.paused || after.paused,
        pauses: before.pauses.max(after.pauses),
        missed_allocations: before.missed_allocations.max(after.missed_allocations),
        missed_frees: before.missed_frees.max(after.missed_frees),
        sample_interval: before.sample_interval.max(after.sample_interval),
    }
}

/// One sentence for each kind of gap.
pub fn gaps(gaps: Gaps) -> Vec<String> {
    let mut sentences = Vec::new();
    if gaps.sample_interval != 0 {
        let interval = size(gaps.sample_interval);
        sentences.push(format!(
            "sampled about every {interval}, so all figures are estimates"
        ));
    }
    if gaps.paused {
        sentences
            .push("taken while tracking was paused; blocks allocated in a pause are absent".into());
    } else if gaps.pauses > 0 {
        let times = counted(gaps.pauses, "time");
        sentences.push(format!(
            "tracking was paused {times}; blocks allocated in a pause are absent"
        ));
    }
    if gaps.missed_allocations > 0 {
        let missed = counted(gaps.missed_allocations, "allocation");
        sentences.push(format!("{missed} could not be recorded"));
    }
    if gaps.missed_frees > 0 {
        let missed = counted(gaps.missed_frees, "free");
        sentences.push(format!(
            "{missed} could not be recorded, so freed blocks may be listed"
        ));
    }
    sentences
}

impl SnapshotData {
    /// Why an unreachable block may be held after all, one sentence each.
    pub fn doubts(&self) -> Vec<String> {
        self.host().run(|| {
            let mut doubts = gaps(self.state().gaps);
            if let Some(graph) = self.graph() {
                doubts.extend_from_slice(&graph.incomplete);
            }
            doubts
        })
    }
}
