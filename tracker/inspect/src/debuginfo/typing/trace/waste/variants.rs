//! Enums and futures that are as large as a variant which most of their values do not have.
//!
//! Boxing the `k` largest variants shrinks every value, and costs a box for each that has one of them:
//!
//! ```text
//! saved = values * (size - size without those variants) - the bytes of the boxes
//! ```
//!
//! A type changes everywhere or nowhere, so `k` is chosen over the whole heap. The saving is then
//! shared among the values that need no box. The vacant slots that a table or a B-tree must have
//! shrink too. An `Option` or a `Result` changes in one field at a time.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::graph::EdgeKind;
use heaplens_analysis::model::waste::{Cause, WasteKind, WasteSearch};
use heaplens_common::toolchain::types::Known;

use super::{Found, Note};
use crate::debuginfo::typing::program::{Kind, Program, Type, Variant};
use crate::debuginfo::typing::trace::Tracer;
use crate::debuginfo::typing::trace::pages::{Window, size_mask};
use crate::debuginfo::typing::trace::walk::Walk;
use crate::debuginfo::typing::trace::walk_plans::{Member, Plans, Step, is_hidden};
use crate::debuginfo::typing::type_name::short;

const POINTER_BYTES: u64 = 8;
/// No variant of this size is large. A `Waker` and most `Option`s in a library's types are not.
const WIDE_POINTER_BYTES: u64 = 16;
const MAX_NAMED_VARIANTS: usize = 3;

/// The enums that boxing could shrink.
#[derive(Default)]
pub(in super::super) struct Enums {
    all: Vec<Shrinkable>,
    /// By name, since each unit has its own copy of a type, by field and by `Member::room`.
    indexes: HashMap<(String, Option<String>, u64), Option<u32>>,
}

#[derive(Clone)]
struct Shrinkable {
    of: Arc<Type>,
    /// The one that declares an `Option` or a `Result`.
    field: Option<String>,
    /// Largest first.
    variants: Vec<Ranked>,
}

#[derive(Clone)]
struct Ranked {
    /// Index into the type's variants.
    index: usize,
    tag: Option<u64>,
    /// Of its fields.
    bytes: u64,
    /// By how much a value shrinks if this and all larger variants are boxed.
    shrinks_by: u64,
    count: u64,
}

/// Where the tag of one of the `Enums` is.
pub(in super::super) struct Tag {
    index: u32,
    offset: u64,
    size: u64,
}

/// So many values in a block have one variant.
pub(super) struct VariantCount {
    block: u32,
    index: u32,
    rank: u32,
    count: u32,
}

/// The index of each variant and the bytes of its fields, largest first.
fn by_size(program: &mut Program, variants: &[Variant]) -> Vec<(usize, u64)> {
    let mut sizes = Vec::new();
    for (index, variant) in variants.iter().enumerate() {
        let fields = program.type_of(variant.fields.die);
        let of_fields = fields
            .fields
            .iter()
            .map(|field| program.type_of(field.die).size);
        sizes.push((index, of_fields.sum::<u64>().min(fields.size)));
    }
    sizes.sort_by_key(|&(_, bytes)| Reverse(bytes));
    sizes
}

/// For each variant, by how much at most shrinking its fields shrinks the enum. Only the largest has
/// any room, down to the next.
pub(in super::super) fn room_in_variants(plans: &mut Plans, variants: &[Variant]) -> Vec<u64> {
    let mut room = vec![0; variants.len()];
    if plans.waste == WasteSearch::All {
        match by_size(plans.program, variants)[..] {
            [(largest, bytes), (_, next), ..] => room[largest] = bytes - next,
            [(only, bytes)] => room[only] = bytes,
            [] => {}
        }
    }
    room
}

/// The part of the room of `outer` that a field or element of `size` bytes has. Fields share it, or each
/// would promise the same bytes.
pub(in super::super) fn room_in_field(room: u64, outer: &Type, size: u64) -> u64 {
    let share = match room {
        u64::MAX => room,
        // A variant's struct has the size of the whole enum.
        _ if outer.fields.len() == 1 => room,
        _ => (u128::from(room) * u128::from(size)).div_ceil(outer.size.max(1).into()) as u64,
    };
    match outer.align {
        ..=WIDE_POINTER_BYTES => share,
        align => share.min(size / align * align),
    }
}

