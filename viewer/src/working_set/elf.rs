//! The layout of an ELF file. Its addresses are those in the file, before any bias.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use object::elf::{PF_X, PT_LOAD};
use object::read::ReadCache;
use object::read::elf::{NativeElfFile, ProgramHeader};

pub type Elf<'data> = NativeElfFile<'data, &'data ReadCache<File>>;

/// A part of the file that is loaded.
#[derive(Clone)]
pub struct Segment {
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub is_code: bool,
}

/// Reads only the parts that `work` asks for.
pub fn read<T>(path: &Path, work: impl FnOnce(&Elf) -> Result<T>) -> Result<T> {
    // Opening a device that the program has mapped could have effects.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let file = ReadCache::new(File::open(path)?);
    work(&Elf::parse(&file)?)
}

/// Ascending.
pub fn segments(elf: &Elf) -> Vec<Segment> {
    let (headers, endian) = (elf.elf_program_headers().iter(), elf.endian());
    let loaded = headers.filter(|header| header.p_type(endian) == PT_LOAD);
    let segments = loaded.map(|header| {
        let start = header.p_vaddr(endian);
        Segment {
            addresses: start..start.saturating_add(header.p_memsz(endian)),
            file_offset: header.p_offset(endian),
            is_code: header.p_flags(endian).contains(PF_X),
        }
    });
    segments.collect()
}
