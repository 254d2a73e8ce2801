//! Walks blocks and variables: runs the plan of a type over each value, and follows its pointers.

use heaplens_analysis::model::graph::{Edge, Length};
use heaplens_analysis::model::heap::Block;
use heaplens_common::toolchain::types::MAYBE_UNINIT;

use super::block_types::Extent;
use super::contents::Contents;
use super::element_hashes::Elements;
use super::pages::Window;
use super::queue::Visit;
use super::walk_plans::Step;
use super::{Tracer, flag};
use crate::debuginfo::typing::program::Die;
use crate::debuginfo::typing::site_type::{Requester, Shape};

/// Large blocks are copied out of the image in pieces of about this size.
pub(super) const CHUNK: u64 = 256 << 10;

/// The state of walking one block or variable.
#[derive(Default)]
pub(super) struct Walk {
    /// Its type is certain.
    pub is_certain: bool,
    pub is_local: bool,
    /// The value may lie in a buffer's spare capacity.
    pub may_be_unused: bool,
    /// The value is in a `MaybeUninit`, whose words have their edges. The walk only takes notes.
    pub is_unproven: bool,
    /// The block that the value is in, if it is known to be in use.
    pub block: Option<u32>,
    /// Set by the walk when it may have missed a pointer.
    pub needs_scan: bool,
    /// Set by the walk of a union.
    pub has_union: bool,
    /// If it is `Some`, the walk claims no block, and lists here where raw pointers lead.
    pub raw_pointers: Option<Vec<(u64, Die)>>,
    /// Set by the walk of a B-tree's node: its entries, and the size of each.
    pub length: Option<(u64, u32)>,
}

impl Tracer<'_, '_> {
    /// Returns the variable's edges, and walks the blocks that it claims.
    pub fn walk_variable(
        &mut self,
        die: Die,
        window: &Window,
        base: u64,
        walk: &mut Walk,
    ) -> Vec<Edge> {
        let (plan, first_edge) = (self.plans.of_variable(die), self.edges.len());
        let steps = self.plans.steps(plan);
        self.run(&steps, window, base, walk);
        let edges = self.edges.split_off(first_edge);
        self.drain_queue();
        edges
    }

    pub fn drain_queue(&mut self) {
        while let Some(group) = self.queue.next_group() {
            for visit in group {
                self.visit(visit);
            }
        }
    }

    fn visit(&mut self, visit: Visit) {
        let index = visit.block as usize;
        let (block, contents) = (self.blocks[index], *self.plans.contents(visit.contents));
        let mut walk = Walk {
            is_certain: self.states[index].block_type.is_certain(),
            may_be_unused: visit.extent.is_none(),
            block: visit.extent.map(|_| visit.block),
            ..Walk::default()
        };
        let extent = match visit.extent {
            Some(extent) => extent,
            None => Extent::all((block.size - contents.header) / contents.stride),
        };
        let is_dropped = contents.header != 0 && self.pages.word(block.address) == Some(0);
        let first_edge = self.edges.len();
        // Std keeps no pointer in a buffer of bytes, and a test's captured output can be large.
        let is_plain_data = contents.stride == 1
            && visit.extent.is_none()
            && self.site_of(visit.block).requester == Requester::Std;
        if !is_dropped
            && !is_plain_data
            && let Some((_, plan)) = contents.value
        {
            let steps = self.plans.steps(plan);
            if contents.shape == Shape::Table {
                self.walk_table(&steps, &contents, block, &mut walk);
            } else {
                let start = block.address + contents.header;
                let before_end = extent.len.min(extent.capacity - extent.first);
                let first = start + extent.first * contents.stride;
                self.walk_values(&steps, &contents, first, before_end, &mut walk);
                if before_end < extent.len {
                    let wrapped = extent.len - before_end;
                    self.walk_values(&steps, &contents, start, wrapped, &mut walk);
                }
            }
        }
        if !is_dropped {
            self.note_visit(visit, &contents);
        }
        if self.previews.is_some() && !is_dropped {
            self.add_preview(visit.block, &contents, visit.extent);
        }
        if let Some((elements, element_bytes)) = walk.length {
            self.lengths.push(Length {
                block: visit.block,
                element_bytes,
                elements,
            });
        }
        self.set_edges(visit.block, first_edge);
        self.has_union[index] = walk.has_union;
        if walk.needs_scan || !walk.is_certain && !is_plain_data {
            self.set(visit.block, flag::NEEDS_SCAN);
        }
        if contents.header != 0 {
            self.set(visit.block, flag::COUNTED);
        }
        if contents.may_be_future && !is_dropped {
            self.boxed_futures.push((visit.block, visit.contents));
        }
    }

