//! What `track_native!` puts in the place of the `malloc` family. Each function leaves the work to
//! glibc's own, and records the block in the heap `native`.
//!
//! What the C library allocates for the global allocator or for heaplens passes unrecorded.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering;

use super::flags::{
    FLAGS, HAS_MARKS, HAS_NATIVE, IS_PAUSED, IS_SAMPLING, IS_SPARSE, has_flag, tracks_native,
};
use super::heaps::{Job, NATIVE, Request, Tag, release_marks, restore_marks, take_marks};
use super::hook;
use super::intrinsics::load_acquire;
use super::live::Move;
use super::local::{Mode, ModeGuard, Phase, in_allocator, local, start_once};
use super::sampling::{Choice, choose, skips_hook};
use super::unwind::with_stack;
use crate::os::linux::glibc;
pub(super) use crate::os::linux::glibc::is_loader;

const TAG: Tag = Tag::untyped(NATIVE);

/// Whether the calling thread is inside the global allocator or the recorder.
#[inline(always)]
fn is_for_rust() -> bool {
    let local = local();
    // SAFETY: only this thread uses its `Local`.
    unsafe { (*local).is_in_allocator || matches!((*local).mode, Mode::Busy) }
}

#[inline(always)]
fn record(block: *mut c_void, size: usize, moving: Option<&Move>) -> *mut c_void {
    if is_for_rust() {
        return block;
    }
    let flags = load_acquire(&FLAGS);
    if flags & HAS_NATIVE == 0 {
        return block;
    }
    if flags & IS_SPARSE != 0 && moving.is_none() && skips_hook(block as usize, size) {
        return block;
    }
    // SAFETY: only this thread uses its `Local`, and it is not `Busy`.
    unsafe {
        if matches!((*local()).mode, Mode::Recording)
            && flags & IS_PAUSED == 0
            && block as usize != 0
        {
            let is_sample = flags & IS_SAMPLING != 0
                && match choose(local(), size, moving) {
                    Choice::Skip => return block,
                    choice => matches!(choice, Choice::Sample),
                };
            let job = Job::Native { moving, is_sample };
            in_allocator(|| {
                let (local, tag) = (local(), TAG);
                with_stack(block as usize, size, &Request { local, tag, job })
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
    FLAGS.fetch_or(HAS_NATIVE, Ordering::SeqCst);
    let _busy = ModeGuard::enter(Mode::Busy);
    start_once();
}

pub fn malloc(size: usize) -> *mut c_void {
    record(glibc::malloc(size), size, None)
}

pub fn calloc(count: usize, size: usize) -> *mut c_void {
    let block = glibc::calloc(count, size);
    // `pthread_setspecific` can allocate this table before the free that identifies a std thread's
    // parent. Recording it would register the thread too early.
    // SAFETY: only this thread uses its `Local`.
    if count == 32 && size == 2 * size_of::<usize>() && unsafe { (*local()).phase } == Phase::New {
        return block;
    }
    record(block, count.wrapping_mul(size), None)
}

pub fn memalign(alignment: usize, size: usize) -> *mut c_void {
    record(glibc::memalign(alignment, size), size, None)
}

pub fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    record(glibc::aligned_alloc(alignment, size), size, None)
}

pub fn valloc(size: usize) -> *mut c_void {
    record(glibc::valloc(size), size, None)
}

pub fn pvalloc(size: usize) -> *mut c_void {
    let (block, size) = glibc::pvalloc(size);
    record(block, size, None)
}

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
    // SAFETY: `result` is writable.
    unsafe { *result = block };
    0
}

/// # Safety
/// `block` is null or a live block of `malloc`, which the caller gives up.
pub unsafe fn free(block: *mut c_void) {
    // SAFETY: `block` is null or a live block of `malloc`, and no move is passed.
    unsafe {
        if block as usize != 0 && !is_for_rust() {
            if has_flag(HAS_MARKS) {
                release_marks(block as usize, libc::malloc_usable_size(block));
            }
            hook::take_native(block as usize, None);
        }
        glibc::free(block);
    }
}

/// # Safety
/// `block` is null or a live block of `malloc`, which the caller gives up.
pub unsafe fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: `block` is null or a live block of `malloc`. `moving` stays in place until `record`
    // ends the move.
    unsafe {
        if block.is_null() || is_for_rust() {
            return record(glibc::realloc(block, size), size, None);
        }
        if size == 0 {
            free(block);
            return std::ptr::null_mut();
        }
        let usable = libc::malloc_usable_size(block);
        let has_marks = has_flag(HAS_MARKS) && take_marks(block as usize, usable);
        let moving = Move::NONE;
        let is_moving = hook::take_native(block as usize, Some(&moving));
        let moving = is_moving.then_some(&moving);
        let new_block = record(glibc::realloc(block, size), size, moving);
        if has_marks {
            let old_size = moving.map_or(usable, |moving| moving.origin().1.size as usize);
            if new_block.is_null() {
                restore_marks(block as usize, old_size, old_size)
            } else {
                restore_marks(new_block as usize, old_size, size)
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
    if !tracks_native() {
        return;
    }
    let unlock = if is_child {
        glibc::reset_streams_lock
    } else {
        glibc::unlock_streams
    };
    // SAFETY: this thread took the lock in `before_fork`, as the flag is set before any fork.
    unsafe { unlock() };
}
