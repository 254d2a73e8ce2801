//! An allocator that refuses everything until a constructor has run, and then more than 1 MiB in all.

#![cfg(test)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicIsize, Ordering};

static BYTES_LEFT: AtomicIsize = AtomicIsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static SET_UP: extern "C" fn() = set_up;

extern "C" fn set_up() {
    BYTES_LEFT.store(1 << 20, Ordering::SeqCst);
}

struct Capped;

unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = layout.size() as isize;
        if BYTES_LEFT.fetch_sub(size, Ordering::SeqCst) < size {
            return std::ptr::null_mut();
        }
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static mut ALLOC: Capped = Capped;

#[test]
fn a_cache() {
    static CACHE: OnceLock<String> = OnceLock::new();
    CACHE.get_or_init(|| "x".repeat(10));
}

#[test]
fn bad() {
    std::mem::forget(black_box(vec![1u8; 100]));
}

#[test]
fn later() {
    black_box(vec![1u8; 900_000]);
}
