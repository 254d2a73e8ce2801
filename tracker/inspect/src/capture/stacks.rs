//! Copies the recorder's stacks and their totals into the model.

use std::sync::atomic::Ordering;

use heaplens_analysis::model::heaps::{GLOBAL, Heaps, NATIVE};
use heaplens_analysis::model::stacks::{
    Churn, Location, Module, Node, Peak, StackId, Stacks, Totals,
};
use heaplens_recorder::record::{self, GAP, LockedRecorder, NO_MODULE, STATUS, ScopePart};

use super::{CaptureError, freeze, reserve_with_margin};
use crate::os;

/// How long the lists of a `StacksCopy` must be.
#[derive(Clone, Copy)]
pub(super) struct StackLengths {
    pub nodes: usize,
    pub rows: usize,
}

impl StackLengths {
    /// For the totals of the process, or of a scope.
    pub fn of(recorder: &LockedRecorder, scope: Option<ScopePart>) -> Self {
        let nodes = recorder.nodes().len();
        let rows = recorder.row_count(scope).min(nodes);
        Self { nodes, rows }
    }
}

#[derive(Default)]
pub(super) struct StacksCopy {
    nodes: Vec<record::Node>,
    /// By stack, the index of its row plus one, or 0.
    row_numbers: Vec<u32>,
    rows: Vec<record::Totals>,
    scope: Option<ScopePart>,
    pub peak_tick: Option<u32>,
    tick: u32,
}

impl StacksCopy {
    pub fn take(scope: Option<ScopePart>) -> Result<Self, CaptureError> {
        let mut copy = Self::default();
        loop {
            let recorder = freeze()?;
            let needed = StackLengths::of(&recorder, scope);
            if copy.has_capacity(needed) {
                copy.fill(&recorder, scope);
                return Ok(copy);
            }
            drop(recorder);
            copy.reserve(needed)?;
        }
    }

    pub fn has_capacity(&self, needed: StackLengths) -> bool {
        self.nodes.capacity() >= needed.nodes
            && self.row_numbers.len() >= needed.nodes
            && self.rows.capacity() >= needed.rows
    }

    /// Even an empty list gets a margin, since any thread can add to it.
    pub fn reserve(&mut self, needed: StackLengths) -> Result<(), CaptureError> {
        *self = Self::default();
        reserve_with_margin(&mut self.nodes, needed.nodes.max(1))?;
        reserve_with_margin(&mut self.rows, needed.rows.max(1))?;
        reserve_with_margin(&mut self.row_numbers, needed.nodes.max(1))?;
        self.row_numbers.push(0);
        // By doubling, which takes no loop over the items in a dev build.
        while let room @ 1.. = self.row_numbers.capacity() - self.row_numbers.len() {
            let count = room.min(self.row_numbers.len());
            self.row_numbers.extend_from_within(..count);
        }
        Ok(())
    }

