//! The start of a block's value, written much as `Debug` would write it.

use heaplens_analysis::model::types::Preview;
use heaplens_common::toolchain::fields::string;
use heaplens_common::toolchain::types::{Known, SHOWN_AS_A_FIELD};

use super::Tracer;
use super::block_types::Extent;
use super::contents::Contents;
use super::pages::{Window, size_mask};
use super::walk_plans::field_label;
use crate::debuginfo::typing::program::{Die, Field, Kind, Type};
use crate::debuginfo::typing::site_type::Shape;
use crate::debuginfo::typing::type_name::short;

/// No further field or element is begun once a preview is this long.
const MAX_PREVIEW_LEN: usize = 80;
const MAX_TEXT_BYTES: u64 = 64;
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
                let buckets = buckets.min(MAX_VALUE_SIZE);
                let states = self.pages.window(control, buckets);
                let full = (0..buckets).filter(|bucket| states.read(control + bucket, 1) < 0x80);
                let addresses = full.map(|bucket| control - (bucket + 1) * contents.stride);
                self.write_list(die, addresses, &mut text);
            }
            (Shape::One, Some((die, _)), _) => self.write_at(die, start, &mut text),
            (Shape::Many, Some((die, _)), Some(extent)) => {
                let address =
                    |index| start + (extent.first + index) % extent.capacity * contents.stride;
                self.write_list(die, (0..extent.len).map(address), &mut text);
            }
            (Shape::Text, _, Some(extent)) => self.write_text(start, extent.len, &mut text),
            _ => return self.add_untyped_preview(index),
        }
        self.keep_preview(index, text);
    }

    /// Text if the block starts with some, and bytes otherwise.
    pub fn add_untyped_preview(&mut self, index: u32) {
        let block = self.blocks[index as usize];
        let len = block.size.min(MAX_TEXT_BYTES);
        let window = self.pages.window(block.address, len);
        let bytes = window.bytes(block.address, len);
        let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let printable = valid.split(char::is_control).next().unwrap_or_default();
        let mut text = if printable.len() >= bytes.len().min(8) {
            format!("{printable:?}")
        } else {
            let hex = bytes.iter().take(16).map(|byte| format!("{byte:02x}"));
            hex.collect::<Vec<_>>().join(" ")
        };
        if block.size > printable.len().max(16) as u64 {
            text += "..";
        }
        self.keep_preview(index, text);
    }

    fn keep_preview(&mut self, block: u32, text: String) {
        if let Some(previews) = &mut self.previews {
            let text = text.into();
            previews.push(Preview { block, text });
        }
    }

    fn write_text(&mut self, address: u64, len: u64, out: &mut String) {
        let window = self.pages.window(address, len.min(MAX_TEXT_BYTES));
        let bytes = window.bytes(address, len.min(MAX_TEXT_BYTES));
        *out += &format!("{:?}", String::from_utf8_lossy(bytes));
        if len > MAX_TEXT_BYTES {
            *out += "..";
        }
    }

    fn write_list(&mut self, die: Die, addresses: impl Iterator<Item = u64>, out: &mut String) {
        write_items(out, ["[", "]"], addresses, |address, out| {
            self.write_at(die, address, out)
        });
    }

    fn write_at(&mut self, die: Die, address: u64, out: &mut String) {
        let size = self.type_of(die).size;
        let window = self.pages.window(address, size.min(MAX_VALUE_SIZE));
        self.write_value(die, &window, address, 0, out);
    }

    fn write_value(&mut self, die: Die, window: &Window, at: u64, depth: u32, out: &mut String) {
        let of = self.type_of(die);
        let is_read = of.size == 0 || !window.bytes(at, 1).is_empty();
        match &of.kind {
            _ if depth > MAX_DEPTH || !is_read => *out += "..",
            &Kind::Primitive(encoding) => *out += &primitive(encoding, of.size, window, at),
            Kind::Pointer => *out += &format!("{:#x}", window.read(at, 8)),
            Kind::Constants(constants) => {
                let (mask, value) = (size_mask(of.size), window.read(at, of.size));
                let named = constants.iter().find(|constant| constant.0 & mask == value);
                *out += named.map_or("..", |constant| constant.1);
            }
            &Kind::Array { len } => {
                let elements = (0..len).map_while(|index| Some((of.target?, index)));
                write_items(out, ["[", "]"], elements, |(die, index), out| {
                    self.write_value(die, window, at + index * (of.size / len), depth + 1, out);
                });
            }
            Kind::Enum {
                tag: Some(tag),
                variants,
            } if !of.is_closure_or_future() => {
                let size = self.type_of(tag.die).size;
                let value = Some(window.read(at + tag.offset, size));
                let with_tag = |wanted| {
                    let mut variants = variants.iter();
                    variants.find(|variant| variant.tag.map(|tag| tag & size_mask(size)) == wanted)
                };
                match with_tag(value).or_else(|| with_tag(None)) {
                    Some(variant) => {
                        let fields = self.type_of(variant.fields.die);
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
        let mut wrappers = SHOWN_AS_A_FIELD.iter();
        let wrapper = wrappers.find(|(module, _)| of.name.starts_with(module));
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
        let text_fields = text_fields.map(|names| self.plans.field_at(of, names));
        let is_opaque = |prefix| of.name.starts_with(prefix);
        if let [Some((address, _)), Some((len, _))] = text_fields {
            self.write_text(window.read(at + address, 8), window.read(at + len, 8), out);
        } else if ["alloc::", "std::", "&", "*"].into_iter().any(is_opaque) {
            *out += &short(&of.name);
        } else {
            let is_tuple = of.name.starts_with('(');
            let name = if is_tuple { "" } else { &short(of.path()) };
            self.write_fields(name, of, window, at, depth, out);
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
        if out.len() >= MAX_PREVIEW_LEN {
            *out += "..";
            break;
        }
        write(item, out);
    }
    *out += close;
}

fn primitive(encoding: gimli::DwAte, size: u64, window: &Window, at: u64) -> String {
    let low = window.read(at, size);
    let high = window.read(at + 8, if size == 16 { 8 } else { 0 });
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
