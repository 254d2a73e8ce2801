//! What `track_native!` puts in the place of the `malloc` family. Each function leaves the work to
//! glibc's own, and records the block in the heap `native`.
//!
//! What the C library allocates for the global allocator or for heaplens passes unrecorded.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;

use super::extras::{
    EXTRAS, HAS_MARKS, HAS_NATIVE, IS_PAUSED, IS_SAMPLING, IS_SPARSE, has_extra, tracks_native,
};
use super::heaps::{Job, NATIVE, Request, Tag, lift_marks, lower_marks, release_marks};
use super::hook;
use super::live::Move;
use super::local::{Life, Mode, ModeGuard, in_allocator, local, start_once};
use super::sampling::{Choice, choose, passes_over};
use super::unwind::with_stack;
use super::word::load_acquire;
use crate::os::linux::glibc;

const TAG: Tag = Tag {
    heap: NATIVE,
    type_name: "",
};

/// Whether the calling thread is inside the global allocator or the recorder.
#[inline(always)]
fn is_for_rust() -> bool {
    let local = local();
    // SAFETY: the calling thread's own state.
    unsafe { (*local).is_in_allocator || matches!((*local).mode, Mode::Busy) }
}

#[inline(always)]
fn record(block: *mut c_void, size: usize, moving: Option<&Move>) -> *mut c_void {
    if is_for_rust() {
        return block;
    }
    let extras = load_acquire(&EXTRAS);
    if extras & HAS_NATIVE == 0 {
        return block;
    }
    if extras & IS_SPARSE != 0 && moving.is_none() && passes_over(block as usize, size) {
        return block;
    }
    // SAFETY: the thread's own state, and it is not `Busy`.
    unsafe {
        if matches!((*local()).mode, Mode::Recording)
            && extras & IS_PAUSED == 0
            && block as usize != 0
        {
            let is_sample = extras & IS_SAMPLING != 0
                && match choose(local(), size, moving) {
                    Choice::Skip => return block,
                    choice => matches!(choice, Choice::Sample),
                };
            let job = Job::Native { moving, is_sample };
            in_allocator(|| {
                with_stack(
                    block as usize,
                    size,
                    &Request {
                        local: local(),
                        tag: TAG,
                        job,
                    },
                )
            });
        } else if moving.is_some() {
            hook::record_without_stack(local(), block as usize, size, moving);
        }
    }
    block
}

/// Call it before any library's constructor. Fork handlers run newest first, and those of a library
/// must not run while ours holds up `malloc`.
pub extern "C" fn start() {
    EXTRAS.fetch_or(HAS_NATIVE, Ordering::SeqCst);
    let _busy = ModeGuard::enter(Mode::Busy);
    start_once();
}

/// `malloc`.
pub fn malloc(size: usize) -> *mut c_void {
    record(glibc::malloc(size), size, None)
}

/// `calloc`.
pub fn calloc(count: usize, size: usize) -> *mut c_void {
    let block = glibc::calloc(count, size);
    // A std thread can need this table of `pthread_setspecific` before the free that names its
    // parent.
    // SAFETY: the calling thread's own state.
    if count == 32 && size == 2 * size_of::<usize>() && unsafe { (*local()).life } == Life::New {
        return block;
    }
    record(block, count.wrapping_mul(size), None)
}

/// `memalign`.
pub fn memalign(alignment: usize, size: usize) -> *mut c_void {
    record(glibc::memalign(alignment, size), size, None)
}

/// `aligned_alloc`.
pub fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    record(glibc::aligned_alloc(alignment, size), size, None)
}

/// `valloc`.
pub fn valloc(size: usize) -> *mut c_void {
    record(glibc::valloc(size), size, None)
}

/// `pvalloc`.
pub fn pvalloc(size: usize) -> *mut c_void {
    let (block, size) = glibc::pvalloc(size);
    record(block, size, None)
}

/// `posix_memalign`.
///
/// # Safety
/// `result` is writable.
pub unsafe fn posix_memalign(result: *mut *mut c_void, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = record(glibc::memalign(alignment, size), size, None);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller's promise.
    unsafe { *result = block };
    0
}

/// `free`.
///
/// # Safety
/// As for C's.
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: the caller's promise. There is no move.
    unsafe {
        if block as usize != 0 && !is_for_rust() {
            if has_extra(HAS_MARKS) {
                release_marks(block as usize, libc::malloc_usable_size(block));
            }
            hook::take_native(block as usize, None);
        }
        glibc::free(block);
    }
}

/// `realloc`.
///
/// # Safety
/// As for C's.
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: the caller's promise. `moving` stays in place until `record` ends the move.
    unsafe {
        if block.is_null() || is_for_rust() {
            return record(glibc::realloc(block, size), size, None);
        }
        if size == 0 {
            free(block);
            return std::ptr::null_mut();
        }
        let usable = libc::malloc_usable_size(block);
        let has_marks = has_extra(HAS_MARKS) && lift_marks(block as usize, usable);
        let moving = Move::NONE;
        let is_moving = hook::take_native(block as usize, Some(&moving));
        let moving = is_moving.then_some(&moving);
        let new_block = record(glibc::realloc(block, size), size, moving);
        if has_marks {
            let old_size = moving.map_or(usable, |it| it.origin().1.size as usize);
            if new_block.is_null() {
                lower_marks(block as usize, old_size, old_size)
            } else {
                lower_marks(new_block as usize, old_size, size)
            }
        }
        new_block
    }
}

pub(super) fn before_fork() {
    if tracks_native() {
        glibc::lock_streams();
    }
}

pub(super) fn after_fork(is_child: bool) {
    // SAFETY: `before_fork` took the lock. The flag is set before any fork.
    unsafe {
        match is_child {
            _ if !tracks_native() => {}
            true => glibc::reset_streams_lock(),
            false => glibc::unlock_streams(),
        }
    }
}
