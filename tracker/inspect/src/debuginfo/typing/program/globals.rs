//! Statics, thread-locals and vtables.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::Operation;
use object::elf::{STT_OBJECT, STT_TLS};

use super::units::{Entry, Unit};
use super::{Die, Program};
use crate::debuginfo::binary::{self, Symbol};
use crate::debuginfo::frames::demangle;

/// Releasing after each would map the pages of shared names again and again.
const UNITS_BETWEEN_RELEASES: usize = 8;

#[derive(Default)]
pub struct Globals {
    /// Ascending by home, then address. Those that only the symbol table knows are included.
    pub variables: Vec<Global>,
    /// The types of the vtables at an address in the file. Identical vtables share one.
    pub vtables: HashMap<u64, Vec<Die>>,
}

pub struct Global {
    pub storage: Storage,
    /// In the file, or in a thread's block.
    pub address: u64,
    pub size: u64,
    pub die: Option<Die>,
    name: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Storage {
    Static,
    ThreadLocal,
}

impl Storage {
    /// A variable must have room for a pointer, but a thread-local of any size may have a
    /// destructor.
    fn is_of_interest(self, size: u64) -> bool {
        size >= if self == Self::ThreadLocal { 1 } else { 8 }
    }
}

enum Name {
    Path(String),
    Symbol(&'static [u8]),
}

impl Global {
    /// Whether all of its size is its own. Only ELF's symbols have a size, and the others are taken to
    /// reach to the next, over whatever has no name.
    pub fn has_exact_size(&self) -> bool {
        self.die.is_some() || cfg!(target_os = "linux")
    }

    /// The path that the user wrote, without what `thread_local!` puts below it.
    pub fn name(&self) -> Arc<str> {
        let full = match &self.name {
            Name::Path(path) => path.as_str().into(),
            Name::Symbol(symbol) => demangle(symbol),
        };
        let is_generated =
            |segment: &&str| segment.starts_with("{constant#") || *segment == "{{constant}}";
        let segments = full.split("::");
        let written = segments.take_while(|segment| !is_generated(segment));
        let named = written.filter(|segment| !segment.starts_with("{impl#"));
        named.collect::<Vec<_>>().join("::").into()
    }
}

impl Program<'_> {
    /// Steps through every Rust unit, the first time.
    pub fn globals(&mut self) -> Arc<Globals> {
        if let Some(known) = &self.parsed.globals {
            return Arc::clone(known);
        }
        let mut globals = Globals::default();
        let by_symbol = self.symbols_into(&mut globals.variables);
        for index in 0..self.units().slots.len() {
            let Some(unit) = self
                .unit_without_keeping(index)
                .filter(|unit| unit.is_rust())
            else {
                continue;
            };
            let offsets = unit.summary().variables.iter();
            for entry in offsets.filter_map(|&offset| unit.entry(offset)) {
                self.read_global(&unit, &entry, &by_symbol, &mut globals);
            }
            if index % UNITS_BETWEEN_RELEASES == 0 {
                binary::release_pages();
            }
        }
        let variables = &mut globals.variables;
        variables.sort_by_key(|global| (global.storage, global.address, global.die.is_none()));
        variables.dedup_by_key(|global| (global.storage, global.address));
        Arc::clone(self.parsed.globals.insert(Arc::new(globals)))
    }

    /// Adds the symbols that are of interest, and returns the offsets of thread-locals by name.
    fn symbols_into(&self, variables: &mut Vec<Global>) -> HashMap<&'static [u8], u64> {
        let symbols = self.binary().map(|binary| binary.symbols);
        let symbols = symbols.unwrap_or_default();
        let mut places = HashMap::new();
        for (kind, storage) in [
            (STT_OBJECT, Storage::Static),
            (STT_TLS, Storage::ThreadLocal),
        ] {
            let is_of_interest = |symbol: &Symbol| storage.is_of_interest(symbol.size);
            for symbol in symbols.of_kind(kind).filter(is_of_interest) {
                let name = symbols.name(symbol);
                // These are constants that the compiler has made.
                if name.starts_with(b"anon.") || name.starts_with(b".L") {
                    continue;
                }
                if storage == Storage::ThreadLocal {
                    places.insert(name, symbol.address);
                }
                variables.push(Global {
                    storage,
                    address: symbol.address,
                    size: symbol.size,
                    die: None,
                    name: Name::Symbol(name),
                });
            }
        }
        places
    }

    fn read_global(
        &mut self,
        unit: &Unit,
        entry: &Entry,
        by_symbol: &HashMap<&[u8], u64>,
        globals: &mut Globals,
    ) -> Option<()> {
        // Only the symbol table has the place of a thread-local on aarch64.
        let symbol = unit.text(entry, gimli::DW_AT_linkage_name);
        let (storage, address) = match symbol.and_then(|symbol| by_symbol.get(symbol.as_bytes())) {
            Some(&offset) => (Storage::ThreadLocal, offset),
            None => {
                let part = self.binary()?.part(unit.part)?;
                let address = part.address_in_module(address(unit, entry)?);
                (Storage::Static, address?)
            }
        };
        let die = self.reference(unit, entry, gimli::DW_AT_type)?;
        let name = unit.full_name(entry)?;
        if name.ends_with("::{vtable}") {
            globals.vtables.entry(address).or_default().push(die);
            return Some(());
        }
        let own_type = self.type_of(die);
        if storage.is_of_interest(own_type.size) {
            globals.variables.push(Global {
                storage,
                address,
                size: own_type.size,
                die: Some(die),
                name: Name::Path(name),
            });
        }
        Some(())
    }
}

/// The address of a static that the optimiser has left whole and the linker has kept.
fn address(unit: &Unit, entry: &Entry) -> Option<u64> {
    let expression = entry.attr(gimli::DW_AT_location)?.exprloc_value()?;
    let mut operations = expression.operations(unit.gimli().encoding());
    let address = match operations.next().ok()?? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.gimli().address(index).ok()?,
        _ => return None,
    };
    // Statics that are merged into one symbol are at offsets from it.
    let offset = match operations.next().ok()? {
        None => 0,
        Some(Operation::PlusConstant { value }) => value,
        Some(_) => return None,
    };
    let is_usable = matches!(operations.next(), Ok(None)) && address != 0;
    address.checked_add(offset).filter(|_| is_usable)
}
