//! The four calls of `GlobalAlloc`, over each inner allocator.

use std::alloc::{self, GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice, thread};

use heaplens::{Tracker, snapshot};

use crate::inner::over_each_allocator;
use crate::support::{
    assert_unchanged_since, change_since, instance_at, recorded_size, was_allocated_in,
};

/// More than any machine can give.
const IMPOSSIBLE_SIZE: usize = isize::MAX as usize / 2;

/// A block straight from the global allocator.
struct Raw {
    start: *mut u8,
    layout: Layout,
}

impl Raw {
    #[inline(never)]
    fn allocate(size: usize, align: usize, call: unsafe fn(Layout) -> *mut u8) -> Option<Self> {
        let layout = Layout::from_size_align(size, align).unwrap();
        assert_ne!(size, 0);
        // SAFETY: the size is not zero.
        let start = black_box(unsafe { call(layout) });
        (!start.is_null()).then(|| Self { start, layout })
    }

    /// Returns whether it succeeded.
    #[inline(never)]
    fn resize(&mut self, size: usize) -> bool {
        let layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        assert_ne!(size, 0);
        // SAFETY: the block is live with this layout, and the new size is valid and not zero.
        let start = black_box(unsafe { alloc::realloc(self.start, self.layout, size) });
        if !start.is_null() {
            (self.start, self.layout) = (start, layout);
        }
        !start.is_null()
    }

    fn fill(&mut self, byte: u8) {
        // SAFETY: the block is live and of this size.
        unsafe { self.start.write_bytes(byte, self.layout.size()) };
    }

