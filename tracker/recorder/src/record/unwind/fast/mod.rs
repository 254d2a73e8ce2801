//! The unwinder of x86_64 and aarch64 Linux. It reduces the unwind tables to one small rule for
//! each return address, and reuses what is unchanged of the last stack that it unwound. Most stacks
//! it need not unwind at all: it guesses them, and checks the guess.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod cfi;
mod check;
mod eh_frame;
mod foreign;
mod guesses;
mod proofs;
mod rules;
mod trail;

use std::sync::atomic::Ordering;

use heaplens_common::toolchain::glibc::REUSED_STACK_BYTES;

use self::guesses::Guesses;
pub use self::guesses::Hint;
use self::proofs::Proofs;
pub use self::rules::{RulesGuard, lock_rules, rules_come_free};
use self::trail::{Trail, Walk};
use super::path::{self, Path};
use super::portable;
use crate::os::linux::stack;
use crate::record::heaps::{self, Request};
use crate::record::hook;
use crate::record::live::Move;
use crate::record::local::local;
use crate::record::sites::{Site, Sites};
use crate::record::status::STATUS;
use crate::record::word::peek;

/// With less stack left than this, the system's unwinder could overflow it.
const FALLBACK_STACK_BYTES: usize = 12 << 10;

/// Records `block` under the caller's stack, and returns it.
// SAFETY: it fills in the last three arguments and jumps, leaving the stack as it was.
#[unsafe(naked)]
pub extern "C" fn allocated(block: *mut u8, size: usize, moving: Option<&Move>) -> *mut u8 {
    arch::jump_with_registers!(hook::record)
}

/// The same for a block that is new, while every block is recorded.
// SAFETY: as above. The third argument is not read.
#[unsafe(naked)]
pub extern "C" fn allocated_usually(block: *mut u8, size: usize) -> *mut u8 {
    arch::jump_with_registers!(hook::usual::record)
}

/// Carries out `request` with the caller's stack.
///
/// # Safety
/// The thread's mode is below `Busy`.
// SAFETY: as above.
#[unsafe(naked)]
pub(in crate::record) unsafe extern "C" fn with_stack(
    address: usize,
    size: usize,
    request: &Request<'_>,
) {
    arch::jump_with_registers!(heaps::record)
}

/// The C library and the system's unwinder call `malloc` while they hold locks, so it must not
/// call them.
fn is_in_malloc() -> bool {
    // SAFETY: the calling thread's own state.
    unsafe { (*local()).is_in_allocator }
}

pub struct Unwinder {
    guesses: Guesses,
    proofs: Proofs,
    trail: Trail,
    path: Path,
}

impl Unwinder {
    pub fn new() -> Option<Self> {
        Some(Self {
            guesses: Guesses::new()?,
            proofs: Proofs::new(),
            trail: Trail::new()?,
            path: Path::new()?,
        })
    }

    /// Makes it the calling thread's.
    pub fn adopt_thread(&mut self) {
        let stack = if is_in_malloc() {
            stack::own_bounds_without_locks()
        } else {
            stack::own_bounds()
        };
        self.proofs.start_on(stack.clone());
        self.trail.start_on(stack);
    }

    /// Wipes the dead frames of the calling thread, which is exiting.
    pub fn leave_thread(&self) {
        if self.trail.room_left() >= 2 * REUSED_STACK_BYTES {
            stack::wipe();
        }
    }

    /// The site of the stack from the frame with these registers outward, as `Sites::site` gives it.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, at a call. The thread holds no lock,
    /// and `sites` are those that this unwinder has always been given.
    #[inline(always)]
    pub unsafe fn site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the caller's promise.
        unsafe {
            let site = self.expected_site(peek(sites), address, sp, fp);
            if site as usize != 0 {
                return site;
            }
            self.unexpected_site(sites, address, sp, fp)
        }
    }

    /// The first half of `site`. Null if the second is needed.
    ///
    /// # Safety
    /// As for `site`.
    #[inline(always)]
    pub unsafe fn expected_site(
        &mut self,
        sites: &Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the caller's promise.
        unsafe { (self.guesses).first(sites.start, &self.proofs, address, sp, fp) }
    }

    /// # Safety
    /// As for `site`, and `expected_site` has just failed.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub unsafe fn unexpected_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the caller's promise.
        unsafe {
            let start = peek(sites).start;
            let mut site = self.guesses.further(start, &self.proofs, address, sp, fp);
            if site as usize == 0 {
                site = self.unwound_site(sites, address, sp, fp);
                if site as usize == 0 {
                    return site;
                }
                self.guesses.solve(&*sites, site);
            }
            self.guesses.follow((*sites).start, site, &self.proofs);
            site
        }
    }

    /// # Safety
    /// As for `site`.
    #[inline(never)]
    unsafe fn unwound_site(
        &mut self,
        sites: *mut Sites,
        address: usize,
        sp: usize,
        fp: usize,
    ) -> *mut Site {
        // SAFETY: the caller's promise. Only this thread touches a site's hint.
        unsafe {
            let walk = self.trail.walk(address, sp, fp);
            let Walk::Done(hash) = walk else {
                let hash = self.walk_slowly(walk, address, sp, fp);
                return Sites::site(sites, hash, &mut |stacks| self.path.intern(stacks));
            };
            let site = Sites::site(sites, hash, &mut |stacks| {
                if path::is_roomy(stacks) {
                    return self.trail.intern(stacks);
                }
                self.path.clear();
                self.trail.copy_to(&mut self.path);
                self.path.intern(stacks)
            });
            if site as usize != 0 {
                let proof = &mut (*site).hint.proof;
                if !self.proofs.fits(proof, address, sp, fp) {
                    self.proofs.prove(proof, &mut self.trail);
                }
            }
            site
        }
    }

    /// Makes `path` the stack, and returns its hash.
    ///
    /// # Safety
    /// As for `site`.
    #[cold]
    unsafe fn walk_slowly(
        &mut self,
        why: Walk,
        return_address: usize,
        sp: usize,
        fp: usize,
    ) -> u64 {
        self.path.clear();
        match why {
            Walk::TooDeep => self.trail.copy_to(&mut self.path),
            Walk::ComplexRule
                if self.trail.room_left() >= FALLBACK_STACK_BYTES && !is_in_malloc() =>
            {
                STATUS.fallback_unwinds.fetch_add(1, Ordering::Relaxed);
                return portable::trace(&mut self.path, sp);
            }
            // SAFETY: the caller's promise.
            _ => unsafe {
                foreign::walk(
                    &mut self.path,
                    &mut self.trail.rules,
                    return_address,
                    sp,
                    fp,
                )
            },
        }
        self.path.finish()
    }
}
