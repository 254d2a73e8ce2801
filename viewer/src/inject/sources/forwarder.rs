// The global allocator of a program that has one of its own. It forwards to that one until the injected
// crate puts the tracker in between, and so needs nothing of heaplens: a build script can link it too.
macro_rules! forward_to {
    ($allocator:ident) => {
        #[unsafe(no_mangle)]
        static mut HEAPLENS_ACTIVE_ALLOCATOR: &dyn ::core::alloc::GlobalAlloc =
            // SAFETY: std takes the same reference, also to a `static mut`.
            unsafe { &*&raw const $allocator };

        #[::core::prelude::v1::global_allocator]
        static HEAPLENS_FORWARDER: HeaplensForwarder = HeaplensForwarder;
    };
}

struct HeaplensForwarder;

// SAFETY: each call goes to an allocator that passes it on to the program's, which so makes and frees
// every block. The static is written only before `main`, when there is no other thread.
unsafe impl ::core::alloc::GlobalAlloc for HeaplensForwarder {
    unsafe fn alloc(&self, layout: ::core::alloc::Layout) -> *mut u8 {
        unsafe { HEAPLENS_ACTIVE_ALLOCATOR.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: ::core::alloc::Layout) -> *mut u8 {
        unsafe { HEAPLENS_ACTIVE_ALLOCATOR.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: ::core::alloc::Layout) {
        unsafe { HEAPLENS_ACTIVE_ALLOCATOR.dealloc(block, layout) }
    }

    unsafe fn realloc(
        &self,
        block: *mut u8,
        layout: ::core::alloc::Layout,
        size: usize,
    ) -> *mut u8 {
        unsafe { HEAPLENS_ACTIVE_ALLOCATOR.realloc(block, layout, size) }
    }
}
