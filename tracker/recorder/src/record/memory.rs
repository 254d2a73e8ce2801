//! The recorder's own memory, taken straight from the system. Running out is never fatal.

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::mappings;
use crate::os;

const PAGE_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;

static MAPPED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// How much memory the recorder has mapped.
pub fn own_bytes() -> u64 {
    (MAPPED_BYTES.load(Ordering::Relaxed) + mappings::table_bytes()) as u64
}

/// Zeroed, page-aligned memory.
pub(super) fn map(bytes: usize) -> Option<NonNull<u8>> {
    let pages = NonNull::new(os::map_pages(bytes))?;
    if mappings::add(pages.as_ptr() as usize, bytes).is_none() {
        // SAFETY: mapped above, and never used.
        unsafe { os::unmap_pages(pages.as_ptr(), bytes) };
        return None;
    }
    MAPPED_BYTES.fetch_add(bytes, Ordering::Relaxed);
    Some(pages)
}

/// # Safety
/// `pages` and `bytes` are those of one call of `map`, and the memory is not used again.
pub(super) unsafe fn unmap(pages: NonNull<u8>, bytes: usize) {
    mappings::remove(pages.as_ptr() as usize);
    // SAFETY: this is one whole mapping of ours, which nothing uses any more.
    unsafe { os::unmap_pages(pages.as_ptr(), bytes) };
    MAPPED_BYTES.fetch_sub(bytes, Ordering::Relaxed);
}

/// Hands out zeroed memory that is never returned.
pub(super) struct Arena {
    next: usize,
    end: usize,
    total: usize,
}

impl Arena {
    const ALIGNMENT: usize = 64;

    pub const fn new() -> Self {
        Self {
            next: 0,
            end: 0,
            total: 0,
        }
    }

    /// Room for `count` values, aligned to a cache line.
    pub fn take<T>(&mut self, count: usize) -> Option<NonNull<T>> {
        const { assert!(align_of::<T>() <= Self::ALIGNMENT) };
        let bytes = (size_of::<T>() * count.max(1)).next_multiple_of(Self::ALIGNMENT);
        if self.end - self.next < bytes {
            // Small programs stay small; large ones get chunks that can be huge pages. One chunk
            // at most doubles the arena.
            let is_small = self.total < HUGE_PAGE_BYTES;
            let min_chunk = if is_small { 128 << 10 } else { HUGE_PAGE_BYTES };
            let chunk = bytes.next_multiple_of(PAGE_BYTES).max(min_chunk);
            self.next = map(chunk)?.as_ptr() as usize;
            self.end = self.next + chunk;
            self.total += chunk;
        }
        self.next += bytes;
        NonNull::new((self.next - bytes) as *mut T)
    }
}

/// A growable array whose growth can fail.
pub(super) struct PageVec<T: Copy> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
}

// SAFETY: it owns its elements, as a `Vec` does.
unsafe impl<T: Copy + Send> Send for PageVec<T> {}

impl<T: Copy> PageVec<T> {
    pub const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            len: 0,
            capacity: 0,
        }
    }

    /// # Safety
    /// All zeros is a valid `T`.
    pub unsafe fn zeroed(len: usize) -> Option<Self> {
        let mut zeroed = Self::new();
        zeroed.reserve(len)?;
        zeroed.len = len;
        Some(zeroed)
    }

    pub fn reserve(&mut self, wanted: usize) -> Option<()> {
        if wanted > self.capacity {
            // Each step touches new pages for a copy, so the steps are few while that is cheap.
            let is_small = self.capacity * size_of::<T>() < 8 << 20;
            let mut capacity = wanted
                .max(self.capacity * if is_small { 4 } else { 2 })
                .max(PAGE_BYTES / size_of::<T>());
            let bytes = capacity.checked_mul(size_of::<T>())?;
            // Linux aligns a mapping for huge pages only if it is a whole number of them.
            if bytes >= HUGE_PAGE_BYTES / 2 {
                capacity = bytes.checked_next_multiple_of(HUGE_PAGE_BYTES)? / size_of::<T>();
            }
            let start = map(capacity * size_of::<T>())?.cast();
            // SAFETY: the new mapping is larger, and apart from the old one.
            unsafe { ptr::copy_nonoverlapping(self.start.as_ptr(), start.as_ptr(), self.len) };
            *self = Self {
                start,
                len: self.len,
                capacity,
            };
        }
        Some(())
    }

    pub fn push(&mut self, value: T) -> Option<()> {
        if self.len == self.capacity {
            self.reserve(self.len + 1)?;
        }
        // SAFETY: `len` is below `capacity`, so the element is inside the mapping.
        unsafe { *((self.address() + self.len * const { size_of::<T>() }) as *mut T) = value };
        self.len += 1;
        Some(())
    }

    pub fn pop(&mut self) -> Option<T> {
        let last = *self.last()?;
        self.len -= 1;
        Some(last)
    }

    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            self.len = len;
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(&self[index]) {
                self[kept] = self[index];
                kept += 1;
            }
        }
        self.len = kept;
    }

    /// For hot loops, which keep the address instead of making slices. Growth moves it.
    #[inline(always)]
    pub fn address(&self) -> usize {
        self.start.as_ptr() as usize
    }

    /// `len`, without the calls that making a slice takes in a dev build.
    #[inline(always)]
    pub fn count(&self) -> usize {
        self.len
    }
}

impl<T: Copy> Deref for PageVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are initialised.
        unsafe { &*ptr::slice_from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` elements are initialised.
        unsafe { &mut *ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T: Copy> Drop for PageVec<T> {
    fn drop(&mut self) {
        if self.capacity != 0 {
            // SAFETY: `reserve` mapped exactly this.
            unsafe { unmap(self.start.cast(), self.capacity * size_of::<T>()) };
        }
    }
}

/// Zeroed memory that counts as heaplens's own. Getting it takes no lock that a stopped thread can
/// hold.
pub struct OwnPages {
    start: NonNull<u8>,
    len: usize,
}

impl OwnPages {
    pub fn new(len: usize) -> Option<Self> {
        let len = len.max(1);
        map(len).map(|start| Self { start, len })
    }
}

impl Deref for OwnPages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the `len` bytes are mapped, initialised and ours until `drop`.
        unsafe { &*ptr::slice_from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for OwnPages {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the `len` bytes are mapped, initialised and ours until `drop`.
        unsafe { &mut *ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for OwnPages {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this, and every reference into it borrows `self`.
        unsafe { unmap(self.start, self.len) };
    }
}
