//! The ELF symbol table, which names functions and statics where DWARF does not.

use object::{elf, pod};

use super::elf::Elf;
use super::layout::{ENDIAN, SymbolEntry, wide};
use super::store::Store;

#[derive(Clone, Copy, Default)]
pub(in crate::debuginfo) struct Symbols<'data> {
    entries: &'data [SymbolEntry],
    names: &'data [u8],
}

/// What a symbol stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::debuginfo) enum SymbolKind {
    Function,
    Static,
    ThreadLocal,
}

#[derive(Clone, Copy)]
pub(in crate::debuginfo) struct Symbol {
    /// In the file; for a thread-local, the offset in the module's block.
    pub address: u64,
    pub size: u64,
    name_offset: u32,
}

impl<'data> Symbols<'data> {
    /// The full table of the first file that has one, or else the exported names.
    pub(super) fn read(files: &[&Elf], store: Store<'data>) -> Self {
        for (entries, names) in [(".symtab", ".strtab"), (".dynsym", ".dynstr")] {
            if let Some(elf) = files.iter().find(|elf| elf.has(entries)) {
                let entries = pod::slice_from_all_bytes(elf.keep(entries, store));
                return Self {
                    entries: entries.unwrap_or_default(),
                    names: elf.keep(names, store),
                };
            }
        }
        Self::default()
    }

    /// Still mangled.
    pub fn name(&self, symbol: Symbol) -> &'data [u8] {
        let rest = self.names.get(symbol.name_offset as usize..);
        let name = rest.and_then(|rest| std::ffi::CStr::from_bytes_until_nul(rest).ok());
        name.map_or(&[], |name| name.to_bytes())
    }

    pub fn of_kind(&self, kind: SymbolKind) -> impl Iterator<Item = Symbol> + 'data {
        let wanted = match kind {
            SymbolKind::Function => elf::STT_FUNC,
            SymbolKind::Static => elf::STT_OBJECT,
            SymbolKind::ThreadLocal => elf::STT_TLS,
        };
        // On 32-bit Arm the lowest bit of a function's address marks Thumb code.
        let thumb_bit = u64::from(cfg!(target_arch = "arm") && kind == SymbolKind::Function);
        let entries = self.entries.iter();
        let defined = entries
            .filter(move |it| it.st_type() == wanted && it.st_shndx.get(ENDIAN) != elf::SHN_UNDEF);
        defined.map(move |entry| Symbol {
            address: wide(entry.st_value.get(ENDIAN)) & !thumb_bit,
            size: wide(entry.st_size.get(ENDIAN)),
            name_offset: entry.st_name.get(ENDIAN),
        })
    }

    /// The function that contains each of the ascending `probes`. One pass costs less than
    /// sorting the table, and keeps nothing.
    pub fn functions_at(&self, probes: &[u64]) -> Vec<Option<Symbol>> {
        let mut found = vec![None; probes.len()];
        let (Some(&first), Some(&last)) = (probes.first(), probes.last()) else {
            return found;
        };
        for symbol in self.of_kind(SymbolKind::Function) {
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
        self.of_kind(SymbolKind::Function).any(|symbol| {
            let name = self.name(symbol);
            name.starts_with(b"_RN") || name.starts_with(b"_ZN4core")
        })
    }
}