    fn walk_values(
        &mut self,
        steps: &[Step],
        contents: &Contents,
        start: u64,
        count: u64,
        walk: &mut Walk,
    ) {
        let (stride, end) = (contents.stride, start + count * contents.stride);
        match steps {
            // A buffer of bytes may store values of any type.
            [] if stride == 1 => {
                // In `MaybeUninit<u8>` they may be packed at any offset.
                let name = &self.plans.names.values[contents.name as usize];
                walk.needs_scan |= name.contains(MAYBE_UNINIT);
                self.scan_words(start..end, self.plans.element_label);
            }
            [] => {}
            &[Step::Words { len: 8, label, .. }] if stride == 8 && start & 7 == 0 => {
                self.scan_words(start..end, label);
            }
            _ => {
                let mut next = start;
                while next < end {
                    let len = (end - next).min(stride * (CHUNK / stride + 1));
                    let (window, window_end) = (self.read_block(next, len), next + len);
                    while next < window_end {
                        self.run(steps, &window, next, walk);
                        next += stride;
                    }
                    self.pages.recycle(window);
                }
            }
        }
    }

    fn walk_table(&mut self, steps: &[Step], contents: &Contents, block: Block, walk: &mut Walk) {
        let layout = contents.table_layout(block.size);
        let Some((buckets, control)) = layout.filter(|_| !steps.is_empty()) else {
            return;
        };
        let control = block.address + control;
        self.for_each_entry(
            control,
            buckets,
            contents.stride,
            |tracer, entries, address| {
                tracer.run(steps, entries, address, walk);
            },
        );
    }

    /// Visits the full buckets of the hash table whose control bytes are at `control`.
    pub fn for_each_entry(
        &mut self,
        control: u64,
        buckets: u64,
        stride: u64,
        mut visit: impl FnMut(&mut Self, &Window, u64),
    ) {
        let mut bucket = 0;
        while bucket < buckets {
            let count = (buckets - bucket).min(CHUNK / stride.max(1) + 1);
            let end = bucket + count;
            let states = self.read_block(control + bucket, count);
            let entries = self.read_block(control - end * stride, count * stride);
            while bucket < end {
                if states.read(control + bucket, 1) & 0x80 == 0 {
                    visit(self, &entries, control - (bucket + 1) * stride);
                }
                bucket += 1;
            }
        }
    }

    pub fn read_block(&mut self, address: u64, len: u64) -> Window {
        let window = self.pages.window(address, len);
        self.is_any_block_unreadable |= window.has_holes;
        window
    }

    /// Finds the pointers in the value at `base`. It recurses only as deep as types nest.
    pub fn run(&mut self, steps: &[Step], window: &Window, base: u64, walk: &mut Walk) {
        // Plain loops, because iterators are several times slower at opt-level 0.
        let mut index = 0;
        while index < steps.len() {
            match &steps[index] {
                Step::Pointer(pointer) => self.follow(pointer, window, base, walk),
                Step::Words { .. } if walk.is_unproven => {}
                &Step::Words { offset, len, label } => {
                    self.scan_field(window, base + offset, len, label, walk.is_local);
                }
                Step::Choice(choice) => {
                    let tag = window.read(base + choice.offset, choice.size);
                    let (cases, mut case) = (&*choice.cases, 0);
                    while case < cases.len() && cases[case].0 != tag {
                        case += 1;
                    }
                    let plan = cases.get(case).map_or(choice.otherwise, |&(_, plan)| plan);
                    let steps = self.plans.steps(plan);
                    self.run(&steps, window, base, walk);
                }
                Step::Repeat(repeat) => {
                    let steps = self.plans.steps(repeat.plan);
                    let count = match repeat.in_use {
                        _ if steps.is_empty() => 0,
                        Some((len_at, extra)) => window.read(base + len_at, 2) + extra,
                        None => repeat.capacity,
                    };
                    for element in 0..count.min(repeat.capacity) {
                        self.run(&steps, window, base + element * repeat.stride, walk);
                    }
                }
                &Step::Length {
                    len_at,
                    keys: (keys_at, stride),
                    entry_size,
                    capacity,
                } => {
                    let len = window.read(base + len_at, 2);
                    walk.length = Some((len, entry_size));
                    self.note_node(len, capacity, walk);
                    if let Some(block) = walk.block.filter(|_| self.areas.wants_element_hashes) {
                        self.elements_to_hash.push(Elements {
                            block,
                            address: base + keys_at,
                            len: len.min(capacity),
                            stride,
                            buckets: None,
                            die: None,
                        });
                    }
                }
                // A local may be a stale copy of the channel.
                Step::Slots(_) if walk.is_local || walk.may_be_unused => {}
                Step::Slots(slots) => self.find_vacant_slots(slots, window, base),
                Step::NeedsScan => walk.needs_scan = true,
                Step::Union => walk.has_union = true,
                Step::Note(note) => self.take_note(note, window, base, walk),
            }
            index += 1;
        }
    }
}
