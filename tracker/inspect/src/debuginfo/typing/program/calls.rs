//! The calls at a code address, with their generic arguments.

use std::sync::Arc;

use heaplens_common::toolchain::sources;

use super::{Die, Level, Program};
use crate::debuginfo::binary::Symbol;
use crate::debuginfo::frames::{demangle, own_source_path, with_slashes};

/// One function, inlined or not, that is running at an address.
pub struct Call {
    /// Without its path and with its generic arguments: `push<app::Order, alloc::alloc::Global>`.
    pub name: &'static str,
    symbol: &'static [u8],
    pub file: Option<Box<str>>,
    /// Not inlined: the function that the machine's frame belongs to.
    pub is_outermost: bool,
    /// It is outermost, and its code stands for other functions too.
    pub has_aliases: bool,
    /// It was compiled with the standard library, and so knows none of the program's types.
    pub is_precompiled: bool,
    pub(super) die: Option<Die>,
}

impl Call {
    /// Whether it is in the standard library, whose sources may be installed anywhere.
    pub fn is_std(&self) -> bool {
        self.file.as_deref().is_some_and(sources::is_std)
    }

    pub fn is_heaplens(&self) -> bool {
        self.file.as_deref().and_then(own_source_path).is_some()
    }

    pub fn path(&self) -> Arc<str> {
        demangle(self.symbol)
    }
}

impl Program<'_> {
    /// Innermost first. `probe` is an address in the file.
    pub fn calls_at(&mut self, probe: u64) -> Arc<[Arc<Call>]> {
        if let Some(known) = self.parsed.calls.get(&probe) {
            return Arc::clone(known);
        }
        let mut calls = self.read_calls(probe).unwrap_or_default();
        if let Some(outermost) = calls.last_mut() {
            outermost.is_outermost = true;
            // Only an optimised build merges functions, and a dev build is slow to sort the
            // symbols.
            outermost.has_aliases =
                !cfg!(debug_assertions) && matches!(self.symbols_at(probe), Some([_, _, ..]));
        }
        let calls: Arc<[_]> = calls.into_iter().map(Arc::new).collect();
        self.parsed.calls.insert(probe, Arc::clone(&calls));
        calls
    }

    fn read_calls(&mut self, probe: u64) -> Option<Vec<Call>> {
        let (binary, unit) = (self.binary()?, self.unit_with_code(probe)?);
        let mut frames = binary.frames_at(probe)?;
        let is_precompiled = sources::is_std(&self.unit(unit)?.root_file());
        let mut calls = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let die = frame
                .dw_die_offset
                .map(|gimli::UnitOffset(offset)| Die { unit, offset });
            let chain = die.map(|die| self.with_origins(die)).unwrap_or_default();
            let mut entries = chain.iter();
            let name = entries.find_map(|(unit, entry)| unit.text(entry, gimli::DW_AT_name));
            let file = frame.location.and_then(|location| location.file);

            calls.push(Call {
                name: name.unwrap_or_default(),
                symbol: frame.function.map_or(&[], |function| function.name.slice()),
                file: file.map(|file| with_slashes(file).into()),
                is_outermost: false,
                has_aliases: false,
                is_precompiled,
                die,
            });
        }
        let is_users = |call: &Call| call.file.is_some() && !call.is_std() && !call.is_heaplens();
        if self.parsed.level != Level::Types && calls.iter().any(is_users) {
            let has_types = self.unit(unit)?.summary().describes_fields;
            self.parsed.level = if has_types {
                Level::Types
            } else {
                Level::Lines
            };
        }
        Some(calls)
    }

    /// Whether the code at `probe` was compiled with full debug info.
    pub fn describes_variables(&mut self, probe: u64) -> bool {
        let unit = self
            .unit_with_code(probe)
            .and_then(|index| self.unit(index));
        unit.is_some_and(|unit| unit.summary().describes_fields)
    }

    /// For a slice it has the element, since DWARF has no type for a slice itself.
    pub fn type_arguments(&mut self, call: &Call) -> Vec<Die> {
        let entries = call.die.map(|die| self.with_origins(die));
        // Declarations come last and have the fewest children to read.
        for (unit, entry) in entries.iter().flatten().rev() {
            let children = unit.children(entry).into_iter();
            let arguments: Vec<_> = children
                .filter(|child| child.tag() == gimli::DW_TAG_template_type_parameter)
                .map_while(|child| self.reference(unit, &child, gimli::DW_AT_type))
                .collect();
            if !arguments.is_empty() {
                return arguments;
            }
        }
        Vec::new()
    }

    /// What the symbol table calls the function at `probe`.
    pub fn function_symbol(&mut self, probe: u64) -> Option<Arc<str>> {
        #[cfg(target_env = "msvc")]
        if self.symbols_at(probe).is_none() {
            let address = self.bias.wrapping_add(probe + 1);
            let find = || {
                crate::debuginfo::system_names::frames_at(address)
                    .pop()?
                    .function
            };
            let known = self.parsed.names_in_pdb.entry(probe);
            return known.or_insert_with(find).clone();
        }
        let symbols = self.binary()?.symbols;
        Some(demangle(symbols.name(self.symbols_at(probe)?[0])))
    }

    /// The symbol of the function at `probe`, and then its aliases.
    fn symbols_at(&mut self, probe: u64) -> Option<&[Symbol]> {
        let symbols = self.binary()?.symbols;
        let functions = self.parsed.functions.get_or_insert_with(|| {
            let mut all: Vec<_> = symbols.of_kind(object::elf::STT_FUNC).collect();
            all.sort_by_key(|symbol| symbol.address);
            all
        });
        let below = &functions[..functions.partition_point(|symbol| symbol.address <= probe)];
        let aliases = below.chunk_by(|a, b| a.address == b.address).next_back()?;
        (probe - aliases[0].address < aliases[0].size).then_some(aliases)
    }
}
