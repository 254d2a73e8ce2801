//! The sections of an ELF file, read only when they are asked for.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::{elf, pod};

use super::layout::{self, Compression, ENDIAN, Header, Section, wide};
use super::store::Store;
use crate::os::linux::objects::find_build_id;

/// Deflate cannot do better, so a header that claims more is corrupt.
const MAX_COMPRESSION_RATIO: u64 = 1032;
/// 32-bit DWARF can address no more.
pub(super) const MAX_SECTION_LEN: u64 = 4 << 30;

/// Where a file's bytes come from.
pub(super) enum Source {
    Mapped(&'static [u8]),
    /// Read rather than mapped, because the file may be truncated meanwhile.
    Part(File, Range<u64>),
}

impl Source {
    pub fn file(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait for a writer.
        let metadata = path.metadata().ok().filter(|it| it.is_file())?;
        Some(Self::Part(File::open(path).ok()?, 0..metadata.len()))
    }

    /// A range of this process's memory. Unlike a pointer, this gives an error for a missing page.
    pub fn own_memory(range: Range<u64>) -> Option<Self> {
        Some(Self::Part(File::open("/proc/self/mem").ok()?, range))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Mapped(bytes) => bytes.len() as u64,
            Self::Part(_, range) => range.end - range.start,
        }
    }

    pub fn read(&self, offset: u64, len: u64) -> Option<Cow<'static, [u8]>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len())?;
        match self {
            Self::Mapped(bytes) => Some(bytes[offset as usize..end as usize].into()),
            Self::Part(file, range) => {
                let mut bytes = zeros(len)?;
                file.read_exact_at(&mut bytes, range.start + offset).ok()?;
                Some(bytes.into())
            }
        }
    }
}

/// An ELF file for this machine.
pub(super) struct Elf {
    source: Source,
    sections: Vec<Section>,
    section_names: Cow<'static, [u8]>,
}

