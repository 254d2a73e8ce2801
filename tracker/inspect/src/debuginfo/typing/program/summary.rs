//! A summary of one compilation unit: where its namespaces and global variables are.
//!
//! Finding them means skipping over every entry of the program. gimli takes seconds for that at
//! opt-level 0, so this file skips by sizes that it works out once for each abbreviation.

use std::sync::OnceLock;

use gimli::{Abbreviation, UnitHeader};

use super::Reader;

/// Codes index a table, which damaged debug info must not make huge.
const MAX_ABBREVIATION_CODE: usize = 0xffff;

#[derive(Default)]
pub(super) struct Summary {
    /// Ascending by `start`.
    pub namespaces: Vec<Namespace>,
    /// Offsets of the variables that are outside any function.
    pub variables: Vec<usize>,
    /// It was compiled with full debug info, since lesser levels list no fields.
    pub describes_fields: bool,
}

pub(super) struct Namespace {
    pub start: usize,
    end: usize,
    pub parent: Option<usize>,
    pub path: OnceLock<String>,
}

/// How to step over one kind of entry.
struct Stride {
    tag: u16,
    has_children: bool,
    /// Each value of varying size, with the number of fixed bytes before it.
    parts: Box<[(usize, Varying)]>,
    trailing_bytes: usize,
}

#[derive(Clone, Copy)]
enum Varying {
    Number,
    Block,
    ShortBlock,
    Text,
}

impl Summary {
    /// Stops early at anything that it does not understand.
    pub fn scan(unit: &gimli::Unit<Reader>) -> Self {
        let mut summary = Self::default();
        let first = unit.header.root_offset();
        let Ok(bytes) = unit.header.range_from(first..).map(|reader| reader.slice()) else {
            return summary;
        };
        let mut strides: Vec<Option<Stride>> = Vec::new();
        let mut known: &[Option<Stride>] = &[];
        // Depths count from the unit's own entry. Only namespaces are open down to `scope_depth`.
        let (mut depth, mut scope_depth, mut scope) = (0, 1, None::<usize>);
        let mut at = 0;
        while at < bytes.len() {
            let offset = first.0 + at;
            let code = leb128(bytes, &mut at);
            if code == 0 {
                if depth == scope_depth
                    && let Some(index) = scope
                {
                    summary.namespaces[index].end = offset;
                    scope = summary.namespaces[index].parent;
                    scope_depth -= 1;
                }
                depth -= 1;
                continue;
            }
            if code >= known.len() || known[code].is_none() {
                let abbreviation = unit.abbreviations.get(code as u64);
                let abbreviation = abbreviation.filter(|_| code <= MAX_ABBREVIATION_CODE);
                let Some(stride) = abbreviation.and_then(|known| Stride::new(known, &unit.header))
                else {
                    break;
                };
                summary.describes_fields |= stride.tag == gimli::DW_TAG_member.0;
                strides.resize_with(strides.len().max(code + 1), || None);
                strides[code] = Some(stride);
                known = &strides;
            }
            let Some(stride) = &known[code] else { break };
            stride.step(bytes, &mut at);
            if depth == scope_depth {
                if stride.tag == gimli::DW_TAG_variable.0 {
                    summary.variables.push(offset);
                } else if stride.tag == gimli::DW_TAG_namespace.0 && stride.has_children {
                    summary.namespaces.push(Namespace {
                        start: offset,
                        end: usize::MAX,
                        parent: scope,
                        path: OnceLock::new(),
                    });
                    scope = Some(summary.namespaces.len() - 1);
                    scope_depth += 1;
                }
            }
            depth += stride.has_children as isize;
        }
        summary
    }

    /// The innermost namespace around the entry at `offset`.
    pub fn namespace_of(&self, offset: usize) -> Option<usize> {
        let before = self
            .namespaces
            .partition_point(|namespace| namespace.start < offset);
        let mut index = before.checked_sub(1)?;
        while self.namespaces[index].end < offset {
            index = self.namespaces[index].parent?;
        }
        Some(index)
    }
}

impl Stride {
    fn new(abbreviation: &Abbreviation, header: &UnitHeader<Reader>) -> Option<Self> {
        let (mut parts, mut bytes) = (Vec::new(), 0);
        for attribute in abbreviation.attributes() {
            if let Some(size) = attribute.size(header) {
                bytes += size;
                continue;
            }
            let varying = match attribute.form() {
                gimli::DW_FORM_exprloc | gimli::DW_FORM_block => Varying::Block,
                gimli::DW_FORM_block1 => Varying::ShortBlock,
                gimli::DW_FORM_string => Varying::Text,
                gimli::DW_FORM_udata
                | gimli::DW_FORM_sdata
                | gimli::DW_FORM_ref_udata
                | gimli::DW_FORM_strx
                | gimli::DW_FORM_addrx
                | gimli::DW_FORM_loclistx
                | gimli::DW_FORM_rnglistx
                | gimli::DW_FORM_GNU_str_index
                | gimli::DW_FORM_GNU_addr_index => Varying::Number,
                _ => return None,
            };
            parts.push((std::mem::take(&mut bytes), varying));
        }
        Some(Self {
            tag: abbreviation.tag().0,
            has_children: abbreviation.has_children(),
            parts: parts.into(),
            trailing_bytes: bytes,
        })
    }

    #[inline(always)]
    fn step(&self, bytes: &[u8], at: &mut usize) {
        let mut index = 0;
        while index < self.parts.len() {
            let (before, varying) = self.parts[index];
            *at += before;
            match varying {
                Varying::Number => _ = leb128(bytes, at),
                Varying::Block => *at += leb128(bytes, at),
                Varying::ShortBlock => *at += 1 + bytes.get(*at).map_or(0, |&len| len as usize),
                Varying::Text => {
                    while *at < bytes.len() && bytes[*at] != 0 {
                        *at += 1;
                    }
                    *at += 1;
                }
            }
            index += 1;
        }
        *at += self.trailing_bytes;
    }
}

/// Steps over a LEB128 number, and returns its low 35 bits.
#[inline(always)]
fn leb128(bytes: &[u8], at: &mut usize) -> usize {
    let (mut value, mut shift) = (0, 0);
    while *at < bytes.len() {
        let byte = bytes[*at];
        *at += 1;
        if shift < 35 {
            value |= (byte as usize & 0x7f) << shift;
            shift += 7;
        }
        if byte < 0x80 {
            break;
        }
    }
    value
}
