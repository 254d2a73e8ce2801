//! Split debug info: units that are in a `.dwp` package or in `.dwo` files.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, DwoId, SectionId};

use super::file::{Arena, ObjectFile};
use super::{Reader, reader};
use crate::debuginfo::problem::Problem;

/// Loads each split unit once. Units are found by their hash, so another build's is never used.
pub struct SplitUnits<'data> {
    arena: Option<&'data Arena>,
    package_path: PathBuf,
    package: OnceCell<Option<DwarfPackage<Reader<'data>>>>,
    loaded: RefCell<HashMap<DwoId, Option<Arc<Dwarf<Reader<'data>>>>>>,
}

impl<'data> SplitUnits<'data> {
    pub(super) fn new(module_path: &Path, arena: Option<&'data Arena>) -> Self {
        Self {
            arena,
            package_path: module_path.with_added_extension("dwp"),
            package: OnceCell::new(),
            loaded: RefCell::default(),
        }
    }

    /// Runs a lookup to its end, giving it the units that it asks for.
    pub fn complete<L>(&self, mut lookup: LookupResult<L>) -> L::Output
    where
        L: LookupContinuation<Buf = Reader<'data>>,
    {
        loop {
            lookup = match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => continuation.resume(self.load(&load)),
            };
        }
    }

    pub fn load(&self, unit: &SplitDwarfLoad<Reader<'data>>) -> Option<Arc<Dwarf<Reader<'data>>>> {
        let mut loaded = self.loaded.borrow_mut();
        let entry = loaded.entry(unit.dwo_id).or_insert_with(|| {
            let dwarf = self.read_packaged(unit).or_else(|| self.read_loose(unit));
            dwarf.map(Arc::new)
        });
        entry.clone()
    }

    pub fn problem(&self) -> Option<Problem> {
        let is_any_missing = self.loaded.borrow().values().any(Option::is_none);
        is_any_missing.then(|| Problem::SplitUnitNotFound(self.package_path.clone()))
    }

    fn read_packaged(&self, unit: &SplitDwarfLoad<Reader<'data>>) -> Option<Dwarf<Reader<'data>>> {
        let package = self.package.get_or_init(|| {
            let elf = ObjectFile::open(&self.package_path)?;
            DwarfPackage::load(|id| self.section(&elf, id), reader(&[])).ok()
        });
        package.as_ref()?.find_cu(unit.dwo_id, &unit.parent).ok()?
    }

    fn read_loose(&self, unit: &SplitDwarfLoad<Reader<'data>>) -> Option<Dwarf<Reader<'data>>> {
        let as_path = |text: Reader| crate::os::path_from_bytes(text.slice());
        let folder = unit.comp_dir.map(as_path).unwrap_or_default();
        let elf = ObjectFile::open(&folder.join(as_path(unit.path?)))?;
        let mut dwarf = Dwarf::load(|id| self.section(&elf, id)).ok()?;
        dwarf.make_dwo(&unit.parent);
        let first = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (first.dwo_id == Some(unit.dwo_id)).then_some(dwarf)
    }

    fn section(&self, elf: &ObjectFile, id: SectionId) -> gimli::Result<Reader<'data>> {
        let bytes = id.dwo_name().map(|name| elf.load(name, self.arena));
        Ok(reader(bytes.unwrap_or_default()))
    }
}