impl Elf {
    pub fn parse(source: Source) -> Option<Self> {
        let bytes = source.read(0, size_of::<Header>() as u64)?;
        let header = layout::header(&bytes)?;
        let read_sections = |count: u64| {
            let len = count.checked_mul(size_of::<Section>() as u64)?;
            let bytes = source.read(wide(header.e_shoff.get(ENDIAN)), len)?;
            Some(pod::slice_from_all_bytes::<Section>(&bytes).ok()?.to_vec())
        };
        let sections = read_sections(header.e_shnum.get(ENDIAN).into())?;
        let names_index = header.e_shstrndx.get(ENDIAN).index()?;
        let section_names = read_stored(&source, sections.get(names_index as usize)?)?;
        Some(Self {
            source,
            sections,
            section_names,
        })
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Source::file(path)?)
    }

    fn find(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| {
            let rest = self
                .section_names
                .get(section.sh_name.get(ENDIAN) as usize..);
            let after = rest.and_then(|rest| rest.strip_prefix(name.as_bytes()));
            after.is_some_and(|after| after.first() == Some(&0))
                && section.sh_type.get(ENDIAN) != elf::SHT_NOBITS
        })
    }

    /// Older linkers mark a compressed section by its name.
    fn find_renamed(&self, name: &str) -> Option<&Section> {
        self.find(&format!(".zdebug{}", name.strip_prefix(".debug")?))
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).or(self.find_renamed(name)).is_some()
    }

    /// The size in the file of a section that is compressed.
    pub fn compressed_len(&self, name: &str) -> Option<u64> {
        let flagged = self.find(name).filter(|section| is_compressed(section));
        Some(wide(
            flagged.or(self.find_renamed(name))?.sh_size.get(ENDIAN),
        ))
    }

    /// The length that the longest section claims to have, once it is inflated.
    pub fn longest_section(&self) -> u64 {
        let len = |section: &Section| {
            let (offset, stored) = file_range(section)?;
            if !is_compressed(section) {
                return Some(stored);
            }
            let bytes = self.source.read(offset, size_of::<Compression>() as u64)?;
            let (header, _) = pod::from_bytes::<Compression>(&bytes).ok()?;
            Some(wide(header.ch_size.get(ENDIAN)))
        };
        self.sections.iter().filter_map(len).max().unwrap_or(0)
    }

    /// A section's contents, inflated if need be.
    pub fn read(&self, name: &str) -> Option<Cow<'static, [u8]>> {
        let Some(section) = self.find(name) else {
            let stored = read_stored(&self.source, self.find_renamed(name)?)?;
            let (len, stream) = stored.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            return inflate(stream, u64::from_be_bytes(*len));
        };
        let stored = read_stored(&self.source, section)?;
        if !is_compressed(section) {
            return Some(stored);
        }
        let (header, stream) = pod::from_bytes::<Compression>(&stored).ok()?;
        if header.ch_type.get(ENDIAN) != elf::ELFCOMPRESS_ZLIB {
            return None;
        }
        inflate(stream, wide(header.ch_size.get(ENDIAN)))
    }

    /// Like `read`, but empty if the section is missing.
    pub fn keep<'data>(&self, name: &str, store: Store<'data>) -> &'data [u8] {
        match self.read(name) {
            Some(Cow::Borrowed(bytes)) => bytes,
            Some(Cow::Owned(bytes)) => store.keep(bytes),
            None => &[],
        }
    }

    /// Empty if there is none.
    pub fn build_id(&self) -> Vec<u8> {
        let in_section = |section: &Section| {
            let bytes = read_stored(&self.source, section)?;
            find_build_id(&bytes).map(<[u8]>::to_vec)
        };
        let is_note = |section: &&Section| section.sh_type.get(ENDIAN) == elf::SHT_NOTE;
        let mut notes = self.sections.iter().filter(is_note);
        notes.find_map(in_section).unwrap_or_default()
    }

    /// Whether this file is what the process has loaded at `bias`, for files with no build id.
    /// The unwind tables stand for the code, which a debugger may have patched.
    pub fn is_loaded_at(&self, bias: u64) -> bool {
        let equals_memory = |name| {
            let section = self.find(name)?;
            let start = bias.wrapping_add(wide(section.sh_addr.get(ENDIAN)));
            let stored = read_stored(&self.source, section)?;
            let len = stored.len() as u64;
            let loaded = Source::own_memory(start..start.checked_add(len)?)?.read(0, len);
            Some(loaded? == stored)
        };
        let tables = equals_memory(".eh_frame").or_else(|| equals_memory(".text"));
        tables == Some(true) && equals_memory(".dynstr") != Some(false)
    }

    /// The checksum by which `.gnu_debuglink` identifies this file.
    pub fn crc32(&self) -> Option<u32> {
        const PIECE: u64 = 1 << 20;
        let mut crc = flate2::Crc::new();
        let len = self.source.len();
        for offset in (0..len).step_by(PIECE as usize) {
            crc.update(&self.source.read(offset, PIECE.min(len - offset))?);
        }
        Some(crc.sum())
    }
}

fn is_compressed(section: &Section) -> bool {
    layout::flags(section).contains(elf::SHF_COMPRESSED)
}

fn file_range(section: &Section) -> Option<(u64, u64)> {
    let (offset, len) = (section.sh_offset.get(ENDIAN), section.sh_size.get(ENDIAN));
    (section.sh_type.get(ENDIAN) != elf::SHT_NOBITS).then_some((wide(offset), wide(len)))
}

fn read_stored(source: &Source, section: &Section) -> Option<Cow<'static, [u8]>> {
    let (offset, len) = file_range(section)?;
    source.read(offset, len)
}

/// `None` past the limit, or if there is no memory for them.
fn zeros(len: u64) -> Option<Vec<u8>> {
    let len = usize::try_from(len)
        .ok()
        .filter(|_| len <= MAX_SECTION_LEN)?;
    // `vec!` would abort, but is far faster than `resize` in a dev build.
    std::hint::black_box(&mut Vec::<u8>::new())
        .try_reserve_exact(len)
        .ok()?;
    Some(vec![0; len])
}

fn inflate(stream: &[u8], len: u64) -> Option<Cow<'static, [u8]>> {
    if len / MAX_COMPRESSION_RATIO > stream.len() as u64 {
        return None;
    }
    let mut bytes = zeros(len)?;
    let mut decoder = flate2::bufread::ZlibDecoder::new(stream);
    decoder.read_exact(&mut bytes).ok()?;
    Some(bytes.into())
}
