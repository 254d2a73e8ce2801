//! The unwinder of platforms that have no fast one.

use super::path::Path;
use super::portable;
use crate::record::heaps::{self, Request};
use crate::record::hook;
use crate::record::live::Move;
use crate::record::sites::{Site, Sites};

/// Records `block` under the caller's stack, and returns it.
#[inline(never)]
pub fn allocated(block: *mut u8, size: usize, moving: Option<&Move>) -> *mut u8 {
    let in_this_frame = 0u8;
    // SAFETY: only the stack pointer is used, and only to tell our frames from the caller's.
    unsafe {
        hook::record(
            block,
            size,
            moving,
            0,
            &raw const in_this_frame as usize + 1,
            0,
        )
    }
}

/// The same for a block that is new, while every block is recorded.
#[inline(never)]
pub fn allocated_usually(block: *mut u8, size: usize) -> *mut u8 {
    let in_this_frame = 0u8;
    let stack_pointer = &raw const in_this_frame as usize + 1;
    // SAFETY: as above.
    unsafe { hook::usual::record(block, size, 0, 0, stack_pointer, 0) }
}

/// Carries out `request` with the caller's stack.
///
/// # Safety
/// The thread's mode is below `Busy`.
#[inline(never)]
pub(in crate::record) unsafe fn with_stack(address: usize, size: usize, request: &Request<'_>) {
    let in_this_frame = 0u8;
    // SAFETY: as above, and the caller's promise.
    unsafe {
        heaps::record(
            address,
            size,
            request,
            0,
            &raw const in_this_frame as usize + 1,
            0,
        )
    }
}

pub struct RulesGuard;

pub fn lock_rules() -> RulesGuard {
    RulesGuard
}

pub fn rules_come_free() -> bool {
    true
}

/// This unwinder keeps nothing with a site.
#[derive(Clone, Copy)]
pub struct Hint;

pub struct Unwinder(Path);

impl Unwinder {
    pub fn new() -> Option<Self> {
        Path::new().map(Self)
    }

    pub fn adopt_thread(&mut self) {}

    pub fn leave_thread(&self) {}

    /// It makes no guesses.
    ///
    /// # Safety
    /// None; the fast unwinder's has conditions.
    pub unsafe fn expected_site(&mut self, _: &Sites, _: usize, _: usize, _: usize) -> *mut Site {
        std::ptr::null_mut()
    }

    /// # Safety
    /// As for `site`.
    #[inline(always)]
    pub unsafe fn unexpected_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the caller's promise.
        unsafe { self.site(sites, address, sp, fp) }
    }

    /// The site of the stack above `sp`, as `Sites::site` gives it.
    ///
    /// # Safety
    /// As for `Sites::site`.
    pub unsafe fn site(&mut self, sites: *mut Sites, _: usize, sp: usize, _: usize) -> *mut Site {
        let hash = portable::trace(&mut self.0, sp);
        // SAFETY: the caller's promise.
        unsafe { Sites::site(sites, hash, &mut |stacks| self.0.intern(stacks)) }
    }
}
