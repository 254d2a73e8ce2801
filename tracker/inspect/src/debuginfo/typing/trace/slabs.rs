//! Tells the occupied slots of a vector from the vacant ones.
//!
//! A slot is an enum of two variants, or a struct around one. Its vacant variant has nothing, as in an
//! `Option`, or the link to the next vacant slot.

use std::cmp::Ordering;

use heaplens_common::toolchain::slabs::{NAMES_OF_VACANT, slotmap};

use super::Tracer;
use super::pages::{Window, size_mask};
use crate::debuginfo::typing::program::{Die, Field, Kind, Type, Variant};

pub(super) struct Slot {
    tag_at: u64,
    tag_mask: u64,
    /// The tag of one variant, and whether that is the occupied one.
    known_tag: (u64, bool),
    /// The element in an occupied slot.
    pub value: Field,
    /// The offset and size of each integer of a vacant slot. One may be the link to the next.
    pub integers: Vec<(u64, u64)>,
}

/// Tests whether one integer of a vector's vacant slots links them: each names another slot, and none
/// the same, but for the end of the list.
pub(super) struct LinkTest {
    place: (u64, u64),
    is_named: Vec<bool>,
    exceptions: u32,
}

impl LinkTest {
    pub fn new(place: (u64, u64), len: u64) -> Self {
        Self {
            place,
            // Some count from 1, and some end the list with the length.
            is_named: vec![false; len as usize + 1],
            exceptions: 0,
        }
    }

    pub fn add(&mut self, window: &Window, slot: u64) {
        let link = window.read(slot + self.place.0, self.place.1);
        match self.is_named.get_mut(link as usize) {
            Some(is_named @ false) => *is_named = true,
            _ => self.exceptions += 1,
        }
    }

    pub fn has_passed(&self) -> bool {
        self.exceptions <= 1
    }
}

impl Slot {
    pub fn is_occupied(&self, window: &Window, slot: u64) -> bool {
        let bytes = self.tag_mask.ilog2() / 8 + 1;
        let tag = window.read(slot + self.tag_at, bytes.into()) & self.tag_mask;
        (tag == self.known_tag.0) == self.known_tag.1
    }
}

/// What a variant has. The later, the more it looks like the vacant one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Vacancy {
    Value,
    Index,
    Named,
    Nothing,
}

impl Tracer<'_, '_> {
    pub fn slot_of(&mut self, die: Die) -> Option<Slot> {
        let of = self.type_of(die);
        match &of.kind {
            Kind::Enum { tag, variants } => self.enum_slot(&of, (*tag)?, variants),
            Kind::Struct if of.name.starts_with(slotmap::SLOT) => Some(Slot {
                tag_at: of.field(slotmap::VERSION)?.offset,
                tag_mask: 1,
                known_tag: (1, true),
                value: Field {
                    die: *of.arguments.first()?,
                    ..of.field(slotmap::VALUE)?
                },
                integers: vec![(of.field(slotmap::VALUE)?.offset, slotmap::LINK_BYTES)],
            }),
            Kind::Struct => of.fields.iter().find_map(|field| {
                let mut slot = self.slot_of(field.die)?;
                slot.tag_at += field.offset;
                slot.value.offset += field.offset;
                slot.integers
                    .iter_mut()
                    .for_each(|(at, _)| *at += field.offset);
                Some(slot)
            }),
            _ => None,
        }
    }

    fn enum_slot(&mut self, of: &Type, tag: Field, variants: &[Variant]) -> Option<Slot> {
        let [first, second] = variants else {
            return None;
        };
        let (vacant, occupied) = match self.vacancy(first).cmp(&self.vacancy(second)) {
            Ordering::Greater => (first, second),
            Ordering::Less => (second, first),
            Ordering::Equal => return None,
        };
        let tag_mask = size_mask(self.type_of(tag.die).size.clamp(1, 8));
        let known = |variant: &Variant, is_occupied| Some((variant.tag? & tag_mask, is_occupied));
        Some(Slot {
            tag_at: tag.offset,
            tag_mask,
            known_tag: known(vacant, false).or(known(occupied, true))?,
            value: self.element_in(occupied.fields, of.arguments.first().copied())?,
            integers: self.integers_in(vacant.fields),
        })
    }

    fn integers_in(&mut self, outer: Field) -> Vec<(u64, u64)> {
        let of = self.type_of(outer.die);
        let fields = match &of.kind {
            Kind::Primitive(_) if (2..=8).contains(&of.size) => {
                return vec![(outer.offset, of.size)];
            }
            Kind::Enum { variants, .. } => variants.iter().map(|variant| variant.fields).collect(),
            Kind::Struct => of.fields.clone(),
            _ => Vec::new(),
        };
        let within = |field: Field| Field {
            offset: outer.offset + field.offset,
            ..field
        };
        (fields.into_iter())
            .flat_map(|field| self.integers_in(within(field)))
            .collect()
    }

    fn vacancy(&mut self, variant: &Variant) -> Vacancy {
        let is_named = |name: &&str| variant.fields.name.contains(name);
        match self.type_of(variant.fields.die).fields[..] {
            [] => Vacancy::Nothing,
            _ if NAMES_OF_VACANT.iter().any(is_named) => Vacancy::Named,
            [field] if self.type_of(field.die).name == "usize" => Vacancy::Index,
            _ => Vacancy::Value,
        }
    }

    /// The field that has the slot's type argument, at any depth, or else the largest. A generation
    /// beside it is no part of the element.
    fn element_in(&mut self, outer: Field, argument: Option<Die>) -> Option<Field> {
        let of = self.type_of(outer.die);
        let argument = argument.or(of.arguments.first().copied());
        let fields = of.fields.iter().map(|field| Field {
            offset: outer.offset + field.offset,
            ..*field
        });
        let mut rank = |field: &Field| {
            let own = self.type_of(field.die);
            let has_argument =
                argument.is_some_and(|it| it == field.die || own.arguments.contains(&it));
            (has_argument, own.size)
        };
        let field = fields.max_by_key(|field| rank(field))?;
        match argument {
            Some(die) if die != field.die && rank(&field).0 => {
                self.element_in(field, argument).or(Some(field))
            }
            _ => Some(field),
        }
    }
}
