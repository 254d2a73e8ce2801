//! Atomics, dereferences and prefetches for the hot path, which make no calls at opt-level 0.
//!
//! Unoptimised, each of std's atomic operations costs three nested calls, so dev builds on x86_64
//! use the one instruction that it stands for. ThreadSanitizer and loom cannot see into assembly,
//! and ask for std's with `--cfg heaplens_std_atomics`.

pub(super) use atomics::{compiler_barrier, load_acquire, store_release, swap_acquire};

/// `&*pointer`, without the two checks that a dev build adds to each use of a raw pointer. They
/// would be a quarter of the hook's instructions.
///
/// # Safety
/// `pointer` is aligned, and points to a `T` that nothing mutates during `'a` except through cells.
#[inline(always)]
#[allow(clippy::transmute_ptr_to_ref)]
pub(super) unsafe fn deref<'a, T>(pointer: *const T) -> &'a T {
    // SAFETY: the pointer is valid for a shared reference, which has the same layout.
    unsafe { std::mem::transmute::<*const T, &T>(pointer) }
}

/// The same for `&mut *pointer`.
///
/// # Safety
/// `pointer` is aligned, and points to a `T` that nothing else accesses during `'a`.
#[inline(always)]
#[allow(clippy::transmute_ptr_to_ref)]
pub(super) unsafe fn deref_mut<'a, T>(pointer: *mut T) -> &'a mut T {
    // SAFETY: the pointer is valid for a unique reference, which has the same layout.
    unsafe { std::mem::transmute::<*mut T, &mut T>(pointer) }
}

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(#[allow(unused_variables)] address: usize) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// The same for a line that is about to be written, and that another processor may have.
#[inline(always)]
pub(super) fn prefetch_to_write(address: usize) {
    // SAFETY: a hint, which cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

#[cfg(all(debug_assertions, target_arch = "x86_64", not(heaplens_std_atomics)))]
mod atomics {
    use std::arch::asm;
    use std::sync::atomic::AtomicUsize;

    #[inline(always)]
    pub fn load_acquire(word: &AtomicUsize) -> usize {
        let value;
        // SAFETY: an aligned load is an acquiring atomic load on x86_64.
        unsafe { asm!("mov {}, [{}]", lateout(reg) value, in(reg) word, options(nostack)) };
        value
    }

    #[inline(always)]
    pub fn store_release(word: &AtomicUsize, value: usize) {
        // SAFETY: an aligned store is a releasing atomic store on x86_64.
        unsafe { asm!("mov [{}], {}", in(reg) word, in(reg) value, options(nostack)) };
    }

    #[inline(always)]
    pub fn swap_acquire(word: &AtomicUsize, mut value: usize) -> usize {
        // SAFETY: `xchg` with memory is atomic.
        unsafe { asm!("xchg [{}], {}", in(reg) word, inout(reg) value, options(nostack)) };
        value
    }

    #[inline(always)]
    pub fn compiler_barrier() {
        // SAFETY: the template is empty, so it changes no register and no memory.
        unsafe { asm!("", options(nostack)) };
    }
}

#[cfg(not(all(debug_assertions, target_arch = "x86_64", not(heaplens_std_atomics))))]
mod atomics {
    use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};

    #[inline(always)]
    pub fn load_acquire(word: &AtomicUsize) -> usize {
        word.load(Ordering::Acquire)
    }

    #[inline(always)]
    pub fn store_release(word: &AtomicUsize, value: usize) {
        word.store(value, Ordering::Release);
    }

    #[inline(always)]
    pub fn swap_acquire(word: &AtomicUsize, value: usize) -> usize {
        word.swap(value, Ordering::Acquire)
    }

    #[inline(always)]
    pub fn compiler_barrier() {
        compiler_fence(Ordering::SeqCst);
    }
}
