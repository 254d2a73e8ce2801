//! The most that a file may hold. They bound the memory that reading one takes.

use std::collections::TryReserveError;
use std::hint::black_box;

use super::FileError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub max: u64,
    /// What is counted, for messages.
    pub unit: &'static str,
}

impl Limit {
    pub(crate) const fn new(max: u64, unit: &'static str) -> Self {
        Self { max, unit }
    }

    pub(crate) fn check(self, amount: impl TryInto<u64>) -> Result<(), FileError> {
        match amount.try_into() {
            Ok(amount) if amount <= self.max => Ok(()),
            _ => Err(FileError::TooLarge(self)),
        }
    }
}

/// Fails if decoding `input` could run out of memory, which would abort the process. Two bytes can
/// become a row of a hundred, in a `Vec` that doubles.
pub(crate) fn require_memory_to_decode(input: &[u8]) -> Result<(), TryReserveError> {
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(input.len() * 100)
}

pub(super) const FILE_BYTES: Limit = Limit::new(2 << 30, "bytes in a file");
pub(super) const CONTENT_BYTES: Limit = Limit::new(4 << 30, "bytes after decompression");
pub(super) const CHUNK_BYTES: Limit = Limit::new(1 << 20, "bytes in a chunk");
pub(super) const BLOCKS: Limit = Limit::new(100_000_000, "blocks");
/// Low enough that sums and differences of two snapshots fit an `i64`.
pub(super) const LIVE_BYTES: Limit = Limit::new(1 << 61, "live bytes");
pub(super) const NODES: Limit = Limit::new(32_000_000, "stack nodes");
pub(super) const STACK_DEPTH: Limit = Limit::new(1024, "addresses in a stack");
pub(super) const LOCATIONS: Limit = Limit::new(4_000_000, "code addresses");
pub(super) const FRAMES: Limit = Limit::new(16_000_000, "source frames");
pub(super) const INLINE_DEPTH: Limit = Limit::new(1024, "frames at one address");
pub(super) const MODULES: Limit = Limit::new(100_000, "modules");
pub(super) const BUILD_ID_BYTES: Limit = Limit::new(256, "bytes in a build id");
pub(super) const THREADS: Limit = Limit::new(4_000_000, "threads");
pub(super) const OWNERS: Limit = Limit::new(16_000_000, "owners");
pub(super) const STRINGS: Limit = Limit::new(8_000_000, "strings");
pub(super) const STRING_BYTES: Limit = Limit::new(64 << 10, "bytes in a string");
pub(super) const TEXT_BYTES: Limit = Limit::new(512 << 20, "bytes of text");
pub(super) const SCOPES: Limit = Limit::new(4_000_000, "scopes");
pub(super) const TYPES: Limit = Limit::new(4_000_000, "types");
pub(super) const PREVIEW_BYTES: Limit = Limit::new(1024, "bytes in a preview");
pub(super) const ALL_PREVIEW_BYTES: Limit = Limit::new(2 << 30, "bytes of previews");
pub(super) const LABELS: Limit = Limit::new(4_000_000, "field labels");
pub(super) const FIELDS: Limit = Limit::new(4_000_000, "fields");
pub(super) const ROOTS: Limit = Limit::new(4_000_000, "roots");
pub(super) const EDGES: Limit = Limit::new(500_000_000, "references");
pub(super) const INCOMPLETE_REASONS: Limit = Limit::new(1024, "reasons for incomplete references");
pub(super) const TASK_NOTES: Limit = Limit::new(1024, "notes on tasks");
pub(super) const AWAIT_POINTS: Limit = Limit::new(4_000_000, "await points");
pub(super) const AWAIT_CHAINS: Limit = Limit::new(4_000_000, "chains of awaits");
pub(super) const AWAIT_LINKS: Limit = Limit::new(32_000_000, "awaits");
pub(super) const AWAIT_DEPTH: Limit = Limit::new(256, "nested awaits");
pub(super) const VARIABLES: Limit = Limit::new(4_000_000, "variables");
pub(super) const WASTE_CAUSES: Limit = Limit::new(4_000_000, "causes of waste");
pub(super) const WASTE_ROWS: Limit = Limit::new(500_000_000, "rows of waste");
pub(super) const PROCESSES: Limit = Limit::new(1024, "other processes");
pub(super) const REGIONS: Limit = Limit::new(4_000_000, "regions");
pub(super) const MISUSES: Limit = Limit::new(32_000_000, "stacks with misuse");
pub(super) const SAMPLE_INTERVAL: Limit = Limit::new(
    heaplens_common::sampling::MAX_INTERVAL,
    "bytes between samples",
);
