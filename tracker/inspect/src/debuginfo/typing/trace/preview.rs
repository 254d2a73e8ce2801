//! The start of a block's value, written much as `Debug` would write it.

use heaplens_analysis::model::types::Preview;
use heaplens_common::toolchain::fields::string;
use heaplens_common::toolchain::types::{Known, SHOWN_AS_A_FIELD};

use super::Tracer;
use super::claims::Extent;
use super::contents::Contents;
use super::pages::{Window, size_mask};
use super::plans::field_label;
use crate::debuginfo::typing::origin::Shape;
use crate::debuginfo::typing::program::{Die, Field, Kind, Type};
use crate::debuginfo::typing::type_name::short;

/// No further field or element is begun once a preview is this long.
const LONG_ENOUGH: usize = 80;
const MAX_TEXT: u64 = 64;
const MAX_DEPTH: u32 = 12;
/// The most that is read of one value. Fields further in are left out.
const MAX_VALUE_SIZE: u64 = 4096;

impl Tracer<'_, '_> {
    pub fn add_preview(&mut self, index: u32, contents: &Contents, extent: Option<Extent>) {
        let block = self.blocks[index as usize];
        let start = block.address + contents.header;
        let mut text = String::new();
        match (contents.shape, contents.value, extent) {
            (Shape::Table, Some((die, _)), _) => {
                let (buckets, control) = contents.table_layout(block.size).unwrap_or_default();
                let control = start + control;
                let states = self.pages.window(control, buckets.min(MAX_VALUE_SIZE));
                let full = (0..buckets.min(MAX_VALUE_SIZE))
                    .filter(|it| states.read(control + it, 1) < 0x80);
                self.write_list(
                    die,
                    full.map(|it| control - (it + 1) * contents.stride),
                    &mut text,
                );
            }
            (Shape::One, Some((die, _)), _) => self.write_at(die, start, &mut text),
            (
                Shape::Many,
                Some((die, _)),
                Some(Extent {
                    first,
                    len,
                    capacity,
                }),
            ) => {
                let address = |index| start + (first + index) % capacity * contents.stride;
                self.write_list(die, (0..len).map(address), &mut text);
            }
            (Shape::Text, _, Some(extent)) => self.write_text(start, extent.len, &mut text),
            _ => return self.add_untyped_preview(index),
        }
        self.keep_preview(index, text);
    }

    /// Text if the block starts with some, and bytes otherwise.
    pub fn add_untyped_preview(&mut self, index: u32) {
        let block = self.blocks[index as usize];
        let window = self.pages.window(block.address, block.size.min(MAX_TEXT));
        let bytes = window.bytes(block.address, block.size.min(MAX_TEXT));
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let printable = valid.split(char::is_control).next().unwrap_or_default();
        let mut text = if printable.len() >= bytes.len().min(8) {
            format!("{printable:?}")
        } else {
            let hex: Vec<_> = bytes
                .iter()
                .take(16)
                .map(|byte| format!("{byte:02x}"))
                .collect();
            hex.join(" ")
        };
        if block.size > printable.len().max(16) as u64 {
            text += "..";
        }
        self.keep_preview(index, text);
    }

    fn keep_preview(&mut self, block: u32, text: String) {
        if let Some(previews) = &mut self.previews {
            previews.push(Preview {
                block,
                text: text.into(),
            });
        }
    }

    fn write_text(&mut self, address: u64, len: u64, out: &mut String) {
        let window = self.pages.window(address, len.min(MAX_TEXT));
        *out += &format!(
            "{:?}",
            String::from_utf8_lossy(window.bytes(address, len.min(MAX_TEXT)))
        );
        if len > MAX_TEXT {
            *out += "..";
        }
    }

    fn write_list(&mut self, die: Die, addresses: impl Iterator<Item = u64>, out: &mut String) {
        write_items(out, ["[", "]"], addresses, |address, out| {
            self.write_at(die, address, out)
        });
    }

    fn write_at(&mut self, die: Die, address: u64, out: &mut String) {
        let size = self.plans.program.type_of(die).size;
        let window = self.pages.window(address, size.min(MAX_VALUE_SIZE));
        self.write_value(die, &window, address, 0, out);
    }

