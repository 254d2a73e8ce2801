//! Finds the bytes of each block that the program could do without.
//!
//! The walk takes notes as it goes, and they are judged once every block has its type and its edges.
//! Notes add no edge and claim no block, so they cannot change what is called lost.
//!
//! | File | Finds |
//! |---|---|
//! | `capacity` | how full each collection is |
//! | `reach` | lengths that are too low |
//! | `slices` | what is in use of the buffers behind `Bytes` and `BytesMut` |
//! | `duplicates` | equal strings and byte buffers |
//! | `variants` | enums and futures that are larger than most of their values need |
//! | `variables` | futures that keep a large variable while they wait |
//! | `padding` | the gaps in structs |
//! | `declarations` | the field that would have to change |
//!
//! A value in a `MaybeUninit` is *unproven*: it may be garbage. Containers such as `lru` and
//! `smallvec` keep their elements there, so it is read too, and believed if it fits its block.

mod capacity;
mod declarations;
mod duplicates;
mod padding;
mod reach;
mod slices;
mod variables;
mod variants;

use std::collections::HashMap;
use std::ops::Range;

use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::graph::EdgeKind;
use heaplens_analysis::model::tasks::Tasks;
use heaplens_analysis::model::waste::{Cause, Waste, WasteAmount, WasteSearch, Wasted};
use heaplens_common::toolchain::types::Known;

use self::capacity::{Fill, UnprovenFill};
pub(super) use self::declarations::Enclosing;
use self::slices::{Slice, SliceFields};
use self::variables::LargeVariable;
pub(super) use self::variants::{Enums, room_in_field, room_in_variants};
use self::variants::{Tag, VariantCount};
use super::Tracer;
use super::pages::Window;
use super::walk::Walk;
use super::walk_plans::{Member, PlanId, Plans, Step};
use crate::debuginfo::typing::program::{Kind, Type};

/// A step of a plan that only takes a note.
pub(super) enum Note {
    Slice(SliceFields),
    /// The offset of the address in what several `BytesMut`s share.
    SharedBuffer(u64),
    BorrowedSlice {
        address_at: u64,
        len_at: u64,
        stride: u64,
    },
    /// The offsets of a `Drain` or its like.
    Draining(Range<u64>),
    Variant(Tag),
    Unproven(PlanId),
}

#[derive(Default)]
pub(super) struct Notes {
    /// Indexed by block, as is the next. Both are empty unless waste is looked for.
    fills: Vec<Option<Fill>>,
    /// How many words that only look like pointers to it are in no value that was read. Such a word
    /// may be the real owner, or one more slice.
    unexplained: Vec<i32>,
    /// How many of a block's first bytes a raw pointer or a borrowed slice shows to be in use.
    reach: HashMap<u32, u64>,
    unproven: Vec<UnprovenFill>,
    slices: Vec<Slice>,
    /// The blocks that are the buffer of a `Bytes` or a `BytesMut`.
    sliced: Vec<u32>,
    tallies: Vec<VariantCount>,
    /// Of the B-tree nodes that have tallies: the entries, and the slots for them.
    nodes: HashMap<u32, (u64, u64)>,
    variables: Vec<LargeVariable>,
}

impl Notes {
    pub fn new(search: WasteSearch, blocks: usize) -> Self {
        let blocks = blocks * usize::from(search != WasteSearch::None);
        Self {
            fills: vec![None; blocks],
            unexplained: vec![0; blocks],
            ..Self::default()
        }
    }

    fn explain(&mut self, block: u32) {
        if let Some(count) = self.unexplained.get_mut(block as usize) {
            *count -= 1;
        }
    }

    fn has_unknown_holder(&self, block: u32) -> bool {
        self.unexplained[block as usize] > 0
    }
}

