//! The unwinder of x86_64 and aarch64. It tries these in turn:
//!
//! 1. `predictor` proposes stacks that it has seen, and `fingerprint` verifies them without
//!    unwinding.
//! 2. `last_stack` unwinds, with the cached `rules`, until it meets the stack that it unwound last.
//! 3. `foreign` walks a stack of unknown extent, and the system's unwinder takes complex rules.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod check;
mod fingerprint;
mod foreign;
mod last_stack;
mod predictor;
mod recipe;
mod rules;
#[cfg_attr(all(target_os = "linux", not(heaplens_as_macos)), path = "cfi/mod.rs")]
#[cfg_attr(
    any(target_os = "macos", heaplens_as_macos),
    path = "frame_pointers.rs"
)]
#[cfg_attr(windows, path = "unwind_info.rs")]
mod tables;

use std::sync::atomic::Ordering;

use self::fingerprint::Fingerprints;
use self::last_stack::{LastStack, Walk};
pub use self::predictor::Hint;
use self::predictor::Predictor;
pub(in crate::record) use self::rules::{RULES, Rules};
use super::frame_list::{self, FrameList};
use super::portable;
use crate::os::system::stack;
use crate::record::heaps::{self, Request};
use crate::record::hook;
use crate::record::intrinsics::deref;
use crate::record::live::Move;
use crate::record::local::local;
use crate::record::sites::{Site, Sites};
use crate::record::status::STATUS;

/// Without tables, only a frame pointer of 0 says that a frame has no caller.
const ENDS_AT_NULL_FRAME_POINTER: bool = cfg!(any(target_os = "macos", heaplens_as_macos));

/// With less stack left than this, the system's unwinder could overflow it.
const FALLBACK_STACK_BYTES: usize = 12 << 10;

/// Records `block` under the caller's stack, and returns it.
// SAFETY: it fills in the last three arguments and jumps, leaving the stack as it was.
#[unsafe(naked)]
pub extern "C" fn allocated(block: *mut u8, size: usize, moving: Option<&Move>) -> *mut u8 {
    arch::jump_with_registers!(allocated, hook::record)
}

/// The same for a block that is new, while every block is recorded.
// SAFETY: it fills in the last three arguments and jumps. The third argument is not read.
#[unsafe(naked)]
pub extern "C" fn allocated_fast(block: *mut u8, size: usize) -> *mut u8 {
    arch::jump_with_registers!(allocated_fast, hook::fast_path::record)
}

/// Carries out `request` with the caller's stack.
///
/// # Safety
/// The thread's mode is below `Busy`.
// SAFETY: it fills in the last three arguments and jumps, leaving the stack as it was.
#[unsafe(naked)]
pub(in crate::record) unsafe extern "C" fn with_stack(
    address: usize,
    size: usize,
    request: &Request<'_>,
) {
    arch::jump_with_registers!(with_stack, heaps::record)
}

/// The C library and the system's unwinder call `malloc` while they hold locks, so it must not
/// call them.
fn is_in_malloc() -> bool {
    // SAFETY: only this thread uses its `Local`.
    unsafe { (*local()).is_in_allocator }
}

pub struct Unwinder {
    predictor: Predictor,
    fingerprints: Fingerprints,
    last_stack: LastStack,
    frames: FrameList,
}

impl Unwinder {
    pub fn new() -> Option<Self> {
        Some(Self {
            predictor: Predictor::new()?,
            fingerprints: Fingerprints::new(),
            last_stack: LastStack::new()?,
            frames: FrameList::new()?,
        })
    }

    /// Makes it the calling thread's.
    pub fn attach_thread(&mut self) {
        #[cfg(not(target_os = "linux"))]
        let stack = stack::own_bounds();
        #[cfg(target_os = "linux")]
        let stack = if is_in_malloc() {
            stack::own_bounds_without_locks()
        } else {
            stack::own_bounds()
        };
        self.fingerprints.start_on(stack.clone());
        self.last_stack.start_on(stack);
    }