    fn write_value(&mut self, die: Die, window: &Window, at: u64, depth: u32, out: &mut String) {
        let of = self.plans.program.type_of(die);
        let is_read = of.size == 0 || !window.bytes(at, 1).is_empty();
        match &of.kind {
            _ if depth > MAX_DEPTH || !is_read => *out += "..",
            &Kind::Primitive(encoding) => *out += &primitive(encoding, of.size, window, at),
            Kind::Pointer => *out += &format!("{:#x}", window.read(at, 8)),
            Kind::Constants(constants) => {
                let mask = size_mask(of.size);
                let named = constants
                    .iter()
                    .find(|it| it.0 & mask == window.read(at, of.size));
                *out += named.map_or("..", |constant| constant.1);
            }
            &Kind::Array { len } => {
                let elements = of
                    .target
                    .into_iter()
                    .flat_map(|die| (0..len).map(move |it| (die, it)));
                write_items(out, ["[", "]"], elements, |(die, index), out| {
                    self.write_value(die, window, at + index * (of.size / len), depth + 1, out);
                });
            }
            Kind::Enum {
                tag: Some(tag),
                variants,
            } if !of.path().contains("_env#") => {
                let size = self.plans.program.type_of(tag.die).size;
                let value = Some(window.read(at + tag.offset, size));
                let exact = variants
                    .iter()
                    .find(|it| it.tag.map(|it| it & size_mask(size)) == value);
                match exact.or_else(|| variants.iter().find(|it| it.tag.is_none())) {
                    Some(variant) => {
                        let fields = self.plans.program.type_of(variant.fields.die);
                        self.write_fields(variant.fields.name, &fields, window, at, depth, out);
                    }
                    None => *out += "..",
                }
            }
            Kind::Struct => self.write_struct(&of, window, at, depth, out),
            Kind::Enum { .. } | Kind::Union | Kind::Opaque => *out += "..",
        }
    }

    fn write_struct(&mut self, of: &Type, window: &Window, at: u64, depth: u32, out: &mut String) {
        let wrapper = SHOWN_AS_A_FIELD
            .iter()
            .find(|(module, _)| of.name.starts_with(module));
        if let Some(field) = wrapper.and_then(|(_, field)| of.field(field)) {
            return self.write_value(field.die, window, at + field.offset, depth + 1, out);
        }
        let text_fields: [&[&str]; 2] = match of.name.as_str() {
            name if Known::of(name) == Some(Known::Buffer("String")) => {
                [string::ADDRESS, string::LEN]
            }
            "&str" => [&["data_ptr"], &["length"]],
            _ => [&[], &[]],
        };
        if let [Some((address, _)), Some((len, _))] =
            text_fields.map(|it| self.plans.nested(of, it))
        {
            self.write_text(window.read(at + address, 8), window.read(at + len, 8), out);
        } else if ["alloc::", "std::", "&", "*"]
            .iter()
            .any(|it| of.name.starts_with(it))
        {
            *out += &short(&of.name);
        } else {
            let name = if of.name.starts_with('(') {
                String::new()
            } else {
                short(of.path())
            };
            self.write_fields(&name, of, window, at, depth, out);
        }
    }

    fn write_fields(
        &mut self,
        name: &str,
        of: &Type,
        window: &Window,
        at: u64,
        depth: u32,
        out: &mut String,
    ) {
        *out += name;
        let Some(first) = of.fields.first() else {
            return;
        };
        let is_tuple = first.name == "__0";
        let brackets = if is_tuple { ["(", ")"] } else { [" { ", " }"] };
        write_items(out, brackets, of.fields.iter(), |field: &Field, out| {
            if !is_tuple {
                *out += &format!("{}: ", &field_label(field.name)[1..]);
            }
            self.write_value(field.die, window, at + field.offset, depth + 1, out);
        });
    }
}

fn write_items<T>(
    out: &mut String,
    [open, close]: [&str; 2],
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(T, &mut String),
) {
    *out += open;
    for (index, item) in items.enumerate() {
        if index > 0 {
            *out += ", ";
        }
        if out.len() >= LONG_ENOUGH {
            *out += "..";
            break;
        }
        write(item, out);
    }
    *out += close;
}

fn primitive(encoding: gimli::DwAte, size: u64, window: &Window, at: u64) -> String {
    let low = window.read(at, size);
    let high = if size == 16 {
        window.read(at + 8, 8)
    } else {
        0
    };
    let bits = u128::from(high) << 64 | u128::from(low);
    match (encoding, size) {
        (_, 0) => "()".to_owned(),
        (gimli::DW_ATE_boolean, _) => (low != 0).to_string(),
        (gimli::DW_ATE_float, 4) => format!("{:?}", f32::from_bits(low as u32)),
        (gimli::DW_ATE_float, 8) => format!("{:?}", f64::from_bits(low)),
        (gimli::DW_ATE_UTF, _) => format!("{:?}", char::from_u32(low as u32).unwrap_or_default()),
        (gimli::DW_ATE_signed, ..=16) => {
            let unused = 128 - 8 * size;
            ((bits << unused) as i128 >> unused).to_string()
        }
        _ => bits.to_string(),
    }
}
