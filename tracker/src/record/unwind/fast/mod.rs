//! The unwinder of x86_64 and aarch64 Linux. It reduces the unwind tables to one small rule for
//! each return address, and reuses what is unchanged of the thread's previous stack.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod cfi;
mod check;
mod eh_frame;
mod favourites;
mod foreign;
mod rules;
mod trail;

use std::sync::atomic::Ordering;

use self::favourites::Favourites;
pub use self::rules::{RulesGuard, lock_rules, rules_come_free};
use self::trail::{Trail, Walk};
use super::path::Path;
use super::portable;
use crate::os::linux::stack;
use crate::record::heaps::{self, Request};
use crate::record::hook;
use crate::record::live::Move;
use crate::record::local::local;
use crate::record::stacks::Stacks;
use crate::record::status::STATUS;

/// With less stack left than this, the system's unwinder could overflow it.
const FALLBACK_STACK_BYTES: usize = 12 << 10;

/// Records `block` under the caller's stack, and returns it.
// SAFETY: it fills in the last three arguments and jumps, leaving the stack as it was.
#[unsafe(naked)]
pub extern "C" fn allocated(block: *mut u8, size: usize, moving: Option<&Move>) -> *mut u8 {
    arch::jump_with_registers!(hook::record)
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
    favourites: Favourites,
    trail: Trail,
    path: Path,
    last: Source,
}

/// Where the stack that was found last is.
enum Source {
    Favourites,
    Trail,
    Path,
}

impl Unwinder {
    pub fn new() -> Option<Self> {
        Some(Self {
            favourites: Favourites::new(),
            trail: Trail::new()?,
            path: Path::new()?,
            last: Source::Path,
        })
    }

    /// Makes it the calling thread's.
    pub fn adopt_thread(&mut self) {
        self.favourites = Favourites::new();
        self.trail.start_on(match is_in_malloc() {
            true => stack::own_bounds_without_locks(),
            false => stack::own_bounds(),
        });
    }

    /// Wipes the dead frames of the calling thread, which is exiting.
    pub fn leave_thread(&self) {
        let in_this_frame = 0u8;
        if self.trail.room_below(&raw const in_this_frame as usize) >= 2 * stack::REUSED_BYTES {
            stack::wipe();
        }
    }

    /// Finds the stack from the frame with these registers outward, and returns its hash.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, at a call.
    #[inline(always)]
    pub unsafe fn walk(&mut self, return_address: usize, sp: usize, fp: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            let hash = self
                .favourites
                .recognise(return_address, sp, fp, &self.trail);
            if hash != 0 {
                self.last = Source::Favourites;
                return hash;
            }
            match self.trail.walk(return_address, sp, fp) {
                Walk::Done(hash) => {
                    self.last = Source::Trail;
                    self.favourites.learn(hash, &self.trail);
                    hash
                }
                other => self.walk_slowly(other, return_address, sp, fp),
            }
        }
    }

    /// # Safety
    /// As for `walk`.
    #[cold]
    unsafe fn walk_slowly(
        &mut self,
        why: Walk,
        return_address: usize,
        sp: usize,
        fp: usize,
    ) -> u64 {
        self.last = Source::Path;
        self.path.clear();
        match why {
            Walk::TooDeep => self.trail.copy_ends(&mut self.path),
            Walk::ComplexRule
                if self.trail.room_below(sp) >= FALLBACK_STACK_BYTES && !is_in_malloc() =>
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

    /// The id of the stack that was found last, whose hash is `hash`.
    pub fn intern(&self, hash: u64, stacks: &mut Stacks) -> Option<u32> {
        match self.last {
            Source::Favourites => stacks.find(hash),
            Source::Trail => self.trail.intern(stacks),
            Source::Path => self.path.intern(stacks),
        }
    }
}