impl Plans<'_, '_> {
    /// The note to take of a struct or a union, if any.
    pub fn note_step(&mut self, member: &Member, of: &Type, known: Known) -> Option<Step> {
        let note = match known {
            Known::Bytes => Note::Slice(self.slice_fields(member, of, false)?),
            Known::BytesMut => Note::Slice(self.slice_fields(member, of, true)?),
            Known::SharedBytes => Note::SharedBuffer(self.shared_buffer_field(member, of)?),
            Known::MaybeUninit if self.waste != WasteSearch::None => {
                let mut value = member.inner(*of.arguments.first()?, 0, "");
                value.room = 0;
                let inner = self.program.type_of(value.die);
                // Nothing smaller has both an address and a length.
                if inner.size < 16 || matches!(inner.kind, Kind::Primitive(_)) {
                    return None;
                }
                Note::Unproven(self.plan(vec![value]))
            }
            _ => return None,
        };
        Some(Step::Note(Box::new(note)))
    }
}

impl Tracer<'_, '_> {
    pub fn take_note(&mut self, note: &Note, window: &Window, base: u64, walk: &Walk) {
        match note {
            _ if walk.raw_pointers.is_some() => {}
            Note::Slice(fields) => self.note_slice(fields, window, base, walk),
            &Note::SharedBuffer(at) => self.note_shared_buffer(window.read(base + at, 8)),
            &Note::BorrowedSlice {
                address_at,
                len_at,
                stride,
            } => {
                let bytes = window.read(base + len_at, 8).wrapping_mul(stride);
                self.note_reach(window.read(base + address_at, 8).wrapping_add(bytes));
            }
            Note::Draining(range) => {
                let offsets = range.clone().step_by(8);
                self.note_changing(offsets.map(|at| window.read(base + at, 8)).collect());
            }
            Note::Variant(tag) => self.note_variant(tag, window, base, walk),
            &Note::Unproven(plan) => {
                let mut unproven = Walk {
                    is_local: walk.is_local,
                    is_unproven: true,
                    may_be_unused: true,
                    ..Walk::default()
                };
                let steps = self.plans.steps(plan);
                self.run(&steps, window, base, &mut unproven);
            }
        }
    }

    /// Also types the buffers behind slices, whether or not waste is looked for. Call it last.
    pub fn find_waste(&mut self, tasks: &Tasks) -> Option<Waste> {
        self.type_sliced_buffers();
        let search = self.plans.waste;
        if search == WasteSearch::None {
            return None;
        }
        let mut found = Found::default();
        self.count_unexplained_words();
        self.settle_fills();
        self.add_unused_capacity(&mut found);
        let sole_slices = self.add_unused_buffers(&mut found);
        if search == WasteSearch::All {
            self.add_duplicates(sole_slices, &mut found);
            self.add_large_variants(&mut found);
            self.add_large_variables(&tasks.variables, &mut found);
            self.add_padding(&mut found);
        }
        self.notes = Notes::default();
        let mut waste = Waste {
            has_all_kinds: search == WasteSearch::All,
            causes: found.causes.values,
            rows: found.rows,
        };
        waste.rows.sort_by_key(|row| row.block);
        waste.fit_to(self.blocks);
        Some(waste)
    }

    fn count_unexplained_words(&mut self) {
        let mut sliced = self.notes.sliced.iter().peekable();
        for (block, state) in (0..).zip(&self.states) {
            // Most of such a buffer was never written, and has what an earlier block left there.
            if sliced.next_if_eq(&&block).is_some() {
                continue;
            }
            for edge in &self.edges[state.edges()] {
                if matches!(edge.kind(), EdgeKind::Maybe) {
                    self.notes.unexplained[edge.target as usize] += 1;
                }
            }
        }
    }
}

#[derive(Default)]
struct Found {
    causes: Indexed<Cause>,
    rows: Vec<Wasted>,
}

impl Found {
    fn add(&mut self, block: u32, cause: u32, bytes: u64, [part, whole]: [u64; 2]) {
        self.rows.push(Wasted {
            block,
            cause,
            amount: WasteAmount { bytes, part, whole },
        });
    }
}
