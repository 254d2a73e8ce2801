//! The unwinder of x86_64 and aarch64 Linux. It reduces the unwind tables to one small rule for
//! each return address, and reuses what is unchanged of the thread's previous stack.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod cfi;
mod eh_frame;
mod foreign;
mod rules;
mod trail;

use std::sync::atomic::Ordering;

pub use self::arch::allocated;
pub use self::rules::{RulesGuard, lock_rules};
use self::trail::{Trail, Walk};
use super::path::Path;
use super::portable;
use crate::os::linux::stack;
use crate::record::stacks::Stacks;
use crate::record::status::STATUS;

/// With less stack left than this, the system's unwinder could overflow it.
const FALLBACK_STACK_BYTES: usize = 12 << 10;

pub struct Unwinder {
    trail: Trail,
    path: Path,
    /// Which of the two holds the stack that was found last.
    is_in_path: bool,
}

impl Unwinder {
    pub fn new() -> Option<Self> {
        Some(Self {
            trail: Trail::new()?,
            path: Path::new(),
            is_in_path: false,
        })
    }

    /// Makes it the calling thread's.
    pub fn adopt_thread(&mut self) {
        self.trail.start_on(stack::own_bounds());
    }

    /// Finds the stack from the frame with these registers outward, and returns its hash.
    ///
    /// # Safety
    /// They are those of a frame on the calling thread's stack, at a call.
    #[inline(always)]
    pub unsafe fn walk(&mut self, return_address: usize, sp: usize, fp: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe {
            match self.trail.walk(return_address, sp, fp) {
                Walk::Done(hash) => {
                    self.is_in_path = false;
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
        self.is_in_path = true;
        self.path.clear();
        match why {
            Walk::TooDeep => self.trail.copy_ends(&mut self.path),
            Walk::ComplexRule if self.trail.room_below(sp) >= FALLBACK_STACK_BYTES => {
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

    /// The id of the stack that was found last.
    pub fn intern(&self, stacks: &mut Stacks) -> Option<u32> {
        if self.is_in_path {
            self.path.intern(stacks)
        } else {
            self.trail.intern(stacks)
        }
    }
}
