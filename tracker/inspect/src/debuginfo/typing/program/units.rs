//! Compilation units, and the entries in them.

use std::collections::HashMap;
use std::mem::replace;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use gimli::{AttributeValue, DwAt, Dwarf, DwoId, UnitHeader, UnitOffset, UnitRef};

use super::summary::Summary;
use super::{Program, Reader};
use crate::debuginfo::binary::Binary;
use crate::debuginfo::frames::with_slashes;

/// Where a debugging information entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Die {
    pub(super) unit: usize,
    pub(super) offset: usize,
}

pub(super) type Entry = gimli::DebuggingInformationEntry<Reader>;

pub(super) struct UnitSlot {
    part: usize,
    header: UnitHeader<Reader>,
    /// It is slow to make and small, so it outlasts a unit that is not kept.
    summary: Arc<OnceLock<Summary>>,
    kept: OnceLock<Option<Arc<Unit>>>,
}

pub(super) struct Units {
    /// Ascending by the index of their part, and then by offset.
    pub slots: Vec<UnitSlot>,
    by_dwo_id: OnceLock<HashMap<DwoId, usize>>,
}

/// A unit that holds entries: for split debug info, the one that the skeleton stands for.
pub(super) struct Unit {
    index: usize,
    pub part: usize,
    dwarf: Arc<Dwarf<Reader>>,
    parsed: gimli::Unit<Reader>,
    /// For split debug info, the unit that has the table of files.
    skeleton: Option<(Arc<Dwarf<Reader>>, gimli::Unit<Reader>)>,
    summary: Arc<OnceLock<Summary>>,
}

impl Unit {
    fn load(binary: &Binary<'static>, index: usize, slot: &UnitSlot) -> Option<Arc<Self>> {
        let mut dwarf = Arc::clone(&binary.part(slot.part)?.dwarf);
        let mut parsed = dwarf.unit(slot.header).ok()?;
        let mut skeleton = None;

        if let Some(dwo_id) = parsed.dwo_id
            && let Some(split) = binary.split.load(&addr2line::SplitDwarfLoad {
                dwo_id,
                comp_dir: parsed.comp_dir,
                path: dwarf.attr_string(&parsed, parsed.dwo_name().ok()??).ok(),
                parent: Arc::clone(&dwarf),
            })
        {
            let mut whole = split.unit(split.units().next().ok()??).ok()?;
            whole.copy_relocated_attributes(&parsed);
            skeleton = Some((replace(&mut dwarf, split), replace(&mut parsed, whole)));
        }
        Some(Arc::new(Self {
            index,
            part: slot.part,
            dwarf,
            parsed,
            skeleton,
            summary: Arc::clone(&slot.summary),
        }))
    }

    pub fn gimli(&self) -> UnitRef<'_, Reader> {
        self.parsed.unit_ref(&self.dwarf)
    }

    pub fn with_files(&self) -> UnitRef<'_, Reader> {
        match &self.skeleton {
            Some((dwarf, skeleton)) => skeleton.unit_ref(dwarf),
            None => self.gimli(),
        }
    }

    pub fn summary(&self) -> &Summary {
        self.summary.get_or_init(|| Summary::scan(&self.parsed))
    }

    pub fn die(&self, UnitOffset(offset): UnitOffset) -> Die {
        let unit = self.index;
        Die { unit, offset }
    }

    pub fn entry(&self, offset: usize) -> Option<Entry> {
        self.parsed.entry(UnitOffset(offset)).ok()
    }

    /// The entries directly below `parent`. gimli's `EntriesTree` would parse all that lies deeper
    /// too.
    pub fn children(&self, parent: &Entry) -> Vec<Entry> {
        let mut children = Vec::new();
        let mut read = || {
            let mut entries = self.parsed.entries_raw(Some(parent.offset()))?;
            loop {
                if entries.next_depth() == 1 {
                    let mut child = Entry::null();
                    if entries.read_entry(&mut child)? {
                        children.push(child);
                    }
                } else if let Some(abbreviation) = entries.read_abbreviation()? {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
                if entries.next_depth() <= 0 {
                    return gimli::Result::Ok(());
                }
            }
        };
        // A type with only some of its fields would hide the rest from the walk.
        if read().is_err() {
            children.clear();
        }
        children
    }

    pub fn text(&self, entry: &Entry, name: DwAt) -> Option<&'static str> {
        let text = self.gimli().attr_string(entry.attr_value(name)?).ok()?;
        str::from_utf8(text.slice()).ok()
    }

    /// The name of the entry with the path of its namespace before it.
    pub fn full_name(&self, entry: &Entry) -> Option<String> {
        let name = self.text(entry, gimli::DW_AT_name)?;
        let namespace = self.summary().namespace_of(entry.offset().0);
        Some([self.path(namespace), name].concat())
    }

    /// Empty, or ends with `::`.
    fn path(&self, namespace: Option<usize>) -> &str {
        let Some(namespace) = namespace.map(|index| &self.summary().namespaces[index]) else {
            return "";
        };
        namespace.path.get_or_init(|| {
            let entry = self.entry(namespace.start);
            let name = entry.and_then(|entry| self.text(&entry, gimli::DW_AT_name));
            [self.path(namespace.parent), name.unwrap_or_default(), "::"].concat()
        })
    }

    /// The source file that its crate starts with, and what the compiler has appended to that.
    pub fn root_file(&self) -> String {
        let [folder, name] = [self.parsed.comp_dir, self.parsed.name]
            .map(|text| text.map(|text| text.to_string_lossy()).unwrap_or_default());
        with_slashes(&Path::new(&*folder).join(&*name).to_string_lossy()).into_owned()
    }

    pub fn is_rust(&self) -> bool {
        let root = self.entry(self.parsed.header.root_offset().0);
        root.and_then(|root| root.attr_value(gimli::DW_AT_language))
            == Some(AttributeValue::Language(gimli::DW_LANG_Rust))
    }
}

