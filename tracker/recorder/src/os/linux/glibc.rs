//! glibc's allocator under its `__libc_` aliases, and what else a replacement of `malloc` needs.

use std::ffi::{CStr, c_void};

unsafe extern "C" {
    #[link_name = "__libc_malloc"]
    pub(crate) safe fn malloc(size: usize) -> *mut c_void;
    #[link_name = "__libc_calloc"]
    pub(crate) safe fn calloc(count: usize, size: usize) -> *mut c_void;
    #[link_name = "__libc_memalign"]
    pub(crate) safe fn memalign(alignment: usize, size: usize) -> *mut c_void;
    #[link_name = "__libc_valloc"]
    pub(crate) safe fn valloc(size: usize) -> *mut c_void;
    safe fn __libc_pvalloc(size: usize) -> *mut c_void;
    #[link_name = "__libc_realloc"]
    pub(crate) fn realloc(block: *mut c_void, size: usize) -> *mut c_void;
    #[link_name = "__libc_free"]
    pub(crate) fn free(block: *mut c_void);

    /// `fork` takes this lock after the handlers have run, and its holder may wait for a thread
    /// that is in `malloc`. So it must be taken before the recorder's locks. It is recursive.
    #[link_name = "_IO_list_lock"]
    pub(crate) safe fn lock_streams();
    #[link_name = "_IO_list_unlock"]
    pub(crate) fn unlock_streams();
    #[link_name = "_IO_list_resetlock"]
    pub(crate) fn reset_streams_lock();

    fn __tls_get_addr();
}

/// Whether the module at `span` is the dynamic loader. `AT_BASE` cannot tell: it is 0 when the
/// loader was started as the program.
pub(crate) fn is_loader(span: &std::ops::Range<usize>) -> bool {
    span.contains(&(__tls_get_addr as *const () as usize))
}

/// The block, and its size in whole pages.
pub fn pvalloc(size: usize) -> (*mut c_void, usize) {
    let rounded = size.checked_next_multiple_of(super::units::page_bytes() as usize);
    (__libc_pvalloc(size), rounded.unwrap_or(size))
}

/// It has no `__libc_` alias. Since version 2.38 it refuses alignments that `memalign` rounds up.
pub fn aligned_alloc(alignment: usize, size: usize) -> *mut c_void {
    // SAFETY: the version is a static C string, and `errno` belongs to this thread.
    unsafe {
        if !alignment.is_power_of_two() && CStr::from_ptr(libc::gnu_get_libc_version()) >= c"2.38" {
            *libc::__errno_location() = libc::EINVAL;
            return std::ptr::null_mut();
        }
    }
    memalign(alignment, size)
}