    /// Only for bytes that were filled or zeroed.
    fn starts_with(&self, count: usize, byte: u8) -> bool {
        assert!(count <= self.layout.size());
        // SAFETY: the bytes are in the block, and initialised.
        let bytes = unsafe { slice::from_raw_parts(self.start, count) };
        bytes.iter().all(|&found| found == byte)
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        // SAFETY: the block is live with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}

#[test]
fn every_call_is_recorded_at_every_alignment() {
    over_each_allocator(|| {
        let before = snapshot();
        for align in (0..=21).map(|power| 1 << power) {
            for size in [1, 24, 70_001] {
                let mut block = Raw::allocate(size, align, alloc::alloc).unwrap();
                block.fill(0xAB);
                for new_size in [size, size * 3 + 5, size] {
                    assert!(block.start.addr().is_multiple_of(align));
                    assert_eq!(recorded_size(block.start), Some(block.layout.size() as u64));
                    assert!(block.resize(new_size) && block.starts_with(size, 0xAB));
                    assert_eq!(change_since(&before), (new_size as i64, 1));
                }
                drop(block);

                // Likely to reuse the dirty block.
                let zeroed = Raw::allocate(size, align, alloc::alloc_zeroed).unwrap();
                assert!(zeroed.start.addr().is_multiple_of(align) && zeroed.starts_with(size, 0));
                assert_eq!(recorded_size(zeroed.start), Some(size as u64));
            }
        }
        assert_unchanged_since(&before);
    });
}

#[test]
fn tiny_neighbours_are_told_apart() {
    over_each_allocator(|| {
        let mut blocks = Vec::with_capacity(20_000);
        let before = snapshot();
        blocks.extend((0..20_000).map(|_| black_box(Box::new(0u8))));
        assert_eq!(change_since(&before), (20_000, 20_000));

        blocks.retain(|block| (&raw const **block).addr() % 3 == 0);
        let mut expected: Vec<_> = heaplens::untracked(|| {
            blocks
                .iter()
                .map(|block| (&raw const **block).addr() as u64)
                .collect()
        });
        expected.sort_unstable();
        let survivors = snapshot().diff(&before).survivors().unwrap();
        let mut found: Vec<_> = survivors.instances().map(|block| block.address()).collect();
        found.sort_unstable();
        assert_eq!(found, expected);
    });
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_block_over_4_gib_keeps_its_size() {
    const SIZE: usize = (4 << 30) + 12_345;
    over_each_allocator(|| {
        let before = snapshot();
        let mut block = Raw::allocate(SIZE, 8, alloc::alloc).expect("4 GiB of address space");
        assert_eq!(recorded_size(block.start), Some(SIZE as u64));
        for size in [100, SIZE + 1] {
            assert!(block.resize(size));
            assert_eq!(change_since(&before), (size as i64, 1));
        }
        assert_eq!(snapshot().sites().next().unwrap().bytes(), SIZE as u64 + 1);
        drop(block);
        assert_unchanged_since(&before);
    });
}

#[test]
fn a_null_from_the_inner_allocator_is_returned_and_not_recorded() {
    over_each_allocator(|| {
        let before = snapshot();
        assert!(Raw::allocate(IMPOSSIBLE_SIZE, 8, alloc::alloc).is_none());
        assert!(Raw::allocate(IMPOSSIBLE_SIZE, 8, alloc::alloc_zeroed).is_none());
        assert_unchanged_since(&before);
    });
}

#[test]
fn a_failed_realloc_leaves_the_block_and_its_record_as_they_were() {
    over_each_allocator(|| {
        let before = snapshot();
        let mut block = Raw::allocate(100, 8, alloc::alloc).unwrap();
        block.fill(7);
        let allocated = snapshot();

        assert!(!block.resize(IMPOSSIBLE_SIZE));
        heaplens::pause();
        assert!(!block.resize(IMPOSSIBLE_SIZE));
        heaplens::resume();

        let after = snapshot();
        let record = instance_at(&after, block.start).unwrap();
        assert!(block.starts_with(100, 7));
        assert_eq!(record.size(), 100);
        assert!(was_allocated_in(&record, "allocate") && !was_allocated_in(&record, "resize"));
        assert_eq!(
            after.diff(&allocated).survivors().unwrap().blocks(),
            0,
            "it was born again"
        );
        drop(block);
        assert_unchanged_since(&before);
    });
}

#[test]
fn a_failed_realloc_does_not_record_an_unrecorded_block() {
    over_each_allocator(|| {
        let mut block = heaplens::untracked(|| Raw::allocate(100, 8, alloc::alloc)).unwrap();
        assert!(!block.resize(IMPOSSIBLE_SIZE));
        assert_eq!(recorded_size(block.start), None);
    });
}

#[test]
fn a_reallocated_block_belongs_to_the_code_that_resized_it() {
    over_each_allocator(|| {
        let mut block = Raw::allocate(100, 8, alloc::alloc).unwrap();
        assert!(block.resize(5000));
        let after = snapshot();
        let record = instance_at(&after, block.start).unwrap();
        assert!(was_allocated_in(&record, "resize") && !was_allocated_in(&record, "allocate"));
    });
}

/// Hands out the address that the test has chosen. Its `realloc` gives the old block up, and then
/// meets the test twice before it returns.
struct Stalling {
    next_address: AtomicUsize,
    meeting: Barrier,
}

// SAFETY: the test chooses addresses in memory that it owns, and never touches a block.
unsafe impl GlobalAlloc for Stalling {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        ptr::without_provenance_mut(self.next_address.load(Ordering::SeqCst))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}

    unsafe fn realloc(&self, _: *mut u8, _: Layout, _: usize) -> *mut u8 {
        let address = self.next_address.load(Ordering::SeqCst);
        self.meeting.wait();
        self.meeting.wait();
        ptr::without_provenance_mut(address)
    }
}

#[test]
fn a_block_in_realloc_is_listed_until_another_block_gets_its_memory() {
    static MEMORY: [u8; 1024] = [0; 1024];
    // Each block is an offset in `MEMORY` and a size.
    const OLD: (usize, usize) = (128, 64);
    const MOVED: (usize, usize) = (512, 200);

    over_each_allocator(|| {
        let base = MEMORY.as_ptr().addr();
        let tracker = Tracker::new(Stalling {
            next_address: AtomicUsize::new(0),
            meeting: Barrier::new(2),
        });
        let inner = tracker.inner();
        let choose = |offset| inner.next_address.store(base + offset, Ordering::SeqCst);
        let pointer = |offset| ptr::without_provenance_mut(base + offset);
        let layout = |size| Layout::array::<u8>(size).unwrap();
        let allocate = |(offset, size)| {
            choose(offset);
            // SAFETY: the size is not zero.
            unsafe { tracker.alloc(layout(size)) };
        };
        let listed = || {
            let offset = |address: u64| (address as usize).wrapping_sub(base);
            let mut blocks: Vec<_> = (snapshot().instances())
                .map(|block| (offset(block.address()), block.size() as usize))
                .filter(|&(offset, _)| offset < MEMORY.len())
                .collect();
            blocks.sort_unstable();
            blocks
        };

        for (other, expected) in [
            ((128, 32), vec![(128, 32)]),
            ((160, 16), vec![(160, 16)]),
            ((96, 33), vec![(96, 33)]),
            ((96, 32), vec![(96, 32), OLD]),
            ((192, 32), vec![OLD, (192, 32)]),
        ] {
            allocate(OLD);
            choose(MOVED.0);
            let during = thread::scope(|scope| {
                scope.spawn(|| {
                    // SAFETY: the block is live with this layout, and the new size is not zero.
                    _ = unsafe { tracker.realloc(pointer(OLD.0), layout(OLD.1), MOVED.1) }
                });
                inner.meeting.wait();
                allocate(other);
                let during = listed();
                inner.meeting.wait();
                during
            });
            assert_eq!(during, expected);
            assert_eq!(listed(), [other, MOVED]);
            for (offset, size) in [other, MOVED] {
                // SAFETY: the block is live with this layout.
                unsafe { tracker.dealloc(pointer(offset), layout(size)) };
            }
        }
    });
}
