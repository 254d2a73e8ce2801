//! The file in which a program tells `cargo heaplens faults` where its large blocks are.
//!
//! An entry is a row of native 64-bit words: nanoseconds of the monotonic clock, the process's id,
//! the block's address, its size or 0 if it was freed, a count, and so many return addresses,
//! innermost first. The first entry frees the address 0, to show that there is a tracker.
//!
//! Small blocks are too many to log. The first in each aligned region has an entry of the size
//! [`IN_REGION`], which says that the region is heap.

pub const HEADER_WORDS: usize = 5;
/// Enough to name a site.
pub const MAX_FRAMES: usize = 64;
/// A smaller block has no page to itself.
pub const MIN_BYTES: u64 = 4096;
pub const REGION_BYTES: u64 = 64 << 10;
pub const IN_REGION: u64 = u64::MAX;
