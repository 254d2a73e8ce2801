//! The symbol table, which names functions and statics where DWARF does not. It is in ELF's form.

use object::read::elf::Sym;
use object::{NativeEndian, StringTable, elf, pod};

use super::file::{Arena, ObjectFile};

#[cfg(target_pointer_width = "64")]
type Entry = elf::Sym64<NativeEndian>;
#[cfg(target_pointer_width = "32")]
type Entry = elf::Sym32<NativeEndian>;

#[derive(Clone, Copy, Default)]
pub struct Symbols<'data> {
    entries: &'data [Entry],
    names: StringTable<'data>,
}

#[derive(Clone, Copy)]
pub struct Symbol {
    /// In the file; for a thread-local, the offset in the module's block.
    pub address: u64,
    pub size: u64,
    name_offset: u32,
}

impl<'data> Symbols<'data> {
    /// The full table of the first file that has one, or else the exported names.
    pub(super) fn read(files: &[&ObjectFile], arena: Option<&'data Arena>) -> Self {
        for (entries, names) in [(".symtab", ".strtab"), (".dynsym", ".dynstr")] {
            if let Some(elf) = files.iter().find(|elf| elf.has(entries)) {
                let entries = pod::slice_from_all_bytes(elf.load(entries, arena));
                let names = elf.load(names, arena);
                return Self {
                    entries: entries.unwrap_or_default(),
                    names: StringTable::new(names, 0, names.len() as u64),
                };
            }
        }
        Self::default()
    }

    /// Still mangled.
    pub fn name(&self, symbol: Symbol) -> &'data [u8] {
        self.names.get(symbol.name_offset).unwrap_or_default()
    }

    #[allow(clippy::useless_conversion, reason = "32-bit ELF has narrower fields")]
    pub fn of_kind(&self, kind: elf::SymbolType) -> impl Iterator<Item = Symbol> + 'data {
        // On 32-bit Arm the lowest bit of a function's address marks Thumb code.
        let thumb_bit = u64::from(cfg!(target_arch = "arm") && kind == elf::STT_FUNC);
        let is_wanted =
            move |entry: &&Entry| entry.st_type() == kind && !entry.is_undefined(NativeEndian);
        self.entries
            .iter()
            .filter(is_wanted)
            .map(move |entry| Symbol {
                address: u64::from(entry.st_value(NativeEndian)) & !thumb_bit,
                size: entry.st_size(NativeEndian).into(),
                name_offset: entry.st_name(NativeEndian),
            })
    }

    /// The function that contains each of the ascending `probes`. One pass costs less than
    /// sorting the table, and keeps nothing.
    pub fn functions_at(&self, probes: &[u64]) -> Vec<Option<Symbol>> {
        let mut found = vec![None; probes.len()];
        let (Some(&first), Some(&last)) = (probes.first(), probes.last()) else {
            return found;
        };
        for symbol in self.of_kind(elf::STT_FUNC) {
            let end = symbol.address.saturating_add(symbol.size);
            if end <= first || symbol.address > last {
                continue;
            }
            let mut index = probes.partition_point(|&probe| probe < symbol.address);
            while index < probes.len() && probes[index] < end {
                found[index].get_or_insert(symbol);
                index += 1;
            }
        }
        found
    }

    pub fn has_rust_code(&self) -> bool {
        self.of_kind(elf::STT_FUNC).any(|symbol| {
            let name = self.name(symbol);
            name.starts_with(b"_RN") || name.starts_with(b"_ZN4core")
        })
    }
}