impl Plans<'_, '_> {
    /// Counts the variants of an enum, if boxing some would shrink its block.
    pub fn variant_step(&mut self, member: &Member, of: &Arc<Type>) -> Option<Step> {
        let (
            Kind::Enum {
                tag: Some(tag),
                variants,
            },
            WasteSearch::All,
        ) = (&of.kind, self.waste)
        else {
            return None;
        };
        let room = member.room.min(of.size);
        let is_generic = is_option_or_result(of);
        let declaration = self.declaration(member, of).filter(|_| is_generic);
        if room == 0
            || is_hidden(of) && !is_generic
            || declaration.is_some_and(|field| field.is_fixed())
        {
            return None;
        }
        let field = declaration.map(|field| field.name());
        let size = self.program.type_of(tag.die).size.min(8);
        let known = self
            .enums
            .indexes
            .entry((of.name.clone(), field.clone(), room));
        let index = *known.or_insert_with(|| {
            let variants = ranked(self.program, of, variants, size, room);
            variants
                .iter()
                .any(|ranked| ranked.shrinks_by > 0)
                .then(|| {
                    let of = Arc::clone(of);
                    self.enums.all.push(Shrinkable {
                        of,
                        field,
                        variants,
                    });
                    self.enums.all.len() as u32 - 1
                })
        });
        Some(Step::Note(Box::new(Note::Variant(Tag {
            index: index?,
            offset: member.offset + tag.offset,
            size,
        }))))
    }
}

fn is_option_or_result(of: &Type) -> bool {
    Known::of(&of.name) == Some(Known::OptionOrResult)
}

fn ranked(
    program: &mut Program,
    of: &Type,
    variants: &[Variant],
    tag_size: u64,
    room: u64,
) -> Vec<Ranked> {
    let sizes = by_size(program, variants);
    let overhead = match sizes[..] {
        // A future keeps the variables of several states in places of their own.
        [(_, largest), ..] if of.is_closure_or_future() => of.size.saturating_sub(largest),
        // As in an `Option`, null stands for the other variant.
        [_, (_, 0)] => 0,
        _ => 1,
    };
    let rank = |(rank, &(index, bytes)): (usize, &(usize, u64))| {
        let next = sizes.get(rank + 1).map_or(of.size, |&(_, bytes)| bytes);
        let smaller = overhead + next.max(POINTER_BYTES);
        let smaller = match overhead {
            0 if next == 0 => smaller,
            _ => smaller.next_multiple_of(of.align.max(POINTER_BYTES)),
        };
        Ranked {
            index,
            tag: variants[index].tag.map(|tag| tag & size_mask(tag_size)),
            bytes,
            shrinks_by: match bytes {
                ..=WIDE_POINTER_BYTES => 0,
                _ => of.size.saturating_sub(smaller).min(room),
            },
            count: 0,
        }
    };
    sizes.iter().enumerate().map(rank).collect()
}

/// The best boxing of one enum.
struct Boxing {
    /// How many of the largest variants.
    variants: usize,
    saved: u64,
    /// Of each value.
    shrinks_by: u64,
    /// How many values need no box.
    small_values: u64,
}

impl Shrinkable {
    /// `None` unless it saves something, and most values need no box.
    fn best_boxing(&self) -> Option<Boxing> {
        let values: u64 = self.variants.iter().map(|ranked| ranked.count).sum();
        let (mut boxes, mut box_bytes, mut best) = (0, 0, None::<Boxing>);
        for (rank, variant) in self.variants.iter().enumerate() {
            boxes += variant.count;
            box_bytes += variant.count * variant.bytes;
            let gross = values * variant.shrinks_by;
            let small_values = values - boxes;
            // A box that is smaller than the gain would promise more than the small values have.
            let saved = (gross.saturating_sub(box_bytes)).min(small_values * variant.shrinks_by);
            if small_values > boxes && saved > best.as_ref().map_or(0, |best| best.saved) {
                best = Some(Boxing {
                    variants: rank + 1,
                    saved,
                    shrinks_by: variant.shrinks_by,
                    small_values,
                });
            }
        }
        best
    }

    fn cause(&self, boxing: &Boxing, program: &mut Program) -> Cause {
        let (of, boxed) = (&self.of, &self.variants[..boxing.variants]);
        let is_future = of.is_closure_or_future();
        let mut name_of = |variant: &Ranked| {
            let line = is_future.then(|| program.line_of_state(of, variant.index));
            match (line.flatten(), &of.kind) {
                (Some((file, line)), _) => {
                    format!(
                        "{}:{line}",
                        file.rsplit(['/', '\\']).next().unwrap_or_default()
                    )
                }
                (None, Kind::Enum { variants, .. }) => variants[variant.index].fields.name.into(),
                (None, _) => String::new(),
            }
        };
        let named = boxed.iter().take(MAX_NAMED_VARIANTS);
        let mut names: Vec<_> = named.map(&mut name_of).collect();
        names.dedup();
        if let more @ 1.. = boxed.len().saturating_sub(MAX_NAMED_VARIANTS) {
            names.push(format!("{more} more"));
        }
        Cause {
            kind: if is_future {
                WasteKind::LargeFuture
            } else {
                WasteKind::LargeVariant
            },
            subject: match &self.field {
                Some(field) => format!("{field}: {}", short(&of.name)).into(),
                None => short(&of.name).into(),
            },
            largest: names.join(" or ").into(),
            size: of.size,
            smaller_size: of.size - boxing.shrinks_by,
        }
    }
}

