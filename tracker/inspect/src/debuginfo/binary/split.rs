//! Split debug info: units that are in a `.dwp` package or in `.dwo` files.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use addr2line::{LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, DwoId, SectionId};

use super::elf::Elf;
use super::store::Store;
use super::{Reader, reader};

/// Loads each split unit once. Units are found by their hash, so another build's is never used.
pub(in crate::debuginfo) struct SplitUnits<'data> {
    store: Store<'data>,
    package_path: PathBuf,
    package: OnceCell<Option<DwarfPackage<Reader<'data>>>>,
    loaded: RefCell<HashMap<DwoId, Option<Arc<Dwarf<Reader<'data>>>>>>,
    any_missing: Cell<bool>,
}

impl<'data> SplitUnits<'data> {
    pub(super) fn new(module_path: PathBuf, store: Store<'data>) -> Self {
        let mut package_path = module_path.into_os_string();
        package_path.push(".dwp");
        Self {
            store,
            package_path: package_path.into(),
            package: OnceCell::new(),
            loaded: RefCell::default(),
            any_missing: Cell::new(false),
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
            self.any_missing
                .set(self.any_missing.get() || dwarf.is_none());
            dwarf.map(Arc::new)
        });
        entry.clone()
    }

    pub fn problem(&self) -> Option<String> {
        self.any_missing.get().then(|| {
            format!(
                "this build's split debug info is neither in {} nor in its .dwo files: put the \
                 package there, or build with `debug = true` and `split-debuginfo = \"off\"`",
                self.package_path.display()
            )
        })
    }

    fn read_packaged(&self, unit: &SplitDwarfLoad<Reader<'data>>) -> Option<Dwarf<Reader<'data>>> {
        let package = self.package.get_or_init(|| {
            let elf = Elf::open(&self.package_path)?;
            DwarfPackage::load(|id| self.section(&elf, id), reader(&[])).ok()
        });
        package.as_ref()?.find_cu(unit.dwo_id, &unit.parent).ok()?
    }

    fn read_loose(&self, unit: &SplitDwarfLoad<Reader<'data>>) -> Option<Dwarf<Reader<'data>>> {
        let as_path = |text: Reader| PathBuf::from(OsStr::from_bytes(text.slice()));
        let folder = unit.comp_dir.map(as_path).unwrap_or_default();
        let elf = Elf::open(&folder.join(as_path(unit.path?)))?;
        let mut dwarf = Dwarf::load(|id| self.section(&elf, id)).ok()?;
        dwarf.make_dwo(&unit.parent);
        let first = dwarf.unit(dwarf.units().next().ok()??).ok()?;
        (first.dwo_id == Some(unit.dwo_id)).then_some(dwarf)
    }

    fn section(&self, elf: &Elf, id: SectionId) -> gimli::Result<Reader<'data>> {
        let bytes = id.dwo_name().map(|name| elf.keep(name, self.store));
        Ok(reader(bytes.unwrap_or_default()))
    }
}
