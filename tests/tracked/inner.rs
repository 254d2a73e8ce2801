//! The allocator under the tracker: the system's, or mimalloc if the environment asks for it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::sync::OnceLock;

use heaplens_tests::{Isolation, is_sanitized};
use mimalloc::MiMalloc;

/// Runs the test once over each allocator.
#[track_caller]
pub fn over_each_allocator(body: impl FnOnce()) {
    // A sanitizer knows nothing of mimalloc's blocks, nor of the order in which threads get them.
    let names: &[_] = if is_sanitized() {
        &["system"]
    } else {
        &["system", "mimalloc"]
    };
    Isolation::for_each("INNER_ALLOCATOR", names).run(body);
}

pub struct Chosen;

fn chosen() -> &'static dyn GlobalAlloc {
    static IS_MIMALLOC: OnceLock<bool> = OnceLock::new();
    // SAFETY: no test changes its own environment. Unlike `env::var`, this does not allocate.
    let read_choice = || unsafe {
        let value = libc::getenv(c"INNER_ALLOCATOR".as_ptr());
        !value.is_null() && CStr::from_ptr(value) == c"mimalloc"
    };
    if *IS_MIMALLOC.get_or_init(read_choice) {
        &MiMalloc
    } else {
        &System
    }
}

// SAFETY: every call of a process goes to the same allocator.
unsafe impl GlobalAlloc for Chosen {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        unsafe { chosen().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the same contract.
        unsafe { chosen().realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the same contract.
        unsafe { chosen().dealloc(block, layout) }
    }
}

#[test]
fn blocks_come_from_the_inner_allocator() {
    unsafe extern "C" {
        fn mi_is_in_heap_region(block: *const u8) -> bool;
    }
    over_each_allocator(|| {
        let block = std::hint::black_box(Box::new(0u8));
        // SAFETY: mimalloc accepts any pointer here.
        let is_from_mimalloc = unsafe { mi_is_in_heap_region(&*block) };
        let choice = std::env::var("INNER_ALLOCATOR").unwrap();
        assert_eq!(is_from_mimalloc, choice == "mimalloc");
    });
}