pub(super) fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    let attribute = entry.attr(name)?;
    let signed = || Some(attribute.sdata_value()? as u64);
    attribute.udata_value().or_else(signed)
}

impl Program<'_> {
    pub(super) fn units(&mut self) -> &Units {
        let binary = self.binary();
        self.parsed.units.get_or_insert_with(|| {
            let mut slots = Vec::new();
            for index in 0..binary.map_or(0, Binary::part_count) {
                let mut headers = binary.and_then(|binary| Some(binary.part(index)?.dwarf.units()));
                let headers = std::iter::from_fn(|| headers.as_mut()?.next().ok()?);
                slots.extend(headers.map(|header| UnitSlot {
                    part: index,
                    header,
                    summary: Arc::default(),
                    kept: OnceLock::new(),
                }));
            }
            let by_dwo_id = OnceLock::new();
            Units { slots, by_dwo_id }
        })
    }

    pub(super) fn unit(&mut self, index: usize) -> Option<Arc<Unit>> {
        let binary = self.binary()?;
        let slot = self.units().slots.get(index)?;
        slot.kept
            .get_or_init(|| Unit::load(binary, index, slot))
            .clone()
    }

    /// For a pass over all units. Kept, their tables would take tens of megabytes.
    pub(super) fn unit_without_keeping(&mut self, index: usize) -> Option<Arc<Unit>> {
        let binary = self.binary()?;
        let slot = self.units().slots.get(index)?;
        slot.kept
            .get()
            .cloned()
            .unwrap_or_else(|| Unit::load(binary, index, slot))
    }

    pub(super) fn entry(&mut self, die: Die) -> Option<(Arc<Unit>, Entry)> {
        let unit = self.unit(die.unit)?;
        let entry = unit.entry(die.offset)?;
        Some((unit, entry))
    }

    /// The entry at an offset into the `.debug_info` of a part.
    fn die_at(&mut self, part: usize, offset: usize) -> Option<Die> {
        let slots = &self.units().slots;
        let after =
            slots.partition_point(|slot| (slot.part, slot.header.offset().0) <= (part, offset));
        let unit = after
            .checked_sub(1)
            .filter(|&unit| slots[unit].part == part)?;
        let offset = offset - slots[unit].header.offset().0;
        Some(Die { unit, offset })
    }

    /// The entry that an attribute refers to. With LTO it can be in another unit.
    pub(super) fn reference(&mut self, unit: &Unit, entry: &Entry, name: DwAt) -> Option<Die> {
        match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(unit.die(offset)),
            AttributeValue::DebugInfoRef(offset) if unit.parsed.dwo_id.is_none() => {
                self.die_at(unit.part, offset.0)
            }
            _ => None,
        }
    }

    /// The unit that has the code at `probe`.
    pub(super) fn unit_with_code(&mut self, probe: u64) -> Option<usize> {
        let binary = self.binary()?;
        let (index, part, probe) = binary.part_with_code(probe)?;
        let lookup = part.context.as_ref()?.find_dwarf_and_unit(probe);
        let unit = binary.split.complete(lookup)?;
        let Some(dwo_id) = unit.dwo_id else {
            return Some(self.die_at(index, unit.header.offset().0)?.unit);
        };
        let units = self.units();
        let by_dwo_id = units.by_dwo_id.get_or_init(|| {
            let entry = |(index, slot): (usize, &UnitSlot)| {
                let dwarf = &binary.part(slot.part)?.dwarf;
                Some((dwarf.unit(slot.header).ok()?.dwo_id?, index))
            };
            units.slots.iter().enumerate().filter_map(entry).collect()
        });
        by_dwo_id.get(&dwo_id).copied()
    }

    /// The entry of a function or variable, then those of its abstract form and its declaration,
    /// which hold the attributes that all copies share.
    pub(super) fn with_origins(&mut self, die: Die) -> Vec<(Arc<Unit>, Entry)> {
        let mut chain = Vec::new();
        let mut next = Some(die);
        while chain.len() < 4
            && let Some((unit, entry)) = next.and_then(|die| self.entry(die))
        {
            next = self.reference(&unit, &entry, gimli::DW_AT_abstract_origin);
            next = next.or_else(|| self.reference(&unit, &entry, gimli::DW_AT_specification));
            chain.push((unit, entry));
        }
        chain
    }
}
