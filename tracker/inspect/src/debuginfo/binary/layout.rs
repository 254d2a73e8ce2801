//! The structures of an ELF file for this machine.
//!
//! Only their declarations come from `object`: its readers would more than double its build time.

use object::{NativeEndian, elf, pod};

pub(super) use self::width::*;

pub(super) const ENDIAN: NativeEndian = NativeEndian {};

#[cfg(target_pointer_width = "64")]
mod width {
    use super::{ENDIAN, NativeEndian, elf};

    pub const CLASS: elf::FileClass = elf::ELFCLASS64;
    pub type Header = elf::FileHeader64<NativeEndian>;
    pub type Section = elf::SectionHeader64<NativeEndian>;
    pub type Compression = elf::CompressionHeader64<NativeEndian>;
    pub type SymbolEntry = elf::Sym64<NativeEndian>;

    pub fn flags(section: &Section) -> elf::SectionFlags {
        section.sh_flags.get(ENDIAN)
    }
}

#[cfg(not(target_pointer_width = "64"))]
mod width {
    use super::{ENDIAN, NativeEndian, elf};

    pub const CLASS: elf::FileClass = elf::ELFCLASS32;
    pub type Header = elf::FileHeader32<NativeEndian>;
    pub type Section = elf::SectionHeader32<NativeEndian>;
    pub type Compression = elf::CompressionHeader32<NativeEndian>;
    pub type SymbolEntry = elf::Sym32<NativeEndian>;

    pub fn flags(section: &Section) -> elf::SectionFlags {
        section.sh_flags.get_u64(ENDIAN)
    }
}

/// A field that is 32 or 64 bits wide, by target.
pub(super) fn wide(word: impl Into<u64>) -> u64 {
    word.into()
}

/// `None` unless it starts an ELF file of this machine's width and byte order.
pub(super) fn header(bytes: &[u8]) -> Option<&Header> {
    let (header, _) = pod::from_bytes::<Header>(bytes).ok()?;
    let byte_order = if cfg!(target_endian = "little") {
        elf::ELFDATA2LSB
    } else {
        elf::ELFDATA2MSB
    };
    let ident = &header.e_ident;
    let is_ours = ident.magic == elf::ELFMAG && ident.class == CLASS && ident.data == byte_order;
    (is_ours && ident.version == elf::EV_CURRENT).then_some(header)
}
