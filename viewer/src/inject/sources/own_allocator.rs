//! Puts the tracker between the forwarder and the program's own allocator.

use std::alloc::{GlobalAlloc, Layout, System};

use heaplens::__private::{Interposer, is_installed};

type Allocator = &'static dyn GlobalAlloc;

unsafe extern "Rust" {
    /// The forwarder defines it, and calls what it points to.
    static mut HEAPLENS_ACTIVE_ALLOCATOR: Allocator;
}

static mut PROGRAMS_ALLOCATOR: Allocator = &System;
static TRACKER: Interposer<Programs> = Interposer::new(Programs);

/// Before all other constructors, since they may allocate.
#[used]
#[cfg_attr(
    all(unix, not(target_vendor = "apple")),
    unsafe(link_section = ".init_array.00000")
)]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCB"))]
static INSTALL: extern "C" fn() = install;

extern "C" fn install() {
    // The allocator may be a tracker of the project's copy, or call one. Asking calls it, which is too
    // early for one that a constructor sets up.
    if !(cfg!(own_copy) && is_installed()) {
        // SAFETY: only this constructor writes them, and no other thread runs Rust code yet. The
        // tracker passes on the free of a block that it has not seen.
        unsafe {
            PROGRAMS_ALLOCATOR = HEAPLENS_ACTIVE_ALLOCATOR;
            HEAPLENS_ACTIVE_ALLOCATOR = &TRACKER;
        }
    }
}

struct Programs;

// SAFETY: each call goes to one allocator with its arguments unchanged, since the static is written
// once, before the first.
unsafe impl GlobalAlloc for Programs {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { PROGRAMS_ALLOCATOR.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { PROGRAMS_ALLOCATOR.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { PROGRAMS_ALLOCATOR.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe { PROGRAMS_ALLOCATOR.realloc(block, layout, size) }
    }
}
