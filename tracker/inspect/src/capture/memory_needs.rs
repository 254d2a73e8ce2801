//! Whether a capture fits under the process's limit on memory. Its largest lists are reserved with
//! `try_reserve`. These are generous estimates of the rest, whose failure would abort the program.

use heaplens_analysis::model::heap::{Block, HeapState};
use heaplens_analysis::model::waste::WasteSearch;

use super::CaptureError;
use crate::os::probe::{has_memory_for, program_bytes, unmapped_program_bytes};

pub fn require(bytes: impl FnOnce() -> u64) -> Result<(), CaptureError> {
    let fits = has_memory_for(bytes);
    fits.then_some(()).ok_or(CaptureError::OutOfMemory)
}

pub fn to_begin() -> Result<(), CaptureError> {
    require(|| 0)
}

/// For this many copies of parts of the heap, each with its indexes.
pub fn for_parts(heap: &HeapState, parts: u64) -> Result<(), CaptureError> {
    require(|| parts * heap.blocks.len() as u64 * (size_of::<Block>() as u64 + 12))
}

/// With a wide margin, since what is read from the clone is not known before there is one.
pub fn to_clone() -> Result<(), CaptureError> {
    require(|| (96 << 20) + unmapped_program_bytes() + program_bytes())
}

/// For the graph, the notes and rows of waste, and the debug info, which is mapped and then indexed.
pub fn to_trace(heap: &HeapState, waste: WasteSearch) -> Result<(), CaptureError> {
    let of_waste = match waste {
        WasteSearch::None => 0,
        WasteSearch::Unused => 100,
        WasteSearch::All => 250,
    };
    let graph = heap.blocks.len() as u64 * (200 + of_waste);
    require(|| (16 << 20) + graph + unmapped_program_bytes() + program_bytes())
}

/// For std, which maps the program and its libraries anew, and indexes their debug info.
pub fn for_backtrace() -> Result<(), CaptureError> {
    require(|| (64 << 20) + 2 * program_bytes())
}
