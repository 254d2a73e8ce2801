//! The tracker for a program that was not written for one.
//!
//! Its allocator may count, limit or log its calls, so heaplens's own blocks come from the system's.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use super::local::{Mode, local};
use super::{Tracker, memory};

/// The alignment of the blocks that the set can hold.
const GRANULE: usize = 8;
const SPAN_BYTES: usize = 16 << 20;

/// A bit for each address in one span at which a block can start.
struct Span {
    number: usize,
    bits: [AtomicU64; SPAN_BYTES / GRANULE / 64],
}

/// The blocks that came from the system. The live table cannot tell, since it may lack a record. It is
/// a hash table that only grows, and takes no lock.
static SPANS: [AtomicPtr<Span>; 4096] = [const { AtomicPtr::new(ptr::null_mut()) }; 4096];
static SYSTEM: Tracker = Tracker::system();

/// The word and the bit of `block`. `None` if its span is absent, and is not to be or cannot be added.
fn bit_of(block: *mut u8, adds_span: bool) -> Option<(&'static AtomicU64, u64)> {
    let address = Some(block as usize).filter(|address| address.is_multiple_of(GRANULE))?;
    let (number, index) = (address / SPAN_BYTES, address % SPAN_BYTES / GRANULE);
    for step in 0..SPANS.len() {
        let slot = &SPANS[(number + step) % SPANS.len()];
        let mut span = slot.load(Ordering::Acquire);
        if span.is_null() {
            let pages = adds_span.then(|| memory::map(size_of::<Span>()))??;
            let new = pages.cast::<Span>().as_ptr();
            // SAFETY: the pages are zeroed, which is a valid `Span`, and only this thread knows them
            // unless the exchange succeeds.
            unsafe {
                (*new).number = number;
                span = match slot.compare_exchange(span, new, Ordering::AcqRel, Ordering::Acquire) {
                    Ok(_) => new,
                    Err(other) => {
                        memory::unmap(pages, size_of::<Span>());
                        other
                    }
                };
            }
        }
        // SAFETY: a span in the table is never unmapped, and only its atomics change.
        let span = unsafe { &*span };
        if span.number == number {
            return Some((&span.bits[index / 64], 1 << (index % 64)));
        }
    }
    None
}

/// The word and the bit of `block`, if the system made it.
fn bit_if_systems(block: *mut u8) -> Option<(&'static AtomicU64, u64)> {
    bit_of(block, false).filter(|(word, bit)| word.load(Ordering::Relaxed) & bit != 0)
}

/// A block of the system's if heaplens is at work on this thread, and the set can hold it.
///
/// # Safety
/// `allocate` returns null or a new block of `SYSTEM` with `layout`.
unsafe fn own_block(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> Option<*mut u8> {
    // SAFETY: only this thread uses its `Local`.
    let is_own = matches!(unsafe { (*local()).mode }, Mode::Own | Mode::Probing);
    let block = is_own.then(allocate).filter(|block| !block.is_null())?;
    let Some((word, bit)) = bit_of(block, true) else {
        // SAFETY: it was made above, and nobody has seen it.
        unsafe { SYSTEM.dealloc(block, layout) };
        return None;
    };
    word.fetch_or(bit, Ordering::Relaxed);
    Some(block)
}

/// Like [`Tracker`], but `A` gets only the program's calls.
pub struct Interposer<A>(Tracker<A>);

impl<A> Interposer<A> {
    /// Tracks `inner`.
    pub const fn new(inner: A) -> Self {
        Self(Tracker::new(inner))
    }
}

// SAFETY: a block's bit is set from before the system's block is handed out until before it is given
// back, so each block is freed by the allocator that made it. Arguments are passed on unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Interposer<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is valid and not empty, as `GlobalAlloc` requires of our caller.
        unsafe {
            match own_block(layout, || SYSTEM.alloc(layout)) {
                Some(block) => block,
                None => self.0.alloc(layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `layout` is valid and not empty, as `GlobalAlloc` requires of our caller.
        unsafe {
            match own_block(layout, || SYSTEM.alloc_zeroed(layout)) {
                Some(block) => block,
                None => self.0.alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is live with this layout, and its bit says which allocator made it.
        unsafe {
            match bit_if_systems(block) {
                Some((word, bit)) => {
                    word.fetch_and(!bit, Ordering::Relaxed);
                    SYSTEM.dealloc(block, layout);
                }
                None => self.0.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new layout, and gives the old block up if there is a new
        // one. Both have the bytes that are copied.
        unsafe {
            if bit_if_systems(block).is_none() {
                return self.0.realloc(block, layout, size);
            }
            let new_block = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new_block.is_null() {
                new_block.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            new_block
        }
    }
}
