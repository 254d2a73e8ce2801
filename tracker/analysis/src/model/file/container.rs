//! The outer layer of a file: a checksummed header, then a deflated stream of chunks.

use std::io::{self, Read, Seek, SeekFrom, Write};

use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc, CrcWriter};

use super::error::{FileError, require};
use super::limits;

/// Like PNG's, it does not survive a transfer that treats the file as text.
const MAGIC: &[u8; 12] = b"\x89heaplens\r\n\x1a";
/// Raised only when a reader that skips what it does not know would be misled.
const VERSION: u32 = 1;
pub const HEADER_BYTES: usize = 40;

pub struct Header {
    pub payload_bytes: u64,
    pub content_bytes: u64,
    pub payload_checksum: u32,
}

impl Header {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(self.payload_bytes.to_le_bytes());
        bytes.extend(self.content_bytes.to_le_bytes());
        bytes.extend(self.payload_checksum.to_le_bytes());
        bytes.extend(checksum(&bytes).to_le_bytes());
        bytes
    }

    /// Leaves what it has read in `bytes`, which starts empty.
    fn read(file: impl Read, bytes: &mut Vec<u8>) -> Result<Self, FileError> {
        file.take(HEADER_BYTES as u64).read_to_end(bytes)?;
        if bytes.is_empty() {
            return Err(FileError::Empty);
        }
        if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
            return Err(FileError::NotASnapshot);
        }
        if bytes.len() < HEADER_BYTES {
            return Err(FileError::Truncated {
                length: bytes.len() as u64,
                expected: HEADER_BYTES as u64,
            });
        }
        let u32_at = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let u64_at = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        // A later version may lay out the rest differently.
        let version = u32_at(12);
        if version > VERSION {
            return Err(FileError::Newer {
                version: version.into(),
                supported: VERSION.into(),
            });
        }
        require(
            version != 0 && u32_at(36) == checksum(&bytes[..36]),
            "the header does not match its checksum",
        )?;
        let header = Self {
            payload_bytes: u64_at(16),
            content_bytes: u64_at(24),
            payload_checksum: u32_at(32),
        };
        header.check_limits()?;
        Ok(header)
    }

    fn file_bytes(&self) -> u64 {
        self.payload_bytes.saturating_add(HEADER_BYTES as u64)
    }

    fn check_limits(&self) -> Result<(), FileError> {
        limits::FILE_BYTES.check(self.file_bytes())?;
        limits::CONTENT_BYTES.check(self.content_bytes)
    }
}

/// Copies a file from a stream, no further than its header says that it goes. Anything else is
/// refused as `InvalidData` at its first bytes, so an endless stream cannot fill memory.
pub fn read_snapshot(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    let header = Header::read(&mut stream, &mut file)?;
    stream.take(header.payload_bytes).read_to_end(&mut file)?;
    Ok(file)
}

pub fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = Crc::new();
    crc.update(bytes);
    crc.sum()
}

pub struct ChunkWriter {
    /// At the fastest level, because this mostly runs unoptimised.
    encoder: DeflateEncoder<Vec<u8>>,
    content_bytes: u64,
}

impl Default for ChunkWriter {
    fn default() -> Self {
        Self {
            encoder: DeflateEncoder::new(vec![0; HEADER_BYTES], Compression::fast()),
            content_bytes: 0,
        }
    }
}

impl ChunkWriter {
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), FileError> {
        limits::CHUNK_BYTES.check(chunk.len())?;
        self.encoder
            .write_all(&(chunk.len() as u32).to_le_bytes())?;
        self.encoder.write_all(chunk)?;
        self.content_bytes += 4 + chunk.len() as u64;
        Ok(())
    }

    /// The whole file.
    pub fn finish(self) -> Result<Vec<u8>, FileError> {
        let mut file = self.encoder.finish()?;
        let (start, payload) = file.split_at_mut(HEADER_BYTES);
        let header = Header {
            payload_bytes: payload.len() as u64,
            content_bytes: self.content_bytes,
            payload_checksum: checksum(payload),
        };
        header.check_limits()?;
        start.copy_from_slice(&header.to_bytes());
        Ok(file)
    }
}

pub struct ChunkReader<R> {
    decoder: DeflateDecoder<R>,
    unread_bytes: u64,
    chunk: Vec<u8>,
}

impl<R: Read + Seek> ChunkReader<R> {
    /// Checks the length and the checksum of the whole file, in constant memory.
    pub fn open(mut file: R) -> Result<Self, FileError> {
        let header = Header::read(&mut file, &mut Vec::new())?;

        let (length, expected) = (file.seek(SeekFrom::End(0))?, header.file_bytes());
        if length < expected {
            return Err(FileError::Truncated { length, expected });
        }
        require(length == expected, "there is data after its end")?;

        file.seek(SeekFrom::Start(HEADER_BYTES as u64))?;
        let mut summed = CrcWriter::new(io::sink());
        io::copy(&mut (&mut file).take(header.payload_bytes), &mut summed)?;
        require(
            summed.crc().sum() == header.payload_checksum,
            "the contents do not match their checksum",
        )?;

        file.seek(SeekFrom::Start(HEADER_BYTES as u64))?;
        Ok(Self {
            decoder: DeflateDecoder::new(file),
            unread_bytes: header.content_bytes,
            chunk: Vec::new(),
        })
    }

    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>, FileError> {
        if self.unread_bytes == 0 {
            let ended = matches!(self.decoder.read(&mut [0]), Ok(0));
            require(ended, "the contents are longer than stated")?;
            return Ok(None);
        }
        self.fill(4)?;
        let length = u32::from_le_bytes(std::array::from_fn(|i| self.chunk[i]));
        // Also stops a run of zeros, which compresses a thousandfold, at its first bytes.
        require(length != 0, "a chunk is empty")?;
        limits::CHUNK_BYTES.check(length)?;
        self.fill(length)?;
        Ok(Some(&self.chunk))
    }

    fn fill(&mut self, length: u32) -> Result<(), FileError> {
        let rest = self.unread_bytes.checked_sub(length.into());
        self.unread_bytes =
            rest.ok_or(FileError::Corrupt("the contents are longer than stated"))?;
        self.chunk.resize(length as usize, 0);
        self.decoder
            .read_exact(&mut self.chunk)
            .map_err(|error| match error.raw_os_error() {
                Some(_) => FileError::Io(error),
                None => FileError::Corrupt("the contents do not decompress to their stated length"),
            })
    }
}