impl Tracer<'_, '_> {
    pub(super) fn note_variant(&mut self, tag: &Tag, window: &Window, base: u64, walk: &Walk) {
        let Some(block) = walk.block else { return };
        let value = window.read(base + tag.offset, tag.size);
        let variants = &self.plans.enums.all[tag.index as usize].variants[..];
        // Plain loops, because iterators are several times slower at opt-level 0.
        let (mut at, mut rank) = (0, None);
        while at < variants.len() {
            match variants[at].tag {
                Some(own) if own == value => (rank, at) = (Some(at), variants.len()),
                Some(_) => at += 1,
                None => (rank, at) = (Some(at), at + 1),
            }
        }
        let Some(rank) = rank else { return };
        let (tallies, rank) = (&mut self.notes.tallies, rank as u32);
        let mut at = tallies.len();
        while at > 0 && tallies[at - 1].block == block {
            at -= 1;
            let tally = &mut tallies[at];
            if tally.index == tag.index && tally.rank == rank && tally.count < u32::MAX {
                return tally.count += 1;
            }
        }
        tallies.push(VariantCount {
            block,
            index: tag.index,
            rank,
            count: 1,
        });
    }

    /// Call it after the walk of the node's entries.
    pub fn note_node(&mut self, len: u64, capacity: u64, walk: &Walk) {
        if let Some(tally) = self.notes.tallies.last()
            && walk.block == Some(tally.block)
        {
            self.notes.nodes.insert(tally.block, (len, capacity));
        }
    }

    /// Adds the tallies up, and gives each the index of its sum. An `Option` or a `Result` that is an
    /// element is declared by the field that has its collection, so each such field has its own sum.
    fn add_up(&self, tallies: &mut [VariantCount]) -> Vec<Shrinkable> {
        if tallies.is_empty() {
            return Vec::new();
        }
        let mut labels = vec![0; self.blocks.len()];
        let of_roots = self.roots.iter().flat_map(|found| &found.edges);
        for edge in of_roots.chain(&self.edges) {
            if edge.kind() == EdgeKind::Owning
                && let Some(label) = labels.get_mut(edge.target as usize)
            {
                *label = edge.label() as u32;
            }
        }
        let all = &self.plans.enums.all;
        let is_element = |shrinkable: &Shrinkable| {
            shrinkable.field.is_none() && is_option_or_result(&shrinkable.of)
        };
        let are_elements: Vec<_> = all.iter().map(is_element).collect();
        let mut sums = Indexed::default();
        for tally in tallies {
            let index = tally.index as usize;
            let label = are_elements[index].then(|| labels[tally.block as usize]);
            let sum = sums.index((index, label), |_| all[index].clone());
            sums.values[sum].variants[tally.rank as usize].count += u64::from(tally.count);
            tally.index = sum as u32;
        }
        sums.values
    }

    pub(super) fn add_large_variants(&mut self, found: &mut Found) {
        let mut tallies = std::mem::take(&mut self.notes.tallies);
        let (enums, program) = (self.add_up(&mut tallies), &mut *self.plans.program);
        let choose = |shrinkable: &Shrinkable| {
            let boxing = shrinkable.best_boxing()?;
            Some((
                found.causes.intern(&shrinkable.cause(&boxing, program)),
                boxing,
            ))
        };
        let chosen: Vec<_> = enums.iter().map(choose).collect();
        for tallies in tallies.chunk_by_mut(|a, b| a.block == b.block) {
            let block = tallies[0].block;
            let node = self.notes.nodes.get(&block).copied();
            let (len, slots) = node.or_else(|| self.table_slots(block)).unwrap_or((1, 1));
            tallies.sort_unstable_by_key(|tally| tally.index);
            for tallies in tallies.chunk_by(|a, b| a.index == b.index) {
                let Some((cause, boxing)) = &chosen[tallies[0].index as usize] else {
                    continue;
                };
                let (mut large, mut all) = (0, 0);
                for tally in tallies {
                    all += u64::from(tally.count);
                    if (tally.rank as usize) < boxing.variants {
                        large += u64::from(tally.count);
                    }
                }
                let share = u128::from(boxing.saved) * u128::from(all - large);
                let vacant = all.saturating_mul(slots.saturating_sub(len)) / len.max(1);
                let bytes = (share / u128::from(boxing.small_values)) as u64;
                let bytes = bytes.saturating_add(vacant.saturating_mul(boxing.shrinks_by));
                found.add(block, *cause, bytes, [large, all]);
            }
        }
    }
}
