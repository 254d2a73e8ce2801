//! Running plans over blocks.

use heaplens_analysis::model::graph::Length;

use super::claims::Extent;
use super::contents::Contents;
use super::pages::Window;
use super::plans::{Count, Step};
use super::queue::Visit;
use super::{Tracer, flag};
use crate::debuginfo::typing::origin::Shape;
use crate::debuginfo::typing::program::Die;

/// Large blocks are copied out of the image in pieces of about this size.
pub(super) const CHUNK: u64 = 256 << 10;

/// The block or variable that is being walked.
#[derive(Default)]
pub(super) struct Holder {
    /// Its type is.
    pub is_certain: bool,
    pub is_local: bool,
    /// The value may lie in a buffer's spare capacity.
    pub may_be_unused: bool,
    /// Set by the walk when it may have missed a pointer.
    pub is_doubted: bool,
    /// If it is `Some`, the walk claims no block, and lists here where raw pointers lead.
    pub raw_pointers: Option<Vec<(u64, Die)>>,
    /// Set by the walk of a B-tree's node: its entries, and the size of each.
    pub length: Option<(u64, u32)>,
}

impl Tracer<'_, '_> {
    pub fn drain_queue(&mut self) {
        while let Some(group) = self.queue.next_group() {
            for visit in group {
                self.visit(visit);
            }
        }
    }

    fn visit(&mut self, visit: Visit) {
        let index = visit.block as usize;
        let (block, contents) = (
            self.blocks[index],
            self.plans.contents[visit.contents.0 as usize],
        );
        let mut holder = Holder {
            is_certain: self.states[index].block_type.is_certain(),
            may_be_unused: visit.extent.is_none(),
            ..Holder::default()
        };
        let extent = match visit.extent {
            Some(extent) => extent,
            None => Extent::all((block.size - contents.header) / contents.stride),
        };
        let is_dropped = contents.header != 0 && self.pages.word(block.address) == Some(0);
        let first_edge = self.edges.len();
        if let (Some((_, plan)), false) = (contents.value, is_dropped) {
            let steps = self.plans.steps(plan);
            if contents.shape == Shape::Table {
                self.walk_table(&steps, &contents, block.address, block.size, &mut holder);
            } else {
                let start = block.address + contents.header;
                let before_end = extent.len.min(extent.capacity - extent.first);
                let first = start + extent.first * contents.stride;
                self.walk_values(&steps, &contents, first, before_end, &mut holder);
                if before_end < extent.len {
                    self.walk_values(
                        &steps,
                        &contents,
                        start,
                        extent.len - before_end,
                        &mut holder,
                    );
                }
            }
        }
        if self.previews.is_some() && !is_dropped {
            self.add_preview(visit.block, &contents, visit.extent);
        }
        if let Some((elements, element_bytes)) = holder.length {
            self.lengths.push(Length {
                block: visit.block,
                element_bytes,
                elements,
            });
        }
        let state = &mut self.states[index];
        (state.first_edge, state.edge_count) = (first_edge, (self.edges.len() - first_edge) as u32);
        if holder.is_doubted || !holder.is_certain {
            state.flags |= flag::DOUBTED;
        }
        if contents.header != 0 {
            state.flags |= flag::COUNTED;
        }
    }

    fn walk_values(
        &mut self,
        steps: &[Step],
        contents: &Contents,
        start: u64,
        count: u64,
        holder: &mut Holder,
    ) {
        let (stride, end) = (contents.stride, start + count * contents.stride);
        match steps {
            // Bytes are how programs store values of any type.
            [] if stride == 1 => {
                let label = self.plans.element_label;
                holder.is_doubted |= self.is_untyped_byte(contents);
                self.scan_words(start..end, label);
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
                        self.run(steps, &window, next, holder);
                        next += stride;
                    }
                }
            }
        }
    }

    /// `MaybeUninit<u8>`, in which values may be packed at any offset.
    fn is_untyped_byte(&mut self, contents: &Contents) -> bool {
        self.plans.names.list[contents.name as usize].contains("MaybeUninit")
    }

    fn walk_table(
        &mut self,
        steps: &[Step],
        contents: &Contents,
        address: u64,
        size: u64,
        holder: &mut Holder,
    ) {
        let Some((buckets, control)) = contents.table_layout(size).filter(|_| !steps.is_empty())
        else {
            return;
        };
        let (control, stride) = (address + control, contents.stride);
        let mut bucket = 0;
        while bucket < buckets {
            let count = (buckets - bucket).min(CHUNK / stride.max(1) + 1);
            let end = bucket + count;
            let states = self.read_block(control + bucket, count);
            let entries = self.read_block(control - end * stride, count * stride);
            while bucket < end {
                if states.read(control + bucket, 1) & 0x80 == 0 {
                    self.run(steps, &entries, control - (bucket + 1) * stride, holder);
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
    pub fn run(&mut self, steps: &[Step], window: &Window, base: u64, holder: &mut Holder) {
        let mut index = 0;
        while index < steps.len() {
            match &steps[index] {
                Step::Pointer(pointer) => self.follow(pointer, window, base, holder),
                &Step::Words { offset, len, label } => {
                    self.scan_field(window, base + offset, len, label, holder.is_local);
                }
                Step::Choice {
                    offset,
                    size,
                    cases,
                    otherwise,
                } => {
                    let (tag, mut plan, mut case) =
                        (window.read(base + offset, *size), *otherwise, 0);
                    while case < cases.len() {
                        if cases[case].0 == tag {
                            plan = cases[case].1;
                            break;
                        }
                        case += 1;
                    }
                    let steps = self.plans.steps(plan);
                    self.run(&steps, window, base, holder);
                }
                &Step::Repeat {
                    plan,
                    stride,
                    count,
                } => {
                    let steps = self.plans.steps(plan);
                    let count = match count {
                        _ if steps.is_empty() => 0,
                        Count::Fixed(count) => count,
                        Count::Stored {
                            offset,
                            extra,
                            limit,
                        } => limit.min(window.read(base + offset, 2) + extra),
                    };
                    for element in 0..count {
                        self.run(&steps, window, base + element * stride, holder);
                    }
                }
                &Step::Length {
                    offset,
                    element_bytes,
                } => holder.length = Some((window.read(base + offset, 2), element_bytes)),
                // A local may be an old copy.
                Step::Slots(_) if holder.is_local || holder.may_be_unused => {}
                Step::Slots(slots) => self.find_vacant_slots(slots, window, base),
                Step::Doubt => holder.is_doubted = true,
            }
            index += 1;
        }
    }
}
