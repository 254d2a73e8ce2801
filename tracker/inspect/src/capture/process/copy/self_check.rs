//! Looks for a word in each kind of root, before any graph is trusted. A system that lays one out in
//! another way would otherwise have blocks called lost that it holds.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use heaplens_analysis::model::heap::HeapState;
use heaplens_analysis::model::image::{Memory, RootAreas, SearchError};

use super::image::Image;
use crate::capture::CaptureError;
use crate::capture::process::known_heap;

/// It is no address.
pub(super) const WORD: u64 = u64::from_le_bytes(*b"heaplens");

static CONSTANT: u64 = WORD;
static STATIC: AtomicU64 = AtomicU64::new(0);
thread_local!(static THREAD_LOCAL: Cell<u64> = const { Cell::new(0) });

static HAS_PASSED: AtomicBool = AtomicBool::new(false);
static HAS_FAILED: AtomicBool = AtomicBool::new(false);

const FAILURE: CaptureError = CaptureError::NotAvailable(
    "heaplens does not find its own roots on this version of the system; update heaplens",
);

/// Whether this platform has `process_image`, as far as is known.
pub fn references_available() -> Result<(), CaptureError> {
    match HAS_FAILED.load(Ordering::Relaxed) {
        true => Err(FAILURE),
        false => Ok(()),
    }
}

/// Refuses every later capture.
pub(super) fn distrust() -> CaptureError {
    HAS_FAILED.store(true, Ordering::Relaxed);
    FAILURE
}

/// Call it before the copy is made.
pub(super) fn plant() {
    if !HAS_PASSED.load(Ordering::Relaxed) {
        STATIC.store(WORD, Ordering::SeqCst);
        // A thread that is exiting may have none left.
        let _ = THREAD_LOCAL.try_with(|word| word.set(WORD));
    }
}

/// `on_stack` is the address of a `WORD` in the caller's frame.
pub(super) fn verify(
    image: &Image,
    heap: &HeapState,
    areas: &RootAreas,
    on_stack: u64,
) -> Result<(), CaptureError> {
    if HAS_PASSED.load(Ordering::Relaxed) {
        return Ok(());
    }
    let is_in =
        |ranges: &[Range<u64>], address| ranges.iter().any(|range| range.contains(&address));
    let has_word = |address: u64| image.words(address, 1) == [WORD];
    let is_found = |ranges: &[Range<u64>], address| is_in(ranges, address) && has_word(address);
    let globals: Vec<_> = areas.globals().cloned().collect();
    let (extra, is_searched) = match image.extra_roots(heap, areas) {
        Ok(extra) => (extra, true),
        // Nothing is called lost then.
        Err(SearchError::TooLarge { .. }) => (Vec::new(), false),
        Err(_) => return Err(distrust()),
    };
    let is_held = |address| is_in(&globals, address) || !is_searched || is_in(&extra, address);
    let thread_local = THREAD_LOCAL.try_with(|word| word.as_ptr() as u64).ok();
    let is_right = is_found(&globals, STATIC.as_ptr() as u64)
        && is_found(&areas.threads[0].stacks, on_stack)
        && thread_local.is_none_or(|address| is_held(address) && has_word(address))
        && known_heap::chunk().is_none_or(is_held)
        && has_word(&raw const CONSTANT as u64);
    if !is_right {
        return Err(distrust());
    }
    HAS_PASSED.store(is_searched && thread_local.is_some(), Ordering::Relaxed);
    Ok(())
}