    pub fn fill(&mut self, recorder: &LockedRecorder, scope: Option<ScopePart>) {
        self.nodes.extend_from_slice(recorder.nodes());
        let (numbers, rows) = (&mut self.row_numbers[..], &mut self.rows);
        self.peak_tick =
            recorder.for_each_row(scope, &mut |row| match numbers[row.stack as usize] {
                0 => {
                    rows.push(*row);
                    numbers[row.stack as usize] = rows.len() as u32;
                }
                number => rows[number as usize - 1].add(row),
            });
        (self.scope, self.tick) = (scope, os::coarse_tick());
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Visits the stacks that have a row, in ascending order.
    pub fn for_each_row(&self, mut visit: impl FnMut(&record::Totals)) {
        // This loop runs unoptimised over every node, so it makes no call for most.
        let (mut rest, rows) = (&self.row_numbers[..], &self.rows[..]);
        while let &[number, ref later @ ..] = rest {
            if number != 0 {
                visit(&rows[number as usize - 1]);
            }
            rest = later;
        }
    }

    pub fn to_stacks(&self, heaps: Heaps) -> Stacks {
        let mut stacks = Stacks {
            nodes: self.tree(),
            modules: modules(),
            heaps,
            is_of_scope: self.scope.is_some(),
            ..Stacks::default()
        };
        // A sample has too few of a thread's calls to tell either.
        let is_exact = self.scope.is_some() || record::sample_interval() == 0;
        let (mut at_peak, mut now) = (Vec::new(), Vec::new());
        self.for_each_row(|row| {
            let stack = StackId(row.stack);
            let (bytes, blocks) = (row.bytes, row.blocks);
            if blocks == 0 {
                // A scope's peak may have had a block that a mark has since taken the place of.
                if self.scope.is_some() {
                    add_held(&mut at_peak, stack, row.bytes_at_peak, row.blocks_at_peak);
                }
                return;
            }
            stacks.totals.push(Totals {
                stack,
                bytes,
                blocks,
            });
            if !is_exact {
                return;
            }
            // The process counts the blocks that marks lie in, and a scope the marks.
            let is_marked = !matches!(stacks.heaps.id_of(stack), GLOBAL | NATIVE);
            stacks.churn.push(if is_marked {
                Churn::default()
            } else {
                churn(row)
            });
            if !is_marked || self.scope.is_some() {
                let live_bytes = bytes.wrapping_sub(row.freed_bytes);
                add_held(&mut now, stack, live_bytes, blocks.wrapping_sub(row.frees));
                add_held(&mut at_peak, stack, row.bytes_at_peak, row.blocks_at_peak);
            }
        });
        stacks.peak = is_exact.then(|| self.peak(at_peak, now));
        stacks
    }

    /// The present moment may be above the last peak that a thread has reported.
    fn peak(&self, at_peak: Vec<Totals>, now: Vec<Totals>) -> Peak {
        let bytes = |rows: &[Totals]| rows.iter().map(|row| row.bytes).sum::<u64>();
        let (tick, stacks) = match self.peak_tick {
            Some(tick) if bytes(&at_peak) >= bytes(&now) => (tick, at_peak),
            _ => (self.tick, now),
        };
        let uptime = os::TICK * tick.wrapping_sub(STATUS.first_tick.load(Ordering::Relaxed));
        Peak { uptime, stacks }
    }

    fn tree(&self) -> Vec<Node> {
        let mut nodes = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let location = match node.address {
                GAP => Location::Gap,
                address => Location::Code {
                    module: (node.module != NO_MODULE).then_some(node.module),
                    address: address as u64,
                },
            };
            let caller = StackId(node.caller);
            nodes.push(Node { caller, location });
        }
        if nodes.is_empty() {
            nodes.push(Node {
                caller: StackId::EMPTY,
                location: Location::Gap,
            });
        }
        nodes
    }
}

/// A sum is below zero if records were dropped.
fn add_held(rows: &mut Vec<Totals>, stack: StackId, bytes: u64, blocks: u64) {
    if blocks as i64 > 0 && bytes as i64 >= 0 {
        rows.push(Totals {
            stack,
            bytes,
            blocks,
        });
    }
}

fn churn(row: &record::Totals) -> Churn {
    Churn {
        frees: row.frees.min(row.blocks),
        temporaries: row.temporaries.min(row.blocks),
        lifetime_ticks: row.lifetimes,
        longest_ticks: row.longest_lifetime.into(),
        reallocations: row.reallocations,
        copied_bytes: row.copied_bytes,
        growths: row.growths.min(row.blocks),
    }
}

fn modules() -> Vec<Module> {
    let modules = record::all_modules().map(|module| Module {
        path: os::module_path(module.path, module.is_executable),
        build_id: module.build_id.to_vec(),
        bias: module.bias as u64,
        is_executable: module.is_executable,
        retained_file: (module.retained_file.as_ref())
            .map(|file| file.start as u64..file.end as u64),
    });
    let mut modules: Vec<_> = modules.collect();
    modules.reverse();
    modules
}
