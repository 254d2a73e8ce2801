//! The layout of a type.

use std::sync::Arc;

use gimli::{AttributeValue, DW_AT_name, DW_AT_type};
use heaplens_common::toolchain::types::GENERATED;

use super::units::{Entry, Unit, number};
use super::{Die, Program};
use crate::debuginfo::typing::type_name::split;

#[derive(Default)]
pub struct Type {
    /// With paths and all generic arguments.
    pub name: String,
    pub kind: Kind,
    pub size: u64,
    pub align: u64,
    pub fields: Vec<Field>,
    pub arguments: Vec<Die>,
    /// What a pointer points to, an array's element, or the type that a vtable is for.
    pub target: Option<Die>,
}

#[derive(Default)]
pub enum Kind {
    /// Nothing is known but perhaps the size.
    #[default]
    Opaque,
    Primitive(gimli::DwAte),
    Pointer,
    Array {
        len: u64,
    },
    Struct,
    Union,
    /// An enum without fields: each variant's value and name.
    Constants(Vec<(u64, &'static str)>),
    /// Without a tag only one variant can exist.
    Enum {
        tag: Option<Field>,
        variants: Vec<Variant>,
    },
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub offset: u64,
    pub die: Die,
}

pub struct Variant {
    /// `None` for the variant that has every value that the others do not.
    pub tag: Option<u64>,
    /// A struct of the variant's fields, as large as the enum.
    pub fields: Field,
    /// The entry that says where it is in the source, which for a future is an `.await`.
    pub declaration: Die,
}

impl Type {
    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields.iter().find(|field| field.name == name).copied()
    }

    /// The name without generic arguments.
    pub fn path(&self) -> &str {
        self.name.split('<').next().unwrap_or_default()
    }

    /// As its name spells it, since DWARF has no entry for some arguments, such as `str`.
    pub fn first_argument(&self) -> Option<&str> {
        split(&self.name).1.first().copied()
    }

    pub fn is_closure_or_future(&self) -> bool {
        self.path().contains(GENERATED)
    }
}

/// Only damaged debug info nests arrays and aliases more deeply.
const MAX_NESTING: u32 = 16;

impl Program<'_> {
    pub fn type_of(&mut self, die: Die) -> Arc<Type> {
        self.nested_type(die, 0)
    }

    /// The type that a pointer type points to.
    pub fn target_of(&mut self, pointer: Die) -> Option<Arc<Type>> {
        let target = self.type_of(pointer).target?;
        Some(self.type_of(target))
    }

    fn nested_type(&mut self, die: Die, depth: u32) -> Arc<Type> {
        if let Some(known) = self.parsed.types.get(&die) {
            return Arc::clone(known);
        }
        let parsed = Arc::new(self.parse_type(die, depth).unwrap_or_default());
        self.parsed.types.insert(die, Arc::clone(&parsed));
        parsed
    }

