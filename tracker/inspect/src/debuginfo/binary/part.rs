//! The DWARF of one file, which has addresses of its own.

use std::sync::Arc;

use gimli::{Dwarf, SectionId};

use super::file::{Arena, ObjectFile};
use super::{Reader, reader};

pub struct Part<'data> {
    pub dwarf: Arc<Dwarf<Reader<'data>>>,
    pub context: Option<addr2line::Context<Reader<'data>>>,
    /// Ascending by `in_module`.
    pub(super) places: Vec<Place>,
}

/// A range that has one address in the module, and another in the DWARF.
pub(super) struct Place {
    pub in_module: u64,
    pub in_dwarf: u64,
    pub size: u64,
}

impl<'data> Part<'data> {
    /// Of the whole module. Without a file it is empty.
    pub(super) fn read(file: Option<&ObjectFile>, arena: Option<&'data Arena>) -> Self {
        let dwarf = Arc::new(file.and_then(|file| load(file, arena)).unwrap_or_default());
        let base = file.map_or(0, |file| file.contents.base);
        Self {
            context: addr2line::Context::from_arc_dwarf(Arc::clone(&dwarf)).ok(),
            dwarf,
            places: vec![Place {
                in_module: 0,
                in_dwarf: base,
                size: u64::MAX - base,
            }],
        }
    }

    pub fn address_in_dwarf(&self, address: u64) -> Option<u64> {
        let below = self
            .places
            .partition_point(|place| place.in_module <= address);
        let place = self.places[..below].last()?;
        let offset = Some(address - place.in_module).filter(|&offset| offset < place.size)?;
        Some(place.in_dwarf + offset)
    }

    /// `None` for what the linker has dropped.
    pub fn address_in_module(&self, address: u64) -> Option<u64> {
        self.places.iter().find_map(|place| {
            let offset = address.checked_sub(place.in_dwarf)?;
            (offset < place.size).then(|| place.in_module + offset)
        })
    }
}

fn load<'data>(file: &ObjectFile, arena: Option<&'data Arena>) -> Option<Dwarf<Reader<'data>>> {
    let section = |id: SectionId| match id {
        SectionId::DebugMacinfo | SectionId::DebugMacro | SectionId::DebugNames => Ok(reader(&[])),
        _ => gimli::Result::Ok(reader(file.load(id.name(), arena))),
    };
    let mut dwarf = Dwarf::load(section).ok()?;
    // With LTO all units share one large table.
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
    Some(dwarf)
}
