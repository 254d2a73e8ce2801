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
    /// Whether a vacant slot certainly leads to the next.
    pub has_link: bool,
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
    NamedLink,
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
                has_link: true,
            }),
            Kind::Struct => of.fields.iter().find_map(|field| {
                let mut slot = self.slot_of(field.die)?;
                slot.tag_at += field.offset;
                slot.value.offset += field.offset;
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
        let has_link = self.vacancy(vacant) == Vacancy::NamedLink;
        let tag_mask = size_mask(self.type_of(tag.die).size.clamp(1, 8));
        let known = |variant: &Variant, is_occupied| Some((variant.tag? & tag_mask, is_occupied));
        Some(Slot {
            tag_at: tag.offset,
            tag_mask,
            known_tag: known(vacant, false).or(known(occupied, true))?,
            value: self.element_in(occupied.fields, of.arguments.first().copied())?,
            has_link,
        })
    }

    fn vacancy(&mut self, variant: &Variant) -> Vacancy {
        let is_named = |name: &&str| variant.fields.name.contains(name);
        match self.type_of(variant.fields.die).fields[..] {
            [] => Vacancy::Nothing,
            _ if NAMES_OF_VACANT.iter().any(is_named) => Vacancy::NamedLink,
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