    fn parse_type(&mut self, die: Die, depth: u32) -> Option<Type> {
        let (unit, entry) = self.entry(die).filter(|_| depth < MAX_NESTING)?;
        // Another name for a type, as `usize` is for `u64`, or a qualifier.
        if let gimli::DW_TAG_typedef
        | gimli::DW_TAG_const_type
        | gimli::DW_TAG_volatile_type
        | gimli::DW_TAG_atomic_type = entry.tag()
        {
            let target = self.reference(&unit, &entry, DW_AT_type)?;
            let target = self.parse_type(target, depth + 1)?;
            let is_number = matches!(target.kind, Kind::Primitive(_));
            let name = unit.full_name(&entry).filter(|_| is_number);
            return Some(Type {
                name: name.unwrap_or(target.name),
                ..target
            });
        }
        let mut parsed = Type {
            name: unit.full_name(&entry).unwrap_or_default(),
            size: number(&entry, gimli::DW_AT_byte_size).unwrap_or(0),
            align: number(&entry, gimli::DW_AT_alignment).unwrap_or(1).max(1),
            target: self.reference(&unit, &entry, DW_AT_type),
            ..Type::default()
        };
        match entry.tag() {
            gimli::DW_TAG_base_type => {
                let encoding = entry.attr_value(gimli::DW_AT_encoding)?;
                if let AttributeValue::Encoding(encoding) = encoding {
                    parsed.kind = Kind::Primitive(encoding);
                    parsed.align = parsed.size.max(1);
                }
            }
            gimli::DW_TAG_pointer_type => {
                (parsed.kind, parsed.size, parsed.align) = (Kind::Pointer, 8, 8);
            }
            gimli::DW_TAG_array_type => {
                let element = self.nested_type(parsed.target?, depth + 1);
                let len = number(unit.children(&entry).first()?, gimli::DW_AT_count)?;
                parsed.name = format!("[{}; {len}]", element.name);
                (parsed.size, parsed.align) = (element.size.checked_mul(len)?, element.align);
                parsed.kind = Kind::Array { len };
            }
            gimli::DW_TAG_enumeration_type => {
                let constant = |child: &Entry| {
                    number(child, gimli::DW_AT_const_value).zip(unit.text(child, DW_AT_name))
                };
                let children = unit.children(&entry);
                parsed.kind = Kind::Constants(children.iter().filter_map(constant).collect());
            }
            gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type => {
                parsed.target = self.reference(&unit, &entry, gimli::DW_AT_containing_type);
                let kind = self.read_members(&unit, &entry, &mut parsed);
                parsed.kind = kind.unwrap_or_default();
            }
            _ => {}
        }
        Some(parsed)
    }

    fn read_members(&mut self, unit: &Unit, entry: &Entry, parsed: &mut Type) -> Option<Kind> {
        let mut kind = match entry.tag() {
            gimli::DW_TAG_union_type => Kind::Union,
            _ => Kind::Struct,
        };
        for child in unit.children(entry) {
            match child.tag() {
                gimli::DW_TAG_member => parsed.fields.push(self.read_field(unit, &child)?),
                gimli::DW_TAG_template_type_parameter => {
                    let argument = self.reference(unit, &child, DW_AT_type)?;
                    parsed.arguments.push(argument);
                }
                gimli::DW_TAG_variant_part => kind = self.read_variants(unit, &child)?,
                _ => {}
            }
        }
        Some(kind)
    }

    fn read_variants(&mut self, unit: &Unit, part: &Entry) -> Option<Kind> {
        let (mut tag, mut variants, mut is_wide) = (None, Vec::new(), false);
        for child in unit.children(part) {
            if child.tag() == gimli::DW_TAG_member {
                tag = Some(self.read_field(unit, &child)?);
            } else if child.tag() == gimli::DW_TAG_variant {
                let tag = match child.attr_value(gimli::DW_AT_discr_value) {
                    Some(AttributeValue::Block(bytes)) => {
                        let (low, high) = bytes.slice().split_first_chunk()?;
                        is_wide = true;
                        high.iter().all(|&byte| byte == 0).then_some(())?;
                        Some(u64::from_le_bytes(*low))
                    }
                    Some(_) => Some(number(&child, gimli::DW_AT_discr_value)?),
                    None => None,
                };
                let member = unit.children(&child).into_iter().next()?;
                variants.push(Variant {
                    tag,
                    fields: self.read_field(unit, &member)?,
                    declaration: unit.die(member.offset()),
                });
            }
        }
        // Only the low half of a 128-bit tag is read, which cannot tell a niche from a value.
        let is_readable = !is_wide || variants.iter().all(|variant| variant.tag.is_some());
        is_readable.then_some(Kind::Enum { tag, variants })
    }

    fn read_field(&mut self, unit: &Unit, entry: &Entry) -> Option<Field> {
        Some(Field {
            name: unit.text(entry, DW_AT_name).unwrap_or_default(),
            offset: number(entry, gimli::DW_AT_data_member_location).unwrap_or(0),
            die: self.reference(unit, entry, DW_AT_type)?,
        })
    }
}
