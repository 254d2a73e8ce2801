//! A program's file, in the format of this system. `object` parses its headers, and sections are
//! read on demand. They go by their names in ELF.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{CompressedData, CompressedFileRange, CompressionFormat, ReadRef};

use super::objects::DebugMap;

/// Deflate cannot do better, so a header that claims more is corrupt.
const MAX_COMPRESSION_RATIO: u64 = 1032;
/// 32-bit DWARF can address no more.
pub const MAX_SECTION_LEN: u64 = 4 << 30;

/// Owns the bytes that parsed data borrows. It grows through a shared reference.
pub type Arena = elsa::sync::FrozenVec<Vec<u8>>;

/// Where a file's bytes come from.
pub enum Source {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Mapped(&'static [u8]),
    /// Read rather than mapped, because a mapping crashes the process once its file is truncated.
    Part(File, Range<u64>),
}

impl Source {
    pub fn file(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait for a writer.
        let metadata = path.metadata().ok().filter(|file| file.is_file())?;
        Some(Self::Part(File::open(path).ok()?, 0..metadata.len()))
    }

    /// A range of this process's memory. Unlike a pointer, this gives an error for a missing page.
    #[cfg(target_os = "linux")]
    pub fn memory(range: Range<u64>) -> Option<Self> {
        Some(Self::Part(File::open("/proc/self/mem").ok()?, range))
    }

    fn len(&self) -> u64 {
        match self {
            Self::Mapped(bytes) => bytes.len() as u64,
            Self::Part(_, range) => range.end - range.start,
        }
    }

    /// `None` past the end or `MAX_SECTION_LEN`, or if there is no memory for the bytes.
    fn read(&self, offset: u64, len: u64) -> Option<Cow<'static, [u8]>> {
        let end = offset.checked_add(len).filter(|&end| end <= self.len())?;
        match self {
            Self::Mapped(bytes) => Some(bytes[offset as usize..end as usize].into()),
            Self::Part(..) if len > MAX_SECTION_LEN || !crate::os::probe::can_reserve(len) => None,
            Self::Part(file, range) => {
                let mut bytes = vec![0; len as usize];
                read_exact_at(file, &mut bytes, range.start + offset).ok()?;
                Some(bytes.into())
            }
        }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> std::io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> std::io::Result<()> {
    use std::io::{Read, Seek, SeekFrom};

    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}

/// Lends a source to `object`. Its own `ReadCache` has no limit, and would copy a mapped file.
pub(super) struct HeaderReader<'a> {
    source: &'a Source,
    arena: Arena,
    /// Bounds the memory that a damaged file with overlapping sections can take.
    bytes_left: Cell<u64>,
    /// By offset, the parts of the file that names were read from. `None` if those are few.
    #[cfg(any(test, not(target_os = "linux")))]
    names: Option<elsa::FrozenMap<u64, Vec<u8>>>,
}

impl<'a> HeaderReader<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self {
            source,
            arena: Arena::new(),
            bytes_left: Cell::new(MAX_SECTION_LEN),
            #[cfg(any(test, not(target_os = "linux")))]
            names: None,
        }
    }

    /// For a format whose symbols are read through it too.
    #[cfg(any(test, not(target_os = "linux")))]
    pub fn with_symbols(source: &'a Source) -> Self {
        let names = Some(elsa::FrozenMap::new());
        Self {
            names,
            ..Self::new(source)
        }
    }
}

impl<'a> ReadRef<'a> for &'a HeaderReader<'_> {
    fn len(self) -> Result<u64, ()> {
        Ok(self.source.len())
    }

    fn read_bytes_at(self, offset: u64, len: u64) -> Result<&'a [u8], ()> {
        let bytes_left = self.bytes_left.get().checked_sub(len).ok_or(())?;
        self.bytes_left.set(bytes_left);
        let bytes = self.source.read(offset, len).ok_or(())?;
        Ok(keep(bytes, Some(&self.arena)))
    }

    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
        #[cfg(any(test, not(target_os = "linux")))]
        if let Some(names) = &self.names {
            // Each part reaches into the next by the length of the longest name.
            const STEP: u64 = 64 << 10;
            let start = range.start / STEP * STEP;
            let len = self.source.len().saturating_sub(start).min(2 * STEP);
            let part = match names.get(&start) {
                Some(part) => part,
                None => names.insert(start, self.source.read(start, len).ok_or(())?.into()),
            };
            let end = range.end.saturating_sub(start).min(len);
            return part.read_bytes_at_until(range.start - start..end, delimiter);
        }
        // Only the names of sections are left, and those that matter are short.
        let len = range.end.saturating_sub(range.start).min(256);
        let bytes = self.read_bytes_at(range.start, len)?;
        bytes.read_bytes_at_until(0..len, delimiter)
    }
}

