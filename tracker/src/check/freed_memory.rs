//! Keeps the work from being given memory that was freed before the check.
//!
//! Old pointers to that memory are still around: in unused parts of frames, in variables that were
//! moved from, in spare capacity. Each would seem to hold the new block, and so hide its loss. They
//! cannot just be ignored, since the work may really store the same address in the same place.

use heaplens_common::toolchain::glibc::{MAX_CACHED_BYTES, cached_sizes};
use heaplens_inspect::os::probe::has_memory_for;
use heaplens_recorder::record;

/// Twice what glibc's cache keeps of each size for a thread.
const BLOCKS_OF_EACH_SIZE: usize = 32;
/// A dev build takes some 20 ms for this much.
const MAX_MERGED_BYTES: u64 = 16 << 20;

/// Allocates what is free, until the result is dropped. Call it inside `own_memory`.
pub(super) fn occupy() -> Vec<Vec<u8>> {
    // Whatever else was freed has been merged, and is split for blocks of any size.
    let freed = record::raise_peak(0).saturating_sub(record::levels().live);
    let merged = freed.min(MAX_MERGED_BYTES) as usize / MAX_CACHED_BYTES;
    let sizes = || {
        let small = cached_sizes().flat_map(|size| [size; BLOCKS_OF_EACH_SIZE]);
        small.chain(std::iter::repeat_n(MAX_CACHED_BYTES, merged))
    };
    if !has_memory_for(|| 2 * sizes().sum::<usize>() as u64) {
        return Vec::new();
    }
    sizes().map(Vec::with_capacity).collect()
}