    /// Wipes the dead frames of the calling thread, which is exiting, where its stack is reused.
    pub fn detach_thread(&self) {
        #[cfg(target_os = "linux")]
        if self.last_stack.room_left() >= 2 * heaplens_common::toolchain::glibc::REUSED_STACK_BYTES
        {
            stack::wipe();
        }
    }

    /// The site of the stack from the frame with these registers outward, as `Sites::site` gives
    /// it.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, at a call. The thread holds no
    /// lock, and `sites` are those that this unwinder has always been given.
    #[inline(always)]
    pub unsafe fn site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the registers and `sites` are this thread's, and no lock is held.
        unsafe {
            let site = self.predicted_site(deref(sites), address, sp, fp);
            if site as usize != 0 {
                return site;
            }
            self.mispredicted_site(sites, address, sp, fp)
        }
    }

    /// The fast half of `site`: checks the first prediction, and gives null if that is wrong.
    ///
    /// # Safety
    /// The registers are those of a frame on this thread's stack, at a call, and `sites` is its
    /// own.
    #[inline(always)]
    pub unsafe fn predicted_site(
        &mut self,
        sites: &Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the registers and `sites` are this thread's.
        unsafe { (self.predictor).first(sites.start, &self.fingerprints, address, sp, fp) }
    }

    /// # Safety
    /// The conditions of `site` hold, and `predicted_site` has just failed for these registers.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn mispredicted_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the registers and `sites` are this thread's, no lock is held, and `first` has
        // failed.
        unsafe {
            let start = deref(sites).start;
            let mut site = self
                .predictor
                .retry(start, &self.fingerprints, address, sp, fp);
            if site as usize == 0 {
                site = self.unwound_site(sites, address, sp, fp);
                if site as usize == 0 {
                    return site;
                }
                self.predictor.learn(&*sites, site);
            }
            self.predictor
                .set_successor((*sites).start, site, &self.fingerprints);
            site
        }
    }

    /// # Safety
    /// The registers are those of a frame on this thread's stack, `sites` is its own, and no lock
    /// is held.
    #[inline(never)]
    unsafe fn unwound_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the registers and `sites` are this thread's, and no lock is held. Only this
        // thread touches a site's hint.
        unsafe {
            let walk = self.last_stack.walk(address, sp, fp);
            let Walk::Done(hash) = walk else {
                let hash = self.walk_slowly(walk, address, sp, fp);
                return Sites::site(sites, hash, &mut |stacks| self.frames.intern(stacks));
            };
            let site = Sites::site(sites, hash, &mut |stacks| {
                if frame_list::keeps_whole_stacks(stacks) {
                    return self.last_stack.intern(stacks);
                }
                self.frames.clear();
                self.last_stack.copy_to(&mut self.frames);
                self.frames.intern(stacks)
            });
            if site as usize != 0 {
                let fingerprint = &mut (*site).hint.fingerprint;
                if !self.fingerprints.fits(fingerprint, address, sp, fp) {
                    self.fingerprints.build(fingerprint, &mut self.last_stack);
                }
            }
            site
        }
    }

    /// Makes `frames` the stack, and returns its hash.
    ///
    /// # Safety
    /// The registers are those of a frame on this thread's stack, at a call, and no lock is held.
    #[cold]
    unsafe fn walk_slowly(&mut self, why: Walk, address: usize, sp: usize, fp: usize) -> u64 {
        self.frames.clear();
        match why {
            Walk::TooDeep => self.last_stack.copy_to(&mut self.frames),
            Walk::ComplexRule
                if self.last_stack.room_left() >= FALLBACK_STACK_BYTES && !is_in_malloc() =>
            {
                STATUS.fallback_unwinds.fetch_add(1, Ordering::Relaxed);
                return portable::trace(&mut self.frames, sp);
            }
            // SAFETY: the registers are those of a frame on this thread's stack, at a call.
            _ => unsafe {
                let rules = &mut self.last_stack.rules;
                foreign::walk(&mut self.frames, rules, address, sp, fp)
            },
        }
        self.frames.finish()
    }
}
