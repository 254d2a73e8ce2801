//! An allocator that counts, and a macro that installs it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Counting(pub AtomicUsize);

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Ordering::SeqCst);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

impl Counting {
    pub fn sees_an_allocation(&self) -> bool {
        let before = self.0.load(Ordering::SeqCst);
        std::hint::black_box(Box::new(1));
        self.0.load(Ordering::SeqCst) > before
    }
}

#[macro_export]
macro_rules! install {
    ($name:ident) => {
        #[global_allocator]
        pub static $name: $crate::Counting =
            $crate::Counting(std::sync::atomic::AtomicUsize::new(0));
    };
}
