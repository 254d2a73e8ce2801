//! Statics, thread-locals and vtables.

use std::collections::HashMap;
use std::sync::Arc;

use gimli::Operation;
use object::elf::{STT_OBJECT, STT_TLS};

use super::units::{Entry, Unit};
use super::{Die, Program};

use crate::debuginfo::frames::demangle;

#[derive(Default)]
pub struct Globals {
    /// Ascending by home, then address. Those that only the symbol table knows are included.
    pub variables: Vec<Global>,
    /// The types of the vtables at an address in the file. Identical vtables share one.
    pub vtables: HashMap<u64, Vec<Die>>,
}

pub struct Global {
    pub home: Home,
    /// In the file, or in a thread's block.
    pub address: u64,
    pub size: u64,
    pub die: Option<Die>,
    name: Name,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Home {
    Static,
    ThreadLocal,
}

impl Home {
    /// A variable must have room for a pointer, but a thread-local of any size may have a destructor.
    fn is_of_interest(self, size: u64) -> bool {
        size >= if self == Self::ThreadLocal { 1 } else { 8 }
    }
}

enum Name {
    Path(String),
    Symbol(&'static [u8]),
}

impl Global {
    /// The path that the user wrote, without what `thread_local!` puts below it.
    pub fn name(&self) -> Arc<str> {
        let full = match &self.name {
            Name::Path(path) => path.as_str().into(),
            Name::Symbol(symbol) => demangle(symbol),
        };
        let is_generated = |it: &&str| it.starts_with("{constant#") || *it == "{{constant}}";
        let written = full
            .split("::")
            .take_while(|segment| !is_generated(segment));
        let named = written.filter(|segment| !segment.starts_with("{impl#"));
        named.collect::<Vec<_>>().join("::").into()
    }
}

impl Program<'_> {
    /// Steps through every Rust unit, the first time.
    pub fn globals(&mut self) -> Arc<Globals> {
        if let Some(known) = &self.learned.globals {
            return Arc::clone(known);
        }
        let mut globals = Globals::default();
        let mut by_symbol = self.symbols_into(&mut globals.variables);
        by_symbol.retain(|_, &mut (home, _)| home == Home::ThreadLocal);
        for index in 0..self.unit_count() {
            let Some(unit) = self.unit(index).filter(|unit| unit.is_rust()) else {
                continue;
            };
            for entry in unit
                .outline()
                .variables
                .iter()
                .filter_map(|&it| unit.entry(it))
            {
                self.read_global(&unit, &entry, &by_symbol, &mut globals);
            }
        }
        let variables = &mut globals.variables;
        variables.sort_by_key(|it| (it.home, it.address, it.die.is_none()));
        variables.dedup_by_key(|it| (it.home, it.address));
        Arc::clone(self.learned.globals.insert(Arc::new(globals)))
    }

    /// Adds the symbols that are of interest, and returns their places by name.
    fn symbols_into(&self, variables: &mut Vec<Global>) -> HashMap<&'static [u8], (Home, u64)> {
        let symbols = self
            .binary()
            .map(|binary| binary.symbols)
            .unwrap_or_default();
        let mut places = HashMap::new();
        for (kind, home) in [(STT_OBJECT, Home::Static), (STT_TLS, Home::ThreadLocal)] {
            for symbol in symbols
                .of_kind(kind)
                .filter(|it| home.is_of_interest(it.size))
            {
                let name = symbols.name(symbol);
                if name.starts_with(b"anon.") || name.starts_with(b".L") {
                    continue;
                }
                places.insert(name, (home, symbol.address));
                variables.push(Global {
                    home,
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
        by_symbol: &HashMap<&[u8], (Home, u64)>,
        globals: &mut Globals,
    ) -> Option<()> {
        // Only the symbol table has the place of a thread-local on aarch64.
        let symbol = unit.text(entry, gimli::DW_AT_linkage_name);
        let thread_local = symbol.and_then(|symbol| by_symbol.get(symbol.as_bytes()).copied());
        let (home, address) =
            thread_local.or_else(|| Some((Home::Static, address(unit, entry)?)))?;
        let die = self.reference(unit, entry, gimli::DW_AT_type)?;
        let name = unit.full_name(entry)?;
        if name.ends_with("::{vtable}") {
            globals.vtables.entry(address).or_default().push(die);
            return Some(());
        }
        let own_type = self.type_of(die);
        if home.is_of_interest(own_type.size) {
            globals.variables.push(Global {
                home,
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
    let is_whole = matches!(operations.next(), Ok(None));
    address
        .checked_add(offset)
        .filter(|_| is_whole && address != 0)
}
