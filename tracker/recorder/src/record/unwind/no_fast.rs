//! The unwinder of platforms that have no fast one.

use super::frame_list::FrameList;
use super::portable;
use crate::record::heaps::{self, Request};
use crate::record::hook;
use crate::record::live::Move;
use crate::record::lock::Lock;
use crate::record::sites::{Site, Sites};

/// Records `block` under the caller's stack, and returns it.
#[inline(never)]
pub fn allocated(block: *mut u8, size: usize, moving: Option<&Move>) -> *mut u8 {
    let in_this_frame = 0u8;
    let stack_pointer = &raw const in_this_frame as usize + 1;
    // SAFETY: only the stack pointer is used, and only to tell our frames from the caller's.
    unsafe { hook::record(block, size, moving, 0, stack_pointer, 0) }
}

/// The same for a block that is new, while every block is recorded.
#[inline(never)]
pub fn allocated_fast(block: *mut u8, size: usize) -> *mut u8 {
    let in_this_frame = 0u8;
    let stack_pointer = &raw const in_this_frame as usize + 1;
    // SAFETY: only the stack pointer is used, and only to tell our frames from the caller's.
    unsafe { hook::fast_path::record(block, size, 0, 0, stack_pointer, 0) }
}

/// Carries out `request` with the caller's stack.
///
/// # Safety
/// The thread's mode is below `Busy`.
#[inline(never)]
pub(in crate::record) unsafe fn with_stack(address: usize, size: usize, request: &Request<'_>) {
    let in_this_frame = 0u8;
    let stack_pointer = &raw const in_this_frame as usize + 1;
    // SAFETY: the mode is below `Busy`, and the stack pointer only tells our frames from the rest.
    unsafe { heaps::record(address, size, request, 0, stack_pointer, 0) }
}

/// This unwinder caches no rules.
pub struct Rules;
pub(in crate::record) static RULES: Lock<Rules> = Lock::new(Rules);

/// This unwinder keeps nothing with a site.
#[derive(Clone, Copy)]
pub struct Hint;

pub struct Unwinder(FrameList);

impl Unwinder {
    pub fn new() -> Option<Self> {
        FrameList::new().map(Self)
    }

    pub fn attach_thread(&mut self) {}

    pub fn detach_thread(&self) {}

    /// Null: this unwinder predicts nothing.
    ///
    /// # Safety
    /// Always safe. It is `unsafe` to match the fast unwinder.
    pub unsafe fn predicted_site(&mut self, _: &Sites, _: usize, _: usize, _: usize) -> *mut Site {
        std::ptr::null_mut()
    }

    /// # Safety
    /// `sites` is the calling thread's table, and the thread holds no lock.
    #[inline(always)]
    pub unsafe fn mispredicted_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: `sites` is this thread's table, and no lock is held.
        unsafe { self.site(sites, address, sp, fp) }
    }

    /// The site of the stack above `sp`, as `Sites::site` gives it.
    ///
    /// # Safety
    /// `sites` is the calling thread's table, and the thread holds no lock.
    pub unsafe fn site(&mut self, sites: *mut Sites, _: usize, sp: usize, _: usize) -> *mut Site {
        let hash = portable::trace(&mut self.0, sp);
        // SAFETY: `sites` is this thread's table, and no lock is held.
        unsafe { Sites::site(sites, hash, &mut |stacks| self.0.intern(stacks)) }
    }
}
