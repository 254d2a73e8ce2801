//! Tells the occupied slots of a vector from the vacant ones, by the shape of their type.
//!
//! A slot is an enum of two variants, or a struct around one. The vacant variant has nothing, as in an
//! `Option`, or only the index of the next vacant slot.

use gimli::DW_ATE_unsigned;

use super::Tracer;
use super::pages::{Window, size_mask};
use crate::debuginfo::typing::program::{Die, Field, Kind};

pub(super) struct Slot {
    tag_at: u64,
    tag_bytes: u64,
    /// The tag of one variant, and whether that is the occupied one.
    known_tag: (u64, bool),
    /// The first field of the occupied variant, with its offset in the slot.
    pub value: Field,
}

impl Slot {
    pub fn is_occupied(&self, window: &Window, slot: u64) -> bool {
        let (tag, is_of_occupied) = self.known_tag;
        (window.read(slot + self.tag_at, self.tag_bytes) == tag) == is_of_occupied
    }
}

/// How much a variant looks like the vacant one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Vacancy {
    HasValue,
    HasNumber,
    HasIndex,
    HasNothing,
}

impl Tracer<'_, '_> {
    pub fn slot_of(&mut self, die: Die) -> Option<Slot> {
        let of = self.type_of(die);
        let Kind::Enum { tag, variants } = &of.kind else {
            let mut fields = of.fields.iter().filter(|_| matches!(of.kind, Kind::Struct));
            return fields.find_map(|field| {
                let mut slot = self.slot_of(field.die)?;
                slot.tag_at += field.offset;
                slot.value.offset += field.offset;
                Some(slot)
            });
        };
        let ([first, second], tag) = (<&[_; 2]>::try_from(&variants[..]).ok()?, (*tag)?);
        let ranks = [first, second].map(|variant| self.vacancy(variant.fields.die));
        let (vacant, occupied) = match ranks {
            [Vacancy::HasValue, Vacancy::HasValue] => return None,
            [one, other] if one >= other => (first, second),
            _ => (second, first),
        };
        let tag_bytes = self.type_of(tag.die).size.min(8);
        let known_tag =
            (vacant.tag.map(|tag| (tag, false))).or(occupied.tag.map(|tag| (tag, true)))?;
        let mut value = *self.type_of(occupied.fields.die).fields.first()?;
        value.offset += occupied.fields.offset;
        Some(Slot {
            tag_at: tag.offset,
            tag_bytes,
            known_tag: (known_tag.0 & size_mask(tag_bytes), known_tag.1),
            value,
        })
    }

    fn vacancy(&mut self, variant: Die) -> Vacancy {
        let link = match self.type_of(variant).fields[..] {
            [] => return Vacancy::HasNothing,
            [field] => self.type_of(field.die),
            _ => return Vacancy::HasValue,
        };
        // The last of a list may be `None`.
        let link = match (&link.kind, &link.arguments[..]) {
            (Kind::Enum { .. }, &[inner]) => self.type_of(inner),
            _ => link,
        };
        match link.kind {
            Kind::Primitive(_) if link.name == "usize" => Vacancy::HasIndex,
            Kind::Primitive(encoding) if encoding == DW_ATE_unsigned => Vacancy::HasNumber,
            _ => Vacancy::HasValue,
        }
    }
}
