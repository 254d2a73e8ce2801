//! An ELF file for this machine. `object` parses its headers, and sections are read on demand.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::elf::NativeElfFile;
use object::{
    CompressedData, CompressedFileRange, CompressionFormat, Object, ObjectSection, ReadRef,
};

/// Deflate cannot do better, so a header that claims more is corrupt.
const MAX_COMPRESSION_RATIO: u64 = 1032;
/// 32-bit DWARF can address no more.
pub const MAX_SECTION_LEN: u64 = 4 << 30;

/// Owns the bytes that parsed data borrows. It grows through a shared reference.
pub type Arena = elsa::sync::FrozenVec<Vec<u8>>;

/// Where a file's bytes come from.
pub enum Source {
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
                file.read_exact_at(&mut bytes, range.start + offset).ok()?;
                Some(bytes.into())
            }
        }
    }
}

/// Lends a source to `object`. Its own `ReadCache` has no limit, and would copy a mapped file.
struct HeaderReader<'a> {
    source: &'a Source,
    arena: Arena,
    /// Bounds the memory that a damaged file with overlapping sections can take.
    bytes_left: Cell<u64>,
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

    /// Only the names of sections are read this way, and those that matter are short.
    fn read_bytes_at_until(self, range: Range<u64>, delimiter: u8) -> Result<&'a [u8], ()> {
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

pub struct Elf {
    source: Source,
    /// By name, the address of each section that has contents, and where those are in the file.
    sections: HashMap<String, (u64, CompressedFileRange)>,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    /// The file name and checksum in `.gnu_debuglink`.
    pub debug_link: Option<(PathBuf, u32)>,
}

impl Elf {
    pub fn parse(source: Source) -> Option<Self> {
        let reader = HeaderReader {
            source: &source,
            arena: Arena::new(),
            bytes_left: Cell::new(MAX_SECTION_LEN),
        };
        let file = NativeElfFile::parse(&reader).ok()?;
        let sections = file.sections().filter_map(|section| {
            section.file_range()?;
            // Older linkers mark a compressed section by its name.
            let name = section.name().ok()?.replace(".zdebug_", ".debug_");
            let range = section.compressed_file_range().ok()?;
            Some((name, (section.address(), range)))
        });
        let link = file.gnu_debuglink().ok().flatten();
        Some(Self {
            sections: sections.collect(),
            build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
            debug_link: link.map(|(name, crc)| (OsStr::from_bytes(name).into(), crc)),
            source,
        })
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Source::file(path)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.sections.contains_key(name)
    }

    /// The size in the file of a section that is compressed.
    pub fn compressed_len(&self, name: &str) -> Option<u64> {
        let (_, range) = self.sections.get(name)?;
        (range.format != CompressionFormat::None).then_some(range.compressed_size)
    }

    /// Whether a section claims to be longer than `MAX_SECTION_LEN`, once it is decompressed.
    pub fn is_too_large(&self) -> bool {
        let mut sections = self.sections.values();
        sections.any(|(_, range)| range.uncompressed_size > MAX_SECTION_LEN)
    }

    /// A section's contents, decompressed if need be.
    pub fn read(&self, name: &str) -> Option<Cow<'static, [u8]>> {
        let (_, range) = self.sections.get(name)?;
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
    pub fn is_loaded_at(&self, bias: u64) -> bool {
        let equals_memory = |name| {
            let start = bias.wrapping_add(self.sections.get(name)?.0);
            let stored = self.read(name)?;
            let len = stored.len() as u64;
            Some(Source::memory(start..start.checked_add(len)?)?.read(0, len)? == stored)
        };
        let tables = equals_memory(".eh_frame").or_else(|| equals_memory(".text"));
        tables == Some(true) && equals_memory(".dynstr") != Some(false)
    }

    /// The checksum by which `.gnu_debuglink` identifies this file.
    pub fn crc32(&self) -> Option<u32> {
        const CHUNK: u64 = 1 << 20;
        let (mut crc, len) = (flate2::Crc::new(), self.source.len());
        for offset in (0..len).step_by(CHUNK as usize) {
            crc.update(&self.source.read(offset, CHUNK.min(len - offset))?);
        }
        Some(crc.sum())
    }
}
