//! Fills a large block from two functions in turn, and then makes small blocks. Like jemalloc, its
//! allocator does not write to the pages that it hands out.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const PAGE: usize = 4096;
const FLAGS_OF_ANONYMOUS: i32 = 0x22;
const NO_HUGE_PAGES: i32 = 41;

unsafe extern "C" {
    fn mmap(at: usize, len: usize, protection: i32, flags: i32, file: i32, offset: i64) -> usize;
    fn prctl(option: i32, value: usize, _: usize, _: usize, _: usize) -> i32;
}

struct Bump(LazyLock<AtomicUsize>);

#[global_allocator]
static BUMP: Bump = Bump(LazyLock::new(|| unsafe {
    prctl(NO_HUGE_PAGES, 1, 0, 0, 0);
    mmap(0, 256 << 20, 3, FLAGS_OF_ANONYMOUS, -1, 0).into()
}));

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let room = layout.size() + layout.align();
        let start = self.0.fetch_add(room, Ordering::Relaxed);
        start.next_multiple_of(layout.align()) as *mut u8
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[inline(never)]
fn often(block: &mut Vec<u8>, bytes: &[u8]) {
    block.extend_from_slice(bytes);
}

#[inline(never)]
fn seldom(block: &mut Vec<u8>, bytes: &[u8]) {
    block.extend_from_slice(bytes);
}

fn main() {
    let (mut block, bytes) = (Vec::with_capacity(20_000 * PAGE), [1; 3 * PAGE]);
    for _ in 0..5000 {
        often(&mut block, &bytes);
        seldom(&mut block, &bytes[..PAGE]);
    }
    for _ in 0..8000 {
        black_box(Box::new([1u8; 500]));
    }
}