/// Without an arena the bytes are never freed.
fn keep<'data>(bytes: Cow<'static, [u8]>, arena: Option<&'data Arena>) -> &'data [u8] {
    match (bytes, arena) {
        (Cow::Borrowed(bytes), _) => bytes,
        (Cow::Owned(bytes), Some(arena)) => arena.push_get(bytes),
        (Cow::Owned(bytes), None) => bytes.leak(),
    }
}

pub struct ObjectFile {
    source: Source,
    pub contents: Contents,
}

/// What a file's headers say.
#[derive(Default)]
pub struct Contents {
    /// By name, the address of each section that has contents, and where those are in the file.
    pub sections: HashMap<String, (u64, CompressedFileRange)>,
    /// The sections that were made from what the format has in their place.
    pub converted: HashMap<&'static str, Vec<u8>>,
    /// What its sections and its DWARF call the address that every other address here counts from.
    pub base: u64,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    /// The file name and checksum in `.gnu_debuglink`.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub debug_link: Option<(PathBuf, u32)>,
    pub debug_map: DebugMap,
}

impl ObjectFile {
    pub fn parse(source: Source) -> Option<Self> {
        #[cfg(target_os = "linux")]
        let contents = super::elf::contents(&source);
        #[cfg(windows)]
        let contents = super::pe::contents(&source);
        #[cfg(target_os = "macos")]
        let contents = super::macho::contents(&source);
        #[cfg(all(test, target_os = "linux"))]
        let contents = contents.or_else(|| super::macho::contents(&source));
        contents.map(|contents| Self { source, contents })
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Source::file(path)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.contents.sections.contains_key(name) || self.contents.converted.contains_key(name)
    }

    /// The size in the file of a section that is compressed.
    pub fn compressed_len(&self, name: &str) -> Option<u64> {
        let (_, range) = self.contents.sections.get(name)?;
        (range.format != CompressionFormat::None).then_some(range.compressed_size)
    }

    /// Whether a section claims to be longer than `MAX_SECTION_LEN`, once it is decompressed.
    #[cfg(target_os = "linux")]
    pub fn is_too_large(&self) -> bool {
        let mut sections = self.contents.sections.values();
        sections.any(|(_, range)| range.uncompressed_size > MAX_SECTION_LEN)
    }

    /// A section's contents, decompressed if need be.
    pub fn read(&self, name: &str) -> Option<Cow<'static, [u8]>> {
        if let Some(converted) = self.contents.converted.get(name) {
            return Some(converted.clone().into());
        }
        let (_, range) = self.contents.sections.get(name)?;
        let stored = self.source.read(range.offset, range.compressed_size)?;
        if range.format == CompressionFormat::None {
            return Some(stored);
        }
        let max_len = MAX_SECTION_LEN.min(range.compressed_size * MAX_COMPRESSION_RATIO);
        let compressed = CompressedData {
            format: range.format,
            data: &stored,
            uncompressed_size: Some(range.uncompressed_size).filter(|&len| len <= max_len)?,
        };
        Some(compressed.decompress().ok()?.into_owned().into())
    }

    /// Like `read`, but empty if the section is missing. Without an arena it is never freed.
    pub fn load<'data>(&self, name: &str, arena: Option<&'data Arena>) -> &'data [u8] {
        self.read(name).map_or(&[], |bytes| keep(bytes, arena))
    }

    /// Whether this file is what the process has loaded at `bias`, for files with no build id.
    /// The unwind tables stand for the code, which a debugger may have patched.
    #[cfg(target_os = "linux")]
    pub fn is_loaded_at(&self, bias: u64) -> bool {
        let equals_memory = |name| {
            let start = bias.wrapping_add(self.contents.sections.get(name)?.0);
            let stored = self.read(name)?;
            let len = stored.len() as u64;
            Some(Source::memory(start..start.checked_add(len)?)?.read(0, len)? == stored)
        };
        let tables = equals_memory(".eh_frame").or_else(|| equals_memory(".text"));
        tables == Some(true) && equals_memory(".dynstr") != Some(false)
    }

    /// The same, by the table that has the start and end of each function.
    #[cfg(not(target_os = "linux"))]
    pub fn is_loaded_at(&self, bias: u64) -> bool {
        let section = self.contents.sections.get(".pdata");
        section
            .zip(self.read(".pdata"))
            .is_some_and(|((address, _), stored)| {
                let start = bias.wrapping_add(address.wrapping_sub(self.contents.base));
                let mut loaded = vec![0; stored.len()];
                crate::os::system::memory::read(start, &mut loaded) && loaded == *stored
            })
    }

    /// The checksum by which `.gnu_debuglink` identifies this file.
    #[cfg(target_os = "linux")]
    pub fn crc32(&self) -> Option<u32> {
        const CHUNK: u64 = 1 << 20;
        let (mut crc, len) = (flate2::Crc::new(), self.source.len());
        for offset in (0..len).step_by(CHUNK as usize) {
            crc.update(&self.source.read(offset, CHUNK.min(len - offset))?);
        }
        Some(crc.sum())
    }
}
